"""Each method through the Python API, beside the expert baseline, once both give the same numbers."""

import copy
import random
from collections.abc import Iterator
from statistics import median
from typing import Any

import torch
from baseline import Expert, perturb
from timing import Race, race, seconds
from torch_geometric.explain import GNNExplainer

import glassgraph as gg

# Our method, its settings, Captum's class, and Captum's settings.
PERTURBATIONS = [
    ("occlusion", {}, "FeatureAblation", {}),
    ("shapley", {"samples": 25}, "ShapleyValueSampling", {"n_samples": 25}),
    ("lime", {"samples": 1000}, "Lime", {"n_samples": 1000}),
]


def same(ours: torch.Tensor, theirs: torch.Tensor) -> None:
    torch.testing.assert_close(ours, theirs.detach().cpu().to(ours.dtype), rtol=1e-3, atol=1e-4)


def citation_graph(name: str, device: str, goals: bool) -> Iterator[Race]:
    case = gg.load(name, device=device)
    expert, count = Expert(case.model, case.data, device), case.data.num_nodes
    classes = case.predict_many(range(count)).argmax(1).tolist()
    generator = random.Random(name)

    def run(title: str, ours: Any, theirs: Any, targets: int, goal: float | None) -> Race:
        return race(
            f"{name}: {title}",
            ours,
            theirs,
            generator.sample(range(count), targets + 1),
            goal if goals else None,
        )

    def ours(method: str, **settings: Any) -> Any:
        return lambda node: case.explain(node, method, **settings)

    def theirs(explainer: Any) -> Any:
        return lambda node: expert.explain(explainer, node, classes[node])

    times_input, integrated = (
        theirs(expert.captum("InputXGradient")),
        theirs(expert.captum("IntegratedGradients")),
    )
    for method, peer in (("gradient_x_input", times_input), ("integrated_gradients", integrated)):
        result, (nodes, reference) = case.explain(7, method), peer(7)
        same(result.node_scores, reference.node_mask.sum(1)[torch.searchsorted(nodes.cpu(), result.nodes)])
    yield run("gradient × input", ours("gradient_x_input"), times_input, 300, 2)
    yield run("LRP, against gradient × input", ours("lrp"), times_input, 300, 1)
    yield run("sensitivity", ours("sensitivity"), theirs(expert.captum("Saliency")), 300, None)
    yield run("integrated gradients", ours("integrated_gradients", edges=False), integrated, 20, 10)
    yield run("the same, with our edge scores too", ours("integrated_gradients"), integrated, 20, 10)
    everything = (
        median(seconds(lambda: list(case.explain_many(range(count), "lrp"))) for _ in range(3)) / count
    )
    sample = range(count) if goals else generator.sample(range(count), 500)
    loop = seconds(lambda: [times_input(node)[0] for node in sample]) / len(sample)
    yield Race(f"{name}: LRP of every node, per node", everything, loop, 10 if goals else None)
    if not goals:
        return

    fields = [result.nodes for result in case.explain_many(range(count), "structure")]
    same(
        case.explain(7, "occlusion").node_scores, expert.perturb("FeatureAblation", 7, classes[7], fields[7])
    )
    for (method, settings, peer, options), targets in zip(PERTURBATIONS, (100, 8, 6), strict=True):

        def captum(node: int, peer: str = peer, options: dict[str, int] = options) -> Any:
            return expert.perturb(peer, node, classes[node], fields[node], **options)

        yield run(method, ours(method, **settings), captum, targets, 10)
    masks = theirs(expert.explainer(GNNExplainer(epochs=100), "object", "object", own_model=True))
    yield run("GNNExplainer, one seed", ours("gnn_explainer", seeds=1), masks, 16, 2)
    yield run(
        "GNNExplainer, five seeds",
        ours("gnn_explainer", seeds=5),
        lambda n: [masks(n) for _ in range(5)],
        6,
        5,
    )


def molecules(device: str) -> Iterator[Race]:
    case = gg.load("esol", device=device)
    # The engine's copy, whose subnormal weights are zeroed, so that those slow neither side.
    model, generator = copy.deepcopy(case.field(0).context.binding.runner.model), random.Random(0)
    for (method, settings, peer, options), targets in zip(PERTURBATIONS, (100, 10, 6), strict=True):

        def captum(index: int, peer: str = peer, options: dict[str, int] = options) -> torch.Tensor:
            graph = case.data[index].clone().to(device)
            atoms = torch.arange(graph.num_nodes, device=device)
            return perturb(
                peer, lambda x: model(x, graph.edge_index, graph.edge_attr), graph.x, atoms, **options
            )

        if method == "occlusion":
            same(case.explain(7, method).node_scores, captum(7))
        indices = generator.sample(range(len(case.data)), targets + 1)
        yield race(
            f"esol: {method}", lambda i, m=method, s=settings: case.explain(i, m, **s), captum, indices, 5
        )


def races(device: str) -> Iterator[Race]:
    yield from citation_graph("cora", device, goals=True)
    yield from molecules(device)
    for name in ("cora-gat", "cora-sage", "pubmed"):
        yield from citation_graph(name, device, goals=False)
