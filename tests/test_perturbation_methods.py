import itertools
import math

import captum.attr
import numpy as np
import pytest
import torch
import zoo
from oracles import close, gated_messages, normalised_adjacency, on_edges, on_nodes
from sklearn.linear_model import Lasso, Ridge
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.utils import k_hop_subgraph

import glassgraph as gg

NODE, TARGET = 3, 1


def setup(layer="GCN", between=torch.relu, features=zoo.FEATURES, **graph):
    torch.manual_seed(3)
    data = zoo.random_graph(**{"edges": 60, "undirected": True, "features": features} | graph)
    if features > zoo.FEATURES:
        data.x = data.x * (torch.rand_like(data.x) < 0.08)
    return zoo.Specimen(zoo.Plain(layer, between, features=features), data, zoo.plain)


def masked(specimen, factors):
    graph = specimen.graph()
    graph.x = graph.x * factors
    return specimen.logits(graph)[TARGET].item()


@pytest.mark.parametrize("features", [zoo.FEATURES, 80], ids=["dense", "sparse"])
@pytest.mark.parametrize("layer", ["GCN", "SAGE mean", "SAGE max", "GAT"])
def test_occlusion_of_nodes_and_features_equals_captum(layer, features):
    specimen = setup(layer, features=features)
    case, data = specimen.case(), specimen.data
    peer = captum.attr.FeatureAblation(lambda x: specimen.model(x[0], data.edge_index)[NODE, TARGET][None])
    by_node = peer.attribute(data.x[None], feature_mask=torch.arange(24).view(1, -1, 1))[0, :, 0]
    close(on_nodes(case.explain(NODE, "occlusion", target=TARGET), 24), by_node)
    by_column = peer.attribute(data.x[None], feature_mask=torch.arange(features).view(1, 1, -1))[0, 0]
    ours = case.explain(NODE, "occlusion", target=TARGET, over="features")
    close(on_nodes(ours, 24, "feature_scores")[NODE], by_column)


