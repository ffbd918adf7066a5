"""A one-layer R-GCN for star graphs, as in Schlichtkrull et al. (2021)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.nn import MessagePassing


def for_own_type(candidates: Tensor, edge_type: Tensor, types: int) -> Tensor:
    """From rows that hold one vector for each type side by side, the vector of each row's own type."""
    chosen = F.one_hot(edge_type, types).to(candidates.dtype).unsqueeze(2)
    own: Tensor = (candidates.unflatten(1, (types, -1)) * chosen).sum(dim=1)
    return own


def dense_block(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.ReLU())


class RelationalConv(MessagePassing):  # type: ignore[misc]
    """Sums messages whose weights depend on the edge's type."""

    def __init__(self, width: int, types: int) -> None:
        super().__init__(aggr="sum")
        self.types = types
        self.transform = nn.Linear(width, types * width)
        self.norm = nn.LayerNorm(width)

    def forward(self, states: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        received: Tensor = self.propagate(edge_index, x=states, edge_type=edge_type)
        return received

    def message(self, x_j: Tensor, edge_type: Tensor) -> Tensor:
        return F.relu(self.norm(for_own_type(self.transform(x_j), edge_type, self.types)))


class StarNetwork(nn.Module):
    """Gives one logit per graph, read from its centre."""

    def __init__(self, features: int, types: int, width: int = 100) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            dense_block(features, width), dense_block(width, width), dense_block(width, width)
        )
        self.conv = RelationalConv(width, types)
        self.combine = dense_block(2 * width, width)
        self.classifier = nn.Sequential(
            dense_block(width, 2 * width), dense_block(2 * width, width), nn.Linear(width, 1)
        )

    def forward(self, x: Tensor, edge_index: Tensor, edge_type: Tensor, is_centre: Tensor) -> Tensor:
        states = self.encoder(x)
        states = self.combine(torch.cat([self.conv(states, edge_index, edge_type), states], dim=1))
        logits: Tensor = self.classifier(states[is_centre])
        return logits
