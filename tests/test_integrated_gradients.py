"""Baselines and added steps, against Captum and plain autograd."""

import captum.attr
import pytest
import torch
from oracles import close, on_nodes
from study_models import OwnGCN, communities
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GINEConv, GraphConv, global_add_pool
from torch_geometric.utils import erdos_renyi_graph

import glassgraph as gg
from glassgraph.explainers import METHODS
from glassgraph.service.methods import changed_settings

METHOD = "integrated_gradients"


@pytest.mark.parametrize("form", ["number", "row", "text", "table", "dict", "mean"])
def test_each_form_of_baseline_equals_captum(form):
    torch.manual_seed(0)
    data, model, table = communities(), OwnGCN(12, 3, bias=True), torch.randn(45, 12)
    given, start = {
        "number": (0.5, torch.tensor(0.5)),
        "row": (table[0].numpy(), table[0]),
        "text": (",".join(map(str, table[0].tolist())), table[0]),
        "table": (table, table),
        "dict": ({"x": table}, table),
        "mean": ("mean", data.x.mean(0)),
    }[form]
    ours = gg.Case(model, data, "node_classification").explain(7, METHOD, target=1, baseline=given, steps=20)
    peer = captum.attr.IntegratedGradients(lambda x: model(x, data.edge_index)[:, 7])
    theirs = peer.attribute(data.x[None], start.expand(1, 45, 12), target=1, n_steps=20)[0]
    close(on_nodes(ours, 45, "feature_scores"), theirs)
    close(ours.details["baseline_output"], model(start.expand(45, 12), data.edge_index)[7, 1])
    # The settings survive the JSON of a request or a cache key, and can be hashed.
    sent = changed_settings(METHOD, {"baseline": given, "steps": 20})
    assert hash(METHODS[METHOD].configure(sent)) == hash(METHODS[METHOD].configure(ours.settings))


class Molecular(nn.Module):
    def __init__(self):
        super().__init__()
        self.atoms, self.conv = nn.Embedding(4, 3), GINEConv(nn.Sequential(nn.Linear(3, 1), nn.Tanh()))

    def forward(self, x, edge_index, edge_attr, batch):
        return self.embedded(self.atoms(x), edge_attr, edge_index, batch)

    def embedded(self, states, edge_attr, edge_index, batch=None):
        return global_add_pool(self.conv(states, edge_index, edge_attr), batch)


@pytest.fixture(scope="module")
def molecules():
    torch.manual_seed(0)
    graphs = [Data(x=torch.randint(4, (n,)), edge_index=erdos_renyi_graph(n, 0.6)) for n in (5, 7, 6)]
    for graph in graphs:
        graph.edge_attr = torch.randn(graph.num_edges, 3)
    return gg.Case(Molecular(), graphs, "graph_regression")


@pytest.mark.parametrize("form", ["mean", "table"])
def test_baselines_of_embeddings_and_edges_in_a_list_of_graphs(molecules, form):
    model, graph, whole = molecules.model, molecules.data[1], Batch.from_data_list(molecules.data)
    inputs = model.atoms(graph.x).detach(), graph.edge_attr
    if form == "mean":
        given, starts = "mean", (model.atoms(whole.x).mean(0).detach(), whole.edge_attr.mean(0))
    else:
        given, starts = {"edge_attr": graph.edge_attr.flip(0)}, (torch.zeros(3), graph.edge_attr.flip(0))
    ours = molecules.explain(1, METHOD, baseline=given, steps=10)
    peer = captum.attr.IntegratedGradients(lambda x, e: model.embedded(x[0], e[0], graph.edge_index)[0])
    atoms, bonds = peer.attribute(
        tuple(tensor[None] for tensor in inputs),
        tuple(start.expand_as(tensor)[None] for start, tensor in zip(starts, inputs, strict=True)),
        n_steps=10,
        internal_batch_size=1,
    )
    close(ours.node_scores, atoms[0].sum(1))
    close(ours.edge_feature_scores, bonds[0])


@pytest.mark.parametrize(
    ("baseline", "cause"),
    [
        ("average", 'Give "zero", "mean"'),
        (float("nan"), 'Give "zero", "mean"'),
        (1.0, "x holds integers"),
        ({"edge_atr": 1}, "Did you mean 'edge_attr'"),
        ({"edge_attr": [1, 2]}, "is 1 × 2. Give one row of 3"),
        ({"edge_attr": torch.ones(99, 3)}, "for each edge"),
    ],
)
def test_a_baseline_that_does_not_fit_is_refused(molecules, baseline, cause):
    with pytest.raises(gg.GlassgraphError, match=cause):
        molecules.explain(0, METHOD, baseline=baseline)


class Normed(nn.Module):
    """The norm's input passes through zero, so the output makes nearly all its way within a tiny step."""

    def __init__(self, epsilon):
        super().__init__()
        self.first, self.second = GraphConv(4, 6, bias=False), GraphConv(6, 1)
        self.norm = nn.LayerNorm(6, epsilon)

    def forward(self, x, edge_index):
        return self.second(self.norm(self.first(x, edge_index)).tanh(), edge_index)


@pytest.mark.parametrize("epsilon", [1e-7, 1e-12])
def test_steps_are_added_until_the_scores_are_right(epsilon):
    torch.manual_seed(0)
    model, data = Normed(epsilon), Data(x=torch.randn(8, 4), edge_index=erdos_renyi_graph(8, 0.4))
    case = gg.Case(model, data, "node_regression")
    assert not case.explain(2, METHOD, steps=50).details["complete"]
    ours = case.explain(2, METHOD)
    assert ours.details["complete"] and 50 < ours.details["steps"] < 200

    scales = torch.logspace(-10, 0, 600, dtype=torch.float64)
    points = (scales[:, None, None] * data.x).requires_grad_()
    [slopes] = torch.autograd.grad(model.double()(points, data.edge_index)[:, 2].sum(), points)
    close(on_nodes(ours, 8, "feature_scores"), data.x * torch.trapezoid(slopes, scales, dim=0), 0.02)

    close(list(case.explain_many(range(4), METHOD))[2].feature_scores, ours.feature_scores, 1e-3)


def test_the_path_of_the_edges_gets_more_steps_too():
    torch.manual_seed(0)
    model, data = Normed(1e-9), Data(x=torch.randn(8, 4), edge_index=erdos_renyi_graph(8, 0.4))
    model.first.lin_root.weight.data.zero_()
    ours = gg.Case(model, data, "node_regression").explain(2, METHOD)
    change = (model(data.x, data.edge_index) - model(data.x, data.edge_index[:, :0]))[2, 0]
    assert ours.details["edge_steps"] > 50
    close(ours.edge_scores.sum(), change, 0.02)


def test_an_output_that_jumps_is_said_to_be_incomplete():
    def forward(model, data):
        return global_add_pool(model(data.x) + 5 * (data.x[:, :1] > 0.3), data.batch)

    torch.manual_seed(0)
    x = torch.column_stack([torch.ones(6), torch.rand(6)])
    graph = Data(x=x, edge_index=erdos_renyi_graph(6, 0.5))
    case = gg.Case(nn.Linear(2, 1), [graph], "graph_regression", forward=forward)
    ours = case.explain(0, METHOD)
    assert (ours.details["complete"], ours.details["completeness_error"]) == (False, pytest.approx(-30))
    verdict = case.verdict(ours)
    assert verdict.grade != "faithful"
    assert f"even with {ours.details['steps']} steps" in str(verdict)