@pytest.mark.parametrize("paired", [True, False])
def test_occlusion_of_edges_zeroes_their_messages(paired):
    specimen = setup()
    count, whole, expected = specimen.data.num_edges, specimen.logits()[TARGET], []
    for edge in range(count):
        gate = torch.ones(count)
        gate[[edge, (edge + count // 2) % count if paired else edge]] = 0
        with gated_messages(specimen.model, [gate, gate]):
            expected.append((whole - specimen.logits()[TARGET]).item())
    ours = specimen.case().explain(NODE, "occlusion", target=TARGET, over="edges", paired=paired)
    close(ours.edge_scores, torch.tensor(expected)[ours.edges])
    assert paired or on_edges(ours, count).count_nonzero() == np.count_nonzero(expected)


def without_edges(graph, kept):
    graph = graph.clone()
    graph.edge_index = graph.edge_index[:, kept]
    for name in {"edge_attr", "edge_weight", "edge_type"} & set(graph.keys()):
        graph[name] = graph[name][kept]
    return graph


@pytest.mark.parametrize(
    "name",
    [
        "GCN",
        "GCN cached",
        "SAGE mean",
        "ChebConv",
        "DirGNN",
        "RGCN",
        "PyG layer norm",
        "node embedding",
        "mean pooling",
        "link regression",
    ],
)
def test_deleting_an_edge_equals_editing_the_whole_graph(name):
    specimen = zoo.specimen(name)
    target = 0 if name == "link regression" else TARGET
    ours = specimen.case().explain(
        specimen.index, "occlusion", target=target, over="edges", removal="delete", paired=False
    )
    specimen = zoo.specimen(name.removesuffix(" cached"))
    graph, whole = specimen.graph(), specimen.logits()[target]
    numbers = torch.arange(graph.num_edges)
    expected = [
        (whole - specimen.logits(without_edges(graph, numbers != edge))[target]).item() for edge in numbers
    ]
    close(on_edges(ours, graph.num_edges), expected)


def test_deleting_a_node_removes_it_from_the_graph_and_from_the_mean():
    specimen = zoo.specimen("mean pooling")
    graph, whole = specimen.data[specimen.index], specimen.logits()[TARGET]
    numbers = torch.arange(graph.num_nodes)
    smaller = [Batch.from_data_list([graph.subgraph(numbers != node)]) for node in numbers]
    ours = specimen.case().explain(specimen.index, "occlusion", target=TARGET, removal="delete")
    close(ours.node_scores, [(whole - specimen.logits(part)[TARGET]).item() for part in smaller])


def test_masking_and_deleting_a_typed_edge():
    specimen = zoo.specimen("HeteroConv")
    ours = specimen.case().explain(
        specimen.index, "occlusion", target=TARGET, over="edges", removal="delete", paired=False
    )
    kind, expected = ("author", "writes", "paper"), []
    for edge in ours[kind].edges:
        graph = specimen.graph()
        graph[kind].edge_index = graph[kind].edge_index[:, torch.arange(24) != edge]
        expected.append((specimen.logits() - specimen.logits(graph))[TARGET].item())
    assert any(expected)
    close(ours.edge_scores[kind], expected)


def test_sampled_shapley_values_approach_the_exact_ones():
    specimen = setup(nodes=7, edges=12)
    ours = specimen.case().explain(NODE, "shapley", target=TARGET, samples=4000)
    worth = {
        kept: masked(specimen, torch.tensor(kept)[:, None]) for kept in itertools.product((0, 1), repeat=7)
    }
    exact = [
        sum(
            (worth[(*kept[:node], 1, *kept[node + 1 :])] - value) / (7 * math.comb(6, sum(kept)))
            for kept, value in worth.items()
            if not kept[node]
        )
        for node in range(7)
    ]
    close(on_nodes(ours, 7), exact, 0.02)
    close(ours.node_scores.sum(), worth[(1,) * 7] - worth[(0,) * 7])


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("lime", {"penalty": 0}),
        ("shapley", {"samples": 1}),
        ("occlusion", {}),
        ("integrated_gradients", {}),
        ("lrp", {}),
    ],
)
def test_on_a_linear_model_every_method_gives_the_exact_contributions(method, settings):
    specimen = setup(between=nn.Identity())
    model, data = specimen.model, specimen.data
    weights = (model.second.lin.weight @ model.first.lin.weight)[TARGET]
    ours = specimen.case().explain(NODE, method, target=TARGET, **settings)
    close(on_nodes(ours, 24), normalised_adjacency(data).matrix_power(2)[NODE] * (data.x @ weights))
    assert ours.details.get("r2", 1) == pytest.approx(1)


@pytest.mark.parametrize("samples", [200, 8], ids=["tall", "wide"])
def test_lime_is_a_weighted_ridge_regression(samples):
    specimen = setup()
    ours = specimen.case().explain(NODE, "lime", target=TARGET, samples=samples, seed=5)
    masks = np.random.default_rng(5).integers(2, size=(samples, len(ours.nodes)), dtype=bool)
    masks[0] = True
    outputs = [
        masked(specimen, torch.ones(24).index_copy(0, ours.nodes, torch.tensor(m).float())[:, None])
        for m in masks
    ]
    distances = (
        1 - torch.cosine_similarity(torch.tensor(masks).double(), torch.ones(1, masks.shape[1])).numpy()
    )
    weights = np.exp(-(distances**2) / (2 * 0.25**2))
    fitted = Ridge(1.0).fit(masks.astype(float), outputs, weights)
    close(ours.node_scores, fitted.coef_)
    assert ours.details["r2"] == pytest.approx(fitted.score(masks, outputs, weights), abs=1e-4)


def test_graph_lime_equals_a_lasso_on_dense_kernels():
    specimen = setup()
    data = specimen.data
    data.x[:, 4] = 1.0
    nodes = k_hop_subgraph(NODE, 2, data.edge_index)[0]
    x, p = data.x[nodes].double(), specimen.model(data.x, data.edge_index).softmax(1)[nodes].double().detach()
    centring = torch.eye(len(nodes)).double() - 1 / len(nodes)

    def kernel(values, width):
        centred = centring @ torch.exp(-(torch.cdist(values, values) ** 2) / (0.2 * width)) @ centring
        return (centred / centred.norm()).flatten()

    varying = [0, 1, 2, 3, 5]
    design = torch.stack([kernel(x[:, [k]], 6) for k in varying], 1)
    lasso = Lasso(0.1 / len(design), fit_intercept=False, positive=True, tol=1e-12).fit(design, kernel(p, 3))
    case = specimen.case()
    ours = on_nodes(case.explain(NODE, "graph_lime"), 24, "feature_scores")
    assert lasso.coef_.any() and ours[NODE, 4] == 0 and ours.count_nonzero() == ours[NODE].count_nonzero()
    close(ours[NODE, varying], lasso.coef_)
    assert not case.explain(NODE, "graph_lime", rho=1).feature_scores.any()


def test_a_deletion_curve_removes_the_highest_scores_first():
    specimen = setup()
    case = specimen.case()
    explanation = case.explain(NODE, "gradient_x_input", target=TARGET)
    curve = case.deletion_curve(explanation)
    order = explanation.nodes[explanation.node_scores.argsort(descending=True)]
    assert curve.removed.tolist() == list(range(len(order) + 1))
    close(
        curve.outputs,
        [masked(specimen, torch.ones(24, 1).index_fill(0, order[:gone], 0)) for gone in curve.removed],
    )


def test_a_deletion_curve_over_edges_ends_on_the_bare_node():
    specimen = setup()
    case = specimen.case()
    curve = case.deletion_curve(case.explain(NODE, "lrp", target=TARGET), "edges", "delete", points=5)
    bare = Data(x=specimen.data.x, edge_index=specimen.data.edge_index[:, :0])
    assert len(curve.outputs) == 5
    close(curve.outputs[[0, -1]], [specimen.logits(graph)[TARGET].item() for graph in (specimen.data, bare)])


def test_a_model_that_breaks_on_zeroed_features_says_so():
    specimen = setup()
    case = gg.Case(
        specimen.model,
        specimen.data,
        "node_classification",
        forward=lambda m, d: m(d.x / d.x.norm(dim=1, keepdim=True), d.edge_index),
    )
    assert case.explain(NODE, "sensitivity").node_scores.all()
    with pytest.raises(gg.GlassgraphError, match="NaN"):
        case.explain(NODE, "occlusion")
