"""A model in a few lines, and what it gives on graphs that are edited by hand."""

import torch
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.utils import to_undirected


class Net(nn.Module):
    """`function(self, data)` is the forward pass, and the keywords are its layers."""

    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, data):
        return self.function(self, data)


def ring(nodes=7, chords=((0, 3), (2, 5)), features=3, **attributes):
    pairs = [*((node, (node + 1) % nodes) for node in range(nodes)), *chords]
    return Data(
        x=torch.randn(nodes, features), edge_index=to_undirected(torch.tensor(pairs).t()), **attributes
    )


def alone(model, graph):
    return model(Batch.from_data_list([graph])).detach()


def without_node(graph, node):
    return graph.subgraph(torch.arange(graph.num_nodes) != node)


def without_pair(graph, one, other):
    source, destination = graph.edge_index
    joins = ((source == one) & (destination == other)) | ((source == other) & (destination == one))
    return graph.edge_subgraph(~joins)


def spread(explanation, count, name="node_scores"):
    """The scores of all nodes or edges, with zero for those that are not listed."""
    ids = explanation.nodes if name == "node_scores" else explanation.edges
    return torch.zeros(count).index_copy(0, ids, getattr(explanation, name))


def same(ours, theirs, tolerance=2e-5):
    torch.testing.assert_close(
        torch.as_tensor(ours), torch.as_tensor(theirs).detach(), atol=tolerance, rtol=1e-4
    )
