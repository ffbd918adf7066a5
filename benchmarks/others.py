"""Architectures and graphs that the engine was not tuned on, each with every method that has a peer."""

import copy
import random
from collections.abc import Iterator
from typing import Any

import pandas as pd
import torch
from baseline import Expert, perturb
from captum.attr import InputXGradient, IntegratedGradients
from methods import PERTURBATIONS, same
from timing import Race, race
from torch_geometric.data import Data
from torch_geometric.explain import GNNExplainer
from torch_geometric.nn import GAT, GCN, GIN, GraphSAGE

import glassgraph as gg
from glassgraph.settings import read_settings


def _graphs() -> Iterator[tuple[str, torch.nn.Module, Data]]:
    """The weights are untrained, which changes no timing."""
    torch.manual_seed(0)
    citeseer, pubmed, cora = (gg.load(name).data for name in ("citeseer", "pubmed", "cora"))
    dense = Data(x=torch.randn(pubmed.num_nodes, 128), edge_index=pubmed.edge_index)
    yield "GAT on CiteSeer", GAT(citeseer.num_features, 64, 2, 6, heads=8), citeseer
    yield "SAGE on CiteSeer", GraphSAGE(citeseer.num_features, 32, 2, 6), citeseer
    yield "GIN on PubMed", GIN(pubmed.num_features, 32, 2, 3), pubmed
    yield "GCN, dense features", GCN(128, 64, 2, 3), dense
    yield "4-layer GCN on Cora", GCN(cora.num_features, 16, 4, 7), cora


def _node_task(title: str, model: torch.nn.Module, data: Data, device: str) -> Iterator[Race]:
    case, expert = gg.Case(model, data, "node_classification", device=device), Expert(model, data, device)
    generator, classes = random.Random(title), case.predict_many(range(data.num_nodes)).argmax(1).tolist()

    def theirs(explainer: Any) -> Any:
        return lambda node: expert.explain(explainer, node, classes[node])

    def run(method: str, peer: Any, count: int, **settings: Any) -> Race:
        nodes = generator.sample(range(data.num_nodes), count + 1)
        fields.update({node: case.explain(node, "structure").nodes for node in nodes})
        return race(f"{title}: {method}", lambda node: case.explain(node, method, **settings), peer, nodes, 2)

    fields: dict[int, torch.Tensor] = {}
    times_input = theirs(expert.captum("InputXGradient"))
    result, (nodes, reference) = case.explain(7, "gradient_x_input"), times_input(7)
    same(result.node_scores, reference.node_mask.sum(1)[torch.searchsorted(nodes.cpu(), result.nodes)])
    yield run("gradient_x_input", times_input, 100)
    yield run("lrp", times_input, 100)
    yield run("integrated_gradients", theirs(expert.captum("IntegratedGradients")), 6, edges=False)
    for (method, settings, peer, options), count in zip(PERTURBATIONS, (6, 0, 2), strict=True):

        def captum(node: int, peer: str = peer, options: dict[str, int] = options) -> Any:
            return expert.perturb(peer, node, classes[node], fields[node], **options)

        if count:
            yield run(method, captum, count, **settings)
    masks = theirs(expert.explainer(GNNExplainer(epochs=100), "object", "object", own_model=True))
    yield run("gnn_explainer", masks, 3, seeds=1)


def _molecules(device: str) -> Iterator[Race]:
    esol, folder = gg.load("esol", device=device), read_settings().data
    assert folder and esol.featurize, "Set GLASSGRAPH_DATA to a folder with moleculenet/Lipophilicity.csv."
    smiles = pd.read_csv(folder / "moleculenet" / "Lipophilicity.csv")["smiles"].sample(101, random_state=0)
    case = esol.with_data(graphs := [esol.featurize(text).to(device) for text in smiles])
    model = copy.deepcopy(esol.field(0).context.binding.runner.model)

    def output(index: int) -> Any:
        return lambda x: model(x, graphs[index].edge_index, graphs[index].edge_attr)

    def gradient(kind: Any, **options: Any) -> Any:
        return lambda i: kind(lambda x: output(i)(x[0])).attribute(graphs[i].x[None], target=0, **options)

    same(case.explain(0, "gradient_x_input").feature_scores.to_dense(), gradient(InputXGradient)(0)[0])
    peers = [
        ("gradient_x_input", {}, gradient(InputXGradient), 100),
        ("integrated_gradients", {"edges": False}, gradient(IntegratedGradients, internal_batch_size=1), 12),
    ]
    for (method, settings, peer, options), count in zip(PERTURBATIONS, (40, 4, 4), strict=True):

        def captum(i: int, peer: str = peer, options: dict[str, int] = options) -> Any:
            return perturb(
                peer, output(i), graphs[i].x, torch.arange(len(graphs[i].x), device=device), **options
            )

        peers.append((method, settings, captum, count))
    for method, settings, peer, count in peers:
        yield race(
            f"Lipophilicity: {method}",
            lambda i, m=method, s=settings: case.explain(i, m, **s),
            peer,
            range(count + 1),
            2,
        )


def races(device: str) -> Iterator[Race]:
    for title, model, data in _graphs():
        yield from _node_task(title, model, data, device)
    yield from _molecules(device)
