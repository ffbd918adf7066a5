"""The networks that are trained on a user's data: one kind of layer, for nodes, graphs or links."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.nn import GATConv, GCNConv, GINConv, MessagePassing, SAGEConv, global_add_pool

_HEADS = 4


class EdgeBlock(MessagePassing):  # type: ignore[misc]
    """A Graph Network block with no global state. The mean keeps a hub's state in bounds."""

    def __init__(self, width: int, edge_features: int) -> None:
        super().__init__(aggr="mean")
        self.to_message = nn.Linear(width + edge_features, width)
        self.to_state = nn.Linear(2 * width, width)

    def forward(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor) -> Tensor:
        incoming = self.propagate(edge_index, x=x, edge_attr=edge_attr)
        updated: Tensor = self.to_state(torch.cat([x, incoming], dim=1))
        return updated

    def message(self, x_j: Tensor, edge_attr: Tensor) -> Tensor:
        return F.relu(self.to_message(torch.cat([x_j, edge_attr], dim=1)))


_LAYERS: dict[str, Callable[[int, int], nn.Module]] = {
    "gcn": lambda width, _: GCNConv(width, width),
    "sage": lambda width, _: SAGEConv(width, width),
    "gat": lambda width, _: GATConv(width, width // _HEADS, heads=_HEADS),
    "gin": lambda width, _: GINConv(
        nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
    ),
    "graph_network": EdgeBlock,
}


class StandardNodes(nn.Module):
    """A linear encoder, residual layers and a linear head. Gives one output row per node."""

    def __init__(
        self,
        layer: str,
        features: int,
        outputs: int,
        edge_features: int = 0,
        hidden: int = 64,
        layers: int = 2,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.dropout, self.reads_edges = dropout, layer == "graph_network"
        self.encoder = nn.Linear(features, hidden)
        self.convs = nn.ModuleList(_LAYERS[layer](hidden, edge_features) for _ in range(layers))
        self.head = nn.Linear(hidden, outputs)

    def states(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor | None) -> Tensor:
        edges = (edge_index, edge_attr) if self.reads_edges else (edge_index,)
        states: Tensor = self.encoder(x)
        for conv in self.convs:
            states = F.dropout(states, self.dropout, self.training)
            states = states + conv(states, *edges).relu()
        return states

    def forward(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor | None = None) -> Tensor:
        outputs: Tensor = self.head(self.states(x, edge_index, edge_attr))
        return outputs


class StandardGraphs(StandardNodes):
    """Gives one output row per graph. A sum and one linear map end it, which is what CAM needs."""

    def forward(
        self, x: Tensor, edge_index: Tensor, edge_attr: Tensor | None = None, batch: Tensor | None = None
    ) -> Tensor:
        outputs: Tensor = self.head(global_add_pool(self.states(x, edge_index, edge_attr), batch))
        return outputs


class StandardLinks(StandardNodes):
    """Gives one output row per pair, from the product of its two nodes' states."""

    def forward(  # type: ignore[override]
        self, x: Tensor, edge_index: Tensor, edge_label_index: Tensor, edge_attr: Tensor | None = None
    ) -> Tensor:
        states = self.states(x, edge_index, edge_attr)
        outputs: Tensor = self.head(states[edge_label_index[0]] * states[edge_label_index[1]])
        return outputs
