"""What a case opens on: a test example that the model gets right and whose picture is easy to read."""

import torch
from torch import nn
from torch_geometric.data import Data, HeteroData
from torch_geometric.utils import degree, k_hop_subgraph

from ..graphs.graph_set import GraphSet
from ..models.tasks import main_output, predicted_classes, run

_READABLE_NODES = 22
_READABLE_DEGREE = 5


def readable_node(model: nn.Module, graphs: GraphSet) -> int:
    data: Data = graphs.data
    candidates: list[int] = (data.test_mask & (_classes(model, data) == data.y)).nonzero().flatten().tolist()
    degrees = degree(data.edge_index[1], data.num_nodes)
    return min(
        candidates[:200],
        key=lambda node: _size_misfit(data, [node]) + 3 * abs(int(degrees[node]) - _READABLE_DEGREE),
    )


def readable_link(model: nn.Module, graphs: GraphSet) -> tuple[int, int]:
    """A held-out edge that the model finds."""
    data: Data = graphs.data
    test = torch.tensor((graphs.splits or {})["test"])
    found = test[(_classes(model, data)[test] == 1) & (data.edge_label[test] == 1)]
    source, destination = min(
        data.edge_label_index[:, found].T.tolist(), key=lambda ends: _size_misfit(data, ends)
    )
    return source, destination


def simple_dish(model: nn.Module, graphs: GraphSet) -> tuple[str, int]:
    """The dish that shares its ingredients with the fewest others, of those that have at least three."""
    data: HeteroData = graphs.data
    ingredient, dish = data["ingredient", "goes_into", "dish"].edge_index
    sharers = torch.bincount(dish, weights=degree(ingredient)[ingredient])
    fits = data["dish"].test_mask & (_classes(model, data) == data["dish"].y) & (degree(dish) >= 3)
    return "dish", int(sharers.where(fits, torch.inf).argmin())


def newly_infected_node(model: nn.Module, graphs: GraphSet) -> tuple[int, int]:
    """A node with one true cause and, beside it, a sick neighbour whose edge is only virtual."""
    for position in (graphs.splits or {})["test"]:
        graph: Data = graphs.data[position]
        sender, receiver = graph.edge_index
        harmless = (graph.x[sender, 0] > 0) & (graph.edge_attr[:, 0] > 0)
        fits = (
            (degree(receiver[graph.edge_truth], graph.num_nodes) == 1)
            & (degree(receiver[harmless], graph.num_nodes) >= 1)
            & (degree(receiver, graph.num_nodes) >= _READABLE_DEGREE)
            & (_classes(model, graph) == 1)
        )
        if fits.any():
            return position, int(fits.nonzero()[0])
    return (graphs.splits or {})["test"][0], 0


@torch.no_grad()
def _classes(model: nn.Module, graph: Data | HeteroData) -> torch.Tensor:
    return predicted_classes(main_output(run(model, graph)))


def _size_misfit(data: Data, nodes: list[int]) -> int:
    field = k_hop_subgraph(nodes, 2, data.edge_index, num_nodes=data.num_nodes)[0]
    return abs(len(field) - _READABLE_NODES)
