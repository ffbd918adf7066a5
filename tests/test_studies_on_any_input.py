"""Studies, learned masks and intrinsic models on edges, links in a list, matrices and coordinates."""

from functools import cache

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv
from torch_geometric.utils import scatter, to_dense_adj, to_undirected

import glassgraph as gg
from glassgraph import studies
from glassgraph.studies import variants

NODES = 12


class Pairs(nn.Module):
    def __init__(self, name):
        super().__init__()
        self.name, self.conv, self.head = name, GCNConv(4, 6), nn.Linear(12, 3, bias=False)

    def forward(self, data):
        states, ends = self.conv(data.x, data.edge_index).relu(), data[self.name]
        return self.head(torch.cat([states[ends[0]], states[ends[1]]], 1))


class Neighbours(nn.Module):
    """The same two layers, whether the edges come as a list or as a matrix."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 6, bias=False), nn.Linear(6, 3, bias=False)

    def forward(self, data):
        def spread(rows):
            if "adj" in data:
                return data.adj @ rows
            return scatter(rows[data.edge_index[0]], data.edge_index[1], dim_size=NODES)

        return spread(self.second(spread(self.first(data.x)).relu()))


class Cloud(nn.Module):
    """Its coordinates are called `x`, as an EGNN's are, and it finds its own edges."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 6), nn.Linear(6, 3)

    def forward(self, data):
        distances = torch.cdist(data.x, data.x)
        source, destination = ((distances < 1.6) & (distances > 1e-3)).nonzero().T
        weights = (-(data.x[source] - data.x[destination]).norm(dim=1, keepdim=True)).exp()
        states = self.first(data.h)
        return self.second((states + scatter(states[source] * weights, destination, dim_size=NODES)).relu())


def graph():
    ring = torch.stack([torch.arange(NODES), torch.arange(NODES).roll(1)])
    edge_index = to_undirected(torch.cat([ring, torch.tensor([[0, 2, 5], [4, 9, 8]])], 1))
    return Data(x=torch.randn(NODES, 4), edge_index=edge_index, y=torch.arange(NODES) % 3)


@cache
def case_of(kind):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        data, model, task = graph(), Neighbours(), "node_classification"
        if kind == "edges":
            data.y, data.edge_label = None, torch.arange(data.num_edges) % 3
            model, task = Pairs("edge_index"), "edge_classification"
        elif kind == "links":
            data = [graph() for _ in range(3)]
            for each in data:
                each.y, each.edge_label_index = None, torch.tensor([[0, 1, 3, 7, 2], [6, 5, 10, 2, 11]])
                each.edge_label = torch.randint(2, (5, 3)).float()
            model, task = Pairs("edge_label_index"), "link_multilabel"
        elif kind == "cloud":
            data, model = Data(x=torch.randn(NODES, 3), h=data.x, y=data.y), Cloud()
        elif kind != "list":
            adj = to_dense_adj(data.edge_index)[0]
            data = Data(x=data.x, adj=adj if kind == "dense" else adj.to_sparse(), y=data.y)
    return gg.Case(model.requires_grad_(False), data, task, forward=lambda model, data: model(data))


STUDIES = {
    "scoreboard": {"count": 2, "checks": 1, "methods": "lrp"},
    "predictions": {},
    "class_features": {},
    "contributions": {},
    "latent_attention": {},
    "gate_usage": {"count": 3, "method": "erasure"},
}
METHODS = {
    "gnn_explainer": {"epochs": 3, "seeds": 1},
    "pg_explainer": {"epochs": 1, "samples": 4},
    "graphmask": {"steps": 3},
    "graphmask_direct": {"epochs": 3},
    "graph_lime": {},
}
NOT_FOR_NODES = dict.fromkeys(["contributions", "latent_attention", "graph_lime"], "predicts for")
DECLINED = {
    "edges": NOT_FOR_NODES,
    "links": NOT_FOR_NODES | {"class_features": "predictions for nodes, edges or graphs"},
    "dense": {},
    "sparse": {},
    "cloud": {"class_features": "features, `x`"},
}


@pytest.mark.parametrize("kind", DECLINED)
@pytest.mark.parametrize("name", [*STUDIES, *METHODS])
def test_each_works_or_declines_with_its_reason(kind, name):
    case = case_of(kind)
    obstacle = (studies.applicable(case) if name in STUDIES else case.methods())[name]
    if name in DECLINED[kind]:
        assert DECLINED[kind][name] in obstacle
    elif name in STUDIES:
        report = studies.run(case, name, **STUDIES[name])
        assert "left_out" not in report.tables and len(next(iter(report.tables.values())))
    else:
        found = case.explain(case.indices()[-1], name, **METHODS[name])
        scores = found.feature_scores if name == "graph_lime" else found.edge_scores
        assert scores.numel() and scores.to_dense().isfinite().all()


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_a_matrix_gives_the_studies_of_its_list_of_edges(kind):
    for name, table, column in (
        ("contributions", "nodes", "ratio"),
        ("latent_attention", "nodes", "structure"),
        ("class_features", "curves", "accuracy"),
        ("gate_usage", "layers", "messages"),
    ):
        ours, theirs = (studies.run(case_of(own), name, **STUDIES[name]) for own in (kind, "list"))
        np.testing.assert_allclose(ours[table][column], theirs[table][column], atol=1e-5)


@pytest.mark.parametrize("kind", ["dense", "cloud"])
def test_no_ring_is_made_up_for_a_matrix_or_for_coordinates(kind):
    finding = studies.run(case_of(kind), "latent_attention", count=2).findings[-1]
    assert f"left out: the model reads `{'adj' if kind == 'dense' else 'x'}`" in finding


def test_noise_goes_on_features_and_never_on_coordinates():
    case = case_of("cloud")
    noisy = variants.jittered(case, [0], 0).data
    assert noisy.x.equal(case.data.x)
    assert 0.02 < (noisy.h / case.data.h).std() < 0.1
    with pytest.raises(gg.GlassgraphError, match="its role is coordinates"):
        case.linear_model(0)


def test_the_predictions_and_the_zeroed_features_of_edges_are_the_models_own():
    case = case_of("edges")
    right = case.model(case.data).argmax(1) == case.data.edge_label
    rows = studies.run(case, "predictions")["predictions"]
    assert (rows["label"] == rows["predicted"]).tolist() == right.tolist()
    report = studies.run(case, "class_features", share=0.25, top=1)
    name, column = report["features"].loc[0, ["class", "column"]]
    blind = case.data.clone()
    blind.x[:, column] = 0
    after = case.model(blind).argmax(1)
    expected = [(after[blind.edge_label == own] == own).float().mean().item() for own in range(3)]
    assert [*report["accuracy"].set_index("zeroed").loc[name, "accuracy"]] == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["edges", "links", "dense", "sparse"])
def test_a_linear_model_reads_the_nodes_within_its_hops(kind):
    case = case_of(kind)
    index = case.indices()[-1]
    ends = case.structure(index).edge_index
    focus = case.explain(index, "structure").focus
    found = case.linear_model(index, hops=1)
    assert found.nodes.tolist() == sorted({*focus, *ends[0, np.isin(ends[1], focus)].tolist()})
    assert found.output == pytest.approx(found.bias + float(found.node_scores.sum()))
    assert case.decision_tree(index).leaf_size >= 2
