"""Graph Networks (Battaglia et al. 2018), in the two forms of Baldassarre & Azizpour (2019)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.nn import global_add_pool
from torch_geometric.utils import scatter


class Block(nn.Module):
    """Updates the edges, then the nodes, then the state of the whole graph."""

    def __init__(self, node_width: int, edge_width: int, global_width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.edge_update = nn.Linear(edge_width + node_width, edge_width)
        self.node_update = nn.Linear(node_width + edge_width, node_width)
        self.global_update = nn.Linear(global_width + node_width + edge_width, global_width)

    def forward(
        self, nodes: Tensor, edges: Tensor, state: Tensor, edge_index: Tensor, batch: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        sender, receiver = edge_index[0], edge_index[1]
        edges = self.edge_update(torch.cat([edges, nodes[sender]], dim=1)).relu()
        edges = F.dropout(edges, self.dropout, self.training)
        incoming = scatter(edges, receiver, dim=0, dim_size=nodes.size(0), reduce="sum")
        nodes = self.node_update(torch.cat([nodes, incoming], dim=1)).relu()
        # Every edge enters one node, so pooling `incoming` sums the graph's edges.
        totals = global_add_pool(torch.cat([nodes, incoming], dim=1), batch)
        state = self.global_update(torch.cat([state, totals], dim=1)).relu()
        return nodes, edges, state


class GraphNetwork(nn.Module):
    """Gives one output row per graph, read from its global state."""

    def __init__(
        self,
        features: int,
        edge_features: int,
        outputs: int,
        node_width: int = 64,
        edge_width: int = 32,
        global_width: int = 32,
        blocks: int = 3,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.node_encoder = nn.Linear(features, node_width)
        self.edge_encoder = nn.Linear(edge_features, edge_width)
        self.global_encoder = nn.Linear(node_width, global_width)
        self.blocks = nn.ModuleList(
            Block(node_width, edge_width, global_width, dropout) for _ in range(blocks)
        )
        self.head = nn.Linear(global_width, outputs)

    def forward(
        self, x: Tensor, edge_index: Tensor, edge_attr: Tensor, batch: Tensor | None = None
    ) -> Tensor:
        nodes = self.node_encoder(x).relu()
        edges = self.edge_encoder(edge_attr).relu()
        state = self.global_encoder(global_add_pool(nodes, batch)).relu()
        for block in self.blocks:
            nodes, edges, state = block(nodes, edges, state, edge_index, batch)
        outputs: Tensor = self.head(state)
        return outputs


class InfectionNetwork(nn.Module):
    """One round of messages. Returns a logit per node, and per graph the number of sick nodes."""

    def __init__(self, features: int, edge_features: int, aggregation: str = "max") -> None:
        super().__init__()
        self.aggregation = aggregation
        self.node_encoder = nn.Linear(features, 8)
        self.edge_encoder = nn.Linear(edge_features, 4)
        self.edge_update = nn.Linear(4 + 8, 8)
        self.node_update = nn.Linear(8 + 8, 8)
        self.node_head = nn.Linear(8, 1)
        self.count_head = nn.Linear(8, 1)

    def forward(
        self, x: Tensor, edge_index: Tensor, edge_attr: Tensor, batch: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        sender, receiver = edge_index[0], edge_index[1]
        nodes = self.node_encoder(x).relu()
        edges = self.edge_encoder(edge_attr).relu()
        messages = self.edge_update(torch.cat([edges, nodes[sender]], dim=1)).relu()
        incoming = scatter(messages, receiver, dim=0, dim_size=nodes.size(0), reduce=self.aggregation)
        nodes = self.node_update(torch.cat([nodes, incoming], dim=1)).relu()
        return self.node_head(nodes), self.count_head(global_add_pool(nodes, batch))
