"""Entity-GCN (De Cao et al. 2019), which answers a question by passing messages between mentions."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing, global_max_pool
from torch_geometric.utils import degree

# The logit of a candidate that has no mention.
_ABSENT = -50.0


class GatedRelationalConv(MessagePassing):  # type: ignore[misc]
    """Averages the messages of each edge type, and a gate mixes their sum into the state."""

    def __init__(self, width: int, types: int) -> None:
        super().__init__(aggr="sum")
        self.relations = nn.ModuleList(nn.Linear(width, width) for _ in range(types))
        self.own = nn.Linear(width, width)
        self.gate = nn.Linear(2 * width, width)

    def forward(self, states: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        groups = edge_type * len(states) + edge_index[1]
        share = 1 / degree(groups, len(self.relations) * len(states), states.dtype)[groups]
        offers = torch.cat([relation(states) for relation in self.relations])
        rows = edge_type * len(states) + edge_index[0]
        received = self.propagate(edge_index, size=(len(states),) * 2, offers=offers, rows=rows, share=share)
        update = self.own(states) + received
        gate = self.gate(torch.cat([states, update], dim=1)).sigmoid()
        mixed: Tensor = gate * update.tanh() + (1 - gate) * states
        return mixed

    def message(self, offers: Tensor, rows: Tensor, share: Tensor) -> Tensor:
        return share[:, None] * offers.index_select(0, rows)


class EntityGCN(nn.Module):
    """Gives each graph a logit for each candidate: that of its best mention.

    `x` holds a subject flag, then `context` hashed words of the mention, then those of the question.
    """

    def __init__(
        self,
        words: int,
        context: int,
        types: int,
        candidates: int,
        width: int = 48,
        embedding: int = 16,
        layers: int = 3,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        self.context, self.candidates, self.layers = context, candidates, layers
        self.words = nn.Embedding(words, embedding, padding_idx=0)
        with torch.no_grad():
            self.words.weight *= 0.1
        self.subject = nn.Embedding(2, embedding)
        self.dropout = nn.Dropout(dropout)
        self.encoder = nn.Sequential(
            nn.Linear((context + 2) * embedding, 2 * width), nn.Tanh(), nn.Linear(2 * width, width), nn.Tanh()
        )
        self.conv = GatedRelationalConv(width, types)
        self.scorer = nn.Sequential(nn.Linear(width + embedding, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(
        self, x: Tensor, edge_index: Tensor, edge_type: Tensor, candidate: Tensor, batch: Tensor | None = None
    ) -> Tensor:
        mention = self.dropout(self.words(x[:, 1 : 1 + self.context]).flatten(1))
        question = self.words(x[:, 1 + self.context :]).sum(dim=1)
        states = self.encoder(torch.cat([self.subject(x[:, 0]), mention, question], dim=1))
        for _ in range(self.layers):
            states = self.conv(states, edge_index, edge_type)
        scores = self.scorer(torch.cat([states, question], dim=1))
        is_own = candidate[:, None] == torch.arange(self.candidates, device=x.device)
        logits: Tensor = global_max_pool(torch.where(is_own, scores, _ABSENT), batch)
        return logits
