"""A network for graphs with several types of node and edge."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.nn import HeteroConv, SAGEConv


class HeteroSAGE(nn.Module):
    """Two layers with one GraphSAGE convolution per edge type; gives outputs for the `target` node type."""

    def __init__(
        self,
        features: dict[str, int],
        edge_types: Sequence[Sequence[str]],
        target: str,
        outputs: int,
        hidden: int = 16,
        dropout: float = 0.3,
    ) -> None:
        super().__init__()
        self.target = target
        self.dropout = dropout
        self.conv1 = HeteroConv(
            {tuple(kind): SAGEConv((features[kind[0]], features[kind[2]]), hidden) for kind in edge_types}
        )
        self.conv2 = HeteroConv({tuple(kind): SAGEConv(hidden, hidden) for kind in edge_types})
        self.head = nn.Linear(hidden, outputs)

    def forward(
        self, x_dict: dict[str, Tensor], edge_index_dict: dict[tuple[str, str, str], Tensor]
    ) -> dict[str, Tensor]:
        for conv in (self.conv1, self.conv2):
            x_dict = conv(x_dict, edge_index_dict)
            x_dict = {kind: F.dropout(x.relu(), self.dropout, self.training) for kind, x in x_dict.items()}
        return {self.target: self.head(x_dict[self.target])}
