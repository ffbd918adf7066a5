"""Deeper graph convolutional networks, for tasks whose cause is a pattern several hops wide."""

from torch import Tensor, nn
from torch_geometric.nn import GCNConv, global_add_pool


class DeepGCN(nn.Module):
    """Residual GCN layers between two linear maps. Gives one output row per node."""

    def __init__(self, features: int, outputs: int, hidden: int = 64, layers: int = 3) -> None:
        super().__init__()
        self.encoder = nn.Linear(features, hidden)
        self.convs = nn.ModuleList(GCNConv(hidden, hidden) for _ in range(layers))
        self.readout = nn.Linear(hidden, outputs)

    def states(self, x: Tensor, edge_index: Tensor) -> Tensor:
        states: Tensor = self.encoder(x).relu()
        for conv in self.convs:
            states = states + conv(states, edge_index).relu()
        return states

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        outputs: Tensor = self.readout(self.states(x, edge_index))
        return outputs


class PooledGCN(DeepGCN):
    """Gives one output row per graph. A sum and one linear map end it, which is what CAM needs."""

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor | None = None) -> Tensor:
        outputs: Tensor = self.readout(global_add_pool(self.states(x, edge_index), batch))
        return outputs
