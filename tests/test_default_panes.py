"""The panes that a case opens with must run, and get a verdict."""

import pytest
import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv, GraphConv, global_add_pool
from torch_geometric.utils import degree, erdos_renyi_graph

import glassgraph as gg
from glassgraph.evaluation import verdicts

NODES = 9


def judge_default_panes(case):
    settings = case.default_settings
    explanations = [case.explain(case.default_index, method, **own) for method, own in settings.items()]
    found = verdicts(case, explanations, both_removals=False)
    assert [verdict.removal for verdict in found] == [own.get("removal", "mask") for own in settings.values()]
    return found


class Network(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.table, self.first, self.second = nn.Embedding(5, 3), GraphConv(3, 4), GCNConv(4, 1)
        self.register_buffer("own_edges", erdos_renyi_graph(NODES, 0.5))
        self.how = forward

    def layers(self, x, edge_index, weight=None):
        return self.second(self.first(x, edge_index, weight).tanh(), edge_index)


def by_distance(model, data):
    source, destination = data.edge_index
    lengths = (data.pos[source] - data.pos[destination]).norm(dim=1)
    return model.layers(torch.ones(data.num_nodes, 3), data.edge_index, lengths)


def from_the_anchor(model, data):
    states = model.layers(data.x, data.edge_index)
    return states + states[data.anchor][0]


FORWARDS = {
    "own graph": lambda model, data: model.layers(data.x, model.own_edges),
    "integers": lambda model, data: model.layers(model.table(data.z), data.edge_index),
    "coordinates": by_distance,
    "degrees": lambda model, data: model.layers(
        degree(data.edge_index[0], data.num_nodes)[:, None].expand(-1, 3), data.edge_index
    ),
    "anchor": from_the_anchor,
    "norm of zero": lambda model, data: model.layers(data.x / data.x.norm(dim=1)[:, None], data.edge_index),
}
ATTRIBUTES = {
    "integers": lambda: {"z": torch.randint(5, (NODES,))},
    "coordinates": lambda: {"pos": torch.randn(NODES, 3)},
    "degrees": dict,
    "anchor": lambda: {"x": torch.randn(NODES, 3), "anchor": torch.arange(NODES) == 4},
}


@pytest.mark.parametrize("level", ["node", "graph"])
@pytest.mark.parametrize("kind", FORWARDS)
def test_awkward_models_open_on_panes_that_run(kind, level):
    torch.manual_seed(1)
    model = Network(FORWARDS[kind])
    attributes = ATTRIBUTES.get(kind, lambda: {"x": torch.randn(NODES, 3)})()
    data = Data(edge_index=model.own_edges.clone(), num_nodes=NODES, **attributes)

    def forward(model, data):
        states = model.how(model, data)
        return states if level == "node" else global_add_pool(states, data.get("batch"))

    case = gg.Case(model, data, f"{level}_regression", forward=forward)
    assert any(not verdict.undecided for verdict in judge_default_panes(case))
