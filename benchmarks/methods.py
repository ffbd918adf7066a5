"""Each method that has a peer, on each kind of model and graph, once both sides give the same numbers."""

import random
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from statistics import geometric_mean
from typing import Any

import pandas as pd
import torch
from baseline import Expert
from timing import Race, figure, peak_growth, race, seconds, table
from torch_geometric.data import Data
from torch_geometric.explain import AttentionExplainer, GNNExplainer, PGExplainer
from torch_geometric.nn import GAT, GCN, GIN, GraphSAGE

import glassgraph as gg
from glassgraph.settings import read_settings

GOAL, SECONDS_A_SIDE, FEWEST, MOST = 2, 0.6, 3, 300
FEW_ORDERS_ABOVE_NODES = 100


def subjects(device: str) -> Iterator[tuple[str, gg.Case, list[int] | None]]:
    """With the indices to draw from, if not all. PyG's own models are untrained, which changes no timing."""
    torch.manual_seed(0)
    cora, citeseer, pubmed, esol = (gg.load(name, device) for name in ("cora", "citeseer", "pubmed", "esol"))

    def stock(kind: type, data: Data, width: int, layers: int = 2, **options: int) -> gg.Case:
        model = kind(data.num_features, width, layers, 6, **options)
        return gg.Case(model, data, "node_classification", device=device)

    yield "GCN, Cora", cora, None
    yield "GCN, PubMed", pubmed, None
    yield "GCN, PubMed's 100 hubs", pubmed, pubmed.data.edge_index[1].bincount().topk(100).indices.tolist()
    dense = Data(x=torch.randn(pubmed.data.num_nodes, 128), edge_index=pubmed.data.edge_index)
    yield "GCN, dense features", stock(GCN, dense, 64), None
    yield "GCN, four layers, Cora", stock(GCN, cora.data, 16, layers=4), None
    yield "GAT, CiteSeer", stock(GAT, citeseer.data, 64, heads=8), None
    yield "SAGE, CiteSeer", stock(GraphSAGE, citeseer.data, 32), None
    yield "GIN, PubMed", stock(GIN, pubmed.data, 32), None
    yield "Graph Network, ESOL", esol, None
    smiles = pd.read_csv(read_settings().data / "moleculenet" / "Lipophilicity.csv")["smiles"]
    larger = [esol.featurize(text) for text in smiles.sample(MOST + 1, random_state=0)]
    yield "Graph Network, Lipophilicity", esol.with_data(larger), None


@dataclass(frozen=True)
class Pairing:
    method: str
    peer: Callable[[int], Any]
    check: Callable[[gg.Explanation, Any], None] | None = None
    """None where the two sides draw different random numbers, or the peer computes something else."""
    settings: dict[str, Any] = field(default_factory=dict)


def _same(ours: torch.Tensor, theirs: torch.Tensor) -> None:
    torch.testing.assert_close(
        ours.to_dense(), theirs.detach().to(ours.device, ours.dtype), rtol=1e-3, atol=1e-4
    )


def _same_features(ours: gg.Explanation, theirs: tuple[torch.Tensor, torch.Tensor]) -> None:
    nodes, scores = theirs
    _same(ours.feature_scores, scores.cpu()[torch.searchsorted(nodes.cpu(), ours.nodes)])


def _same_nodes(ours: gg.Explanation, theirs: torch.Tensor) -> None:
    _same(ours.node_scores, theirs)


def _same_total(ours: gg.Explanation, theirs: torch.Tensor) -> None:
    """Whatever the orders, Shapley values add up to the same."""
    _same(ours.node_scores.sum(), theirs.sum())


