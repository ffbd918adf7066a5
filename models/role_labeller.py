"""A gated GCN over dependency trees that labels semantic roles, after Marcheggiani & Titov (2017)."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import to_dense_batch

from .relational import dense_block


class SyntacticConv(MessagePassing):  # type: ignore[misc]
    """Weights depend on an arc's direction, and biases on its label too. Odd types run towards the head."""

    def __init__(self, width: int, types: int) -> None:
        super().__init__(aggr="sum")
        # The last column of each is the logit of the scalar gate.
        self.down, self.up = (nn.Linear(width, width + 1, bias=False) for _ in range(2))
        self.own = nn.Linear(width, width + 1)
        self.bias = nn.Embedding(types, width + 1)
        nn.init.normal_(self.bias.weight, std=0.3)

    def forward(self, states: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        received = self.propagate(edge_index, down=self.down(states), up=self.up(states), edge_type=edge_type)
        return torch.relu(received + _gated(self.own(states)))

    def message(self, down_j: Tensor, up_j: Tensor, edge_type: Tensor) -> Tensor:
        return _gated(torch.where(edge_type[:, None] % 2 == 1, up_j, down_j) + self.bias(edge_type))


def _gated(rows: Tensor) -> Tensor:
    return rows[:, :-1] * rows[:, -1:].sigmoid()


class RoleLabeller(nn.Module):
    """Gives each word a row of role logits. `x` holds word, lemma, part of speech and a predicate flag."""

    def __init__(
        self,
        words: int,
        lemmas: int,
        tags: int,
        types: int,
        roles: int,
        width: int = 96,
        lstm: bool = False,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        sizes = [(words, 16), (lemmas, 32), (tags, 16), (2, 16)]
        self.embeddings = nn.ModuleList(nn.Embedding(count, size) for count, size in sizes)
        for table in list(self.embeddings.parameters())[:2]:
            # Most words are rare, and should start with little to say.
            nn.init.normal_(table, std=0.1)
        inputs = sum(size for _, size in sizes)
        self.lstm = nn.LSTM(inputs, width // 2, batch_first=True, bidirectional=True) if lstm else None
        self.encoder = nn.Identity() if lstm else dense_block(inputs, width)
        self.convs = nn.ModuleList(SyntacticConv(width, types) for _ in range(1 if lstm else 2))
        self.dropout = nn.Dropout(dropout)
        self.as_argument = nn.Linear(width, width)
        self.as_predicate = nn.Linear(width + inputs, width, bias=False)
        self.classifier = nn.Linear(width, roles)

    def forward(
        self, x: Tensor, edge_index: Tensor, edge_type: Tensor, predicate: Tensor, batch: Tensor | None = None
    ) -> Tensor:
        batch = x.new_zeros(len(x)) if batch is None else batch
        inputs = torch.cat([embed(x[:, column]) for column, embed in enumerate(self.embeddings)], dim=1)
        inputs = self.dropout(inputs)
        states = self._in_context(inputs, batch)
        for conv in self.convs:
            states = conv(states, edge_index, edge_type)
        frames = self.as_predicate(torch.cat([states[predicate], inputs[predicate]], dim=1))
        logits: Tensor = self.classifier((self.as_argument(states) + frames[batch]).relu())
        return logits

    def _in_context(self, inputs: Tensor, batch: Tensor) -> Tensor:
        if self.lstm is None:
            states: Tensor = self.encoder(inputs)
            return states
        padded, is_word = to_dense_batch(inputs, batch)
        packed = pack_padded_sequence(padded, is_word.sum(1).cpu(), batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0][is_word]
