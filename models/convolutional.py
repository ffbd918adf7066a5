"""Two-layer networks that give one output row per node."""

from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.nn import GATConv, GCNConv, SAGEConv


class GCN(nn.Module):
    """Kipf & Welling (2017), without biases as in their experiments."""

    def __init__(self, features: int, outputs: int, hidden: int = 16, dropout: float = 0.5) -> None:
        super().__init__()
        self.dropout = dropout
        self.conv1 = GCNConv(features, hidden, bias=False)
        self.conv2 = GCNConv(hidden, outputs, bias=False)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = F.dropout(x, self.dropout, self.training)
        x = self.conv1(x, edge_index).relu()
        x = F.dropout(x, self.dropout, self.training)
        logits: Tensor = self.conv2(x, edge_index)
        return logits


class GAT(nn.Module):
    """Veličković et al. (2018)."""

    def __init__(
        self, features: int, outputs: int, hidden: int = 8, heads: int = 8, dropout: float = 0.6
    ) -> None:
        super().__init__()
        self.dropout = dropout
        self.conv1 = GATConv(features, hidden, heads=heads, dropout=dropout)
        self.conv2 = GATConv(hidden * heads, outputs, dropout=dropout)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = F.dropout(x, self.dropout, self.training)
        x = F.elu(self.conv1(x, edge_index))
        x = F.dropout(x, self.dropout, self.training)
        logits: Tensor = self.conv2(x, edge_index)
        return logits


class SAGE(nn.Module):
    """GraphSAGE (Hamilton et al. 2017) with the mean aggregator."""

    def __init__(self, features: int, outputs: int, hidden: int = 32, dropout: float = 0.5) -> None:
        super().__init__()
        self.dropout = dropout
        self.conv1 = SAGEConv(features, hidden)
        self.conv2 = SAGEConv(hidden, outputs)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = self.conv1(x, edge_index).relu()
        x = F.dropout(x, self.dropout, self.training)
        logits: Tensor = self.conv2(x, edge_index)
        return logits