def pairings(case: gg.Case, indices: list[int]) -> Iterator[Pairing]:
    expert = Expert(case)
    fields = {found.index: found.nodes for found in case.explain_many(indices, "structure")}

    def pyg(explainer: Any) -> Callable[[int], Any]:
        return partial(expert.explain, explainer)

    def captum(method: str, **settings: int) -> Callable[[int], Any]:
        return lambda index: expert.perturb(method, index, fields[index], **settings)

    yield Pairing("sensitivity", expert.gradients("Saliency", abs=False), _same_features)
    yield Pairing("gradient_x_input", times_input := expert.gradients("InputXGradient"), _same_features)
    if expert.has_relu_modules:
        yield Pairing("guided_backprop", expert.gradients("GuidedBackprop"), _same_features)
        yield Pairing("deconvolution", expert.gradients("Deconvolution"), _same_features)
    yield Pairing("lrp", times_input)
    # Ours fades a molecule's bonds in as well as its atoms.
    check = _same_features if expert.on_nodes else None
    yield Pairing(
        "integrated_gradients", expert.gradients("IntegratedGradients"), check, {"edges": False, "steps": 50}
    )
    yield Pairing("occlusion", captum("FeatureAblation"), _same_nodes)
    orders = 2 if sum(map(len, fields.values())) > FEW_ORDERS_ABOVE_NODES * len(fields) else 25
    yield Pairing(
        "shapley", captum("ShapleyValueSampling", n_samples=orders), _same_total, {"samples": orders}
    )
    yield Pairing("lime", captum("Lime", n_samples=1000))
    if not expert.layers:
        return  # PyG masks only the edges of its own layers.
    yield Pairing(
        "gnn_explainer", pyg(expert.explainer(GNNExplainer(), "object", "object")), None, {"seeds": 1}
    )
    trained, cut = expert.explainer(PGExplainer(1).to(case.device), None, "object"), expert.cut(indices[0])
    target = expert.target(cut, indices[0])
    trained.algorithm.train(0, trained.model, cut.x, cut.edge_index, target=target, index=cut.row)
    yield Pairing("pg_explainer", pyg(trained), None, {"epochs": 1, "samples": 1})
    if not case.methods()["attention"]:
        yield Pairing("attention", pyg(expert.explainer(AttentionExplainer("mean"), None, "object")))


def contest(case: gg.Case, pairing: Pairing, indices: list[int]) -> tuple[Race, list[float]]:
    """The race, and how far each side's memory grows for one more index."""

    def ours(index: int) -> gg.Explanation:
        """A result makes its tensors on first use, so those that the peer gives are read."""
        found = case.explain(index, pairing.method, **pairing.settings)
        _ = found.nodes, found.node_scores, found.feature_scores, found.edge_scores
        return found

    found = [ours(indices[0])]
    taken = seconds(lambda: found.append(pairing.peer(indices[0])))
    if pairing.check:
        pairing.check(*found)
    count = (
        FEWEST
        if taken > SECONDS_A_SIDE
        else max(int(SECONDS_A_SIDE / seconds(pairing.peer, indices[0])), FEWEST)
    )
    timed = race(pairing.method, ours, pairing.peer, indices[: count + 1], GOAL)
    return timed, [peak_growth(side, indices[-1]) for side in (ours, pairing.peer)]


def report(device: str) -> Iterator[str]:
    results: dict[str, dict[str, tuple[Race, list[float]]]] = {}
    for title, case, pool in subjects(device):
        pool = pool or case.indices()
        indices = random.Random(title).sample(pool, min(len(pool), MOST + 1))
        results[title] = {pair.method: contest(case, pair, indices) for pair in pairings(case, indices)}
        print(title, *(f"{race.ratio:.1f}" for race, _ in results[title].values()), file=sys.stderr)
    methods = list(max(results.values(), key=len))
    columns = {method: [row[method] for row in results.values() if method in row] for method in methods}

    def grid(cell: Callable[[Race], str]) -> Iterator[str]:
        rows = (
            [f"`{m}`", *(cell(row[m][0]) if m in row else "" for row in results.values())] for m in methods
        )
        return table(["Method", *results], rows)

    yield from grid(lambda race: f"{figure(race.ours * 1e3)} / {figure(race.theirs * 1e3)} ms")
    yield from grid(
        lambda race: f"{figure(race.ratio)}×" if race.ratio >= GOAL else f"**{figure(race.ratio)}×**"
    )
    peaks = (
        [f"`{method}`", *(f"{max(growth[side] for _, growth in column):.0f}" for side in (0, 1))]
        for method, column in columns.items()
    )
    yield from table(["Method", "Most growth of memory, MB", "The baseline's"], peaks)
    ratios = [race.ratio for column in columns.values() for race, _ in column]
    met = sum(ratio >= GOAL for ratio in ratios)
    yield f"\nGeometric mean: {geometric_mean(ratios):.1f}×. At least {GOAL}×: {met} of {len(ratios)}."
