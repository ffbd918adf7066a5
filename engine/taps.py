"""The places on a tape that belong to the user's graph: its inputs, and each round of messages."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from .arrays import EMPTY, Array, distinct, to_array
from .graph import Attribute, Graph, Span
from .origins import Endpoints, Origin
from .precision import widened

# As keys, these sort after every edge.
LOOP, NOWHERE = 1 << 62, np.iinfo(np.int64).max
ELSEWHERE = Endpoints(Span("another graph", 0, 0))
"""Marks the edges of a second graph, whose messages are not this graph's."""
_SPARSE_WIDTH, _SPARSE_DENSITY = 32, 0.15


@dataclass(eq=False)
class Source:
    """Real numbers that stand for an attribute: the attribute itself, or the embedding of its integers."""

    attribute: Attribute
    tensor: Tensor
    width: int
    """How many columns the attribute has."""
    owners: Array
    """The node, edge or graph of each row."""
    columns: Array | None = None
    """For an embedding, the attribute's columns that each row holds."""

    @classmethod
    def whole(cls, attribute: Attribute, tensor: Tensor) -> "Source":
        owners = np.arange(attribute.span.start, attribute.span.stop)
        return cls(attribute, widened(tensor), tensor.shape[1:].numel(), owners)

    @classmethod
    def embedded(cls, attribute: Attribute, width: int, entries: Tensor, tensor: Tensor) -> "Source":
        numbers = to_array(entries).reshape(len(entries), entries.shape[1:].numel())
        columns = numbers[0] % width if len(numbers) else np.zeros(numbers.shape[1], dtype=np.int64)
        return cls(attribute, tensor, width, numbers[:, 0] // width + attribute.span.start, columns)

    @cached_property
    def is_signed(self) -> bool:
        return bool((self.tensor < 0).any())

    @cached_property
    def nonzeros(self) -> tuple[Array, Array, Array, Array] | None:
        """Row starts, row lengths, columns and values of a wide input that is mostly zeros, such as words."""
        tensor = self.tensor
        if self.columns is not None or tensor.dim() != 2 or self.width < _SPARSE_WIDTH:
            return None
        if tensor.count_nonzero() > _SPARSE_DENSITY * tensor.numel():
            return None
        dense = to_array(tensor)
        rows, columns = dense.nonzero()
        counts = np.bincount(rows, minlength=len(dense))
        return counts.cumsum() - counts, counts, np.ascontiguousarray(columns), dense[rows, columns]


@dataclass(frozen=True)
class Routes:
    """For each message: its sender and receiver, and the user's edge. −1 stands for none."""

    senders: Array
    receivers: Array
    edges: Array
    sender_span: Span
    receiver_span: Span

    @cached_property
    def places(self) -> Array:
        """The edge; or the node, marked with `LOOP`, for a self-loop that a layer added; or `NOWHERE`."""
        loops = np.where((self.senders == self.receivers) & (self.senders >= 0), self.senders | LOOP, NOWHERE)
        return np.where(self.edges >= 0, self.edges, loops)


class Tap:
    """One batch of messages on its way to an aggregation."""

    def __init__(
        self, graph: Graph, name: str, endpoints: Tensor, origin: Origin | None, receiver_row: int = 1
    ) -> None:
        """`endpoints` is an `edge_index`, or just the receivers where a bare scatter was all there was."""
        self.name = name
        self.inferred = endpoints.dim() == 1
        self.is_hand_written = self.inferred
        """Whether it is a bare scatter, which may be no more than the sum inside a softmax."""
        self.aggregated_rows: int | None = None
        self._graph, self._endpoints, self._receiver_row = graph, endpoints, receiver_row
        self._origin = origin if origin and isinstance(origin.source, Endpoints) else None

    @property
    def follows_data(self) -> bool:
        """Whether its endpoints were taken from the data's `edge_index`."""
        return self._origin is not None

    @property
    def joins_nodes(self) -> bool:
        """False for message passing that is really pooling, as in AttentiveFP's read-out."""
        graph = self._graph
        return self._origin is not None or (not graph.typed and self.aggregated_rows == graph.num_nodes)

    @cached_property
    def routes(self) -> Routes:
        graph, endpoints = self._graph, to_array(self._endpoints).astype(np.int64, copy=False)
        receivers = endpoints if self.inferred else endpoints[self._receiver_row]
        entries, edge_key = np.full(len(receivers), -1), None
        if self._origin and isinstance(self._origin.source, Endpoints):
            numbered, edge_key = to_array(self._origin.entries()), self._origin.source.span.key
            if self.inferred:
                entries = numbered.reshape(len(receivers), -1)[:, 0] if len(receivers) else entries
            else:
                paired = numbered[0] // 2 == numbered[1] // 2
                entries = np.where(paired, numbered[self._receiver_row], -1)
        known = entries >= 0
        side = int(entries[known.argmax()] % 2) if known.any() else self._receiver_row
        receiver_span, sender_span = graph.ends(edge_key)[side], graph.ends(edge_key)[1 - side]
        edges = entries // 2
        receivers = _flat(receivers, receiver_span)
        if self.inferred:
            senders = receivers.copy()
            senders[known] = graph.edge_index[1 - entries[known] % 2, edges[known]]
        else:
            senders = _flat(endpoints[1 - self._receiver_row], sender_span)
        if len(loose := np.flatnonzero(~known & (senders >= 0) & (receivers >= 0))):
            edges[loose] = graph.find_edges(senders[loose], receivers[loose], taken=edges[known])
        return Routes(senders, receivers, edges, sender_span, receiver_span)


def add_built_edges(graph: Graph, taps: list[Tap]) -> None:
    """Messages between nodes that no edge of the data joins run along edges that the model has built."""
    keys = [EMPTY]
    for routes in (tap.routes for tap in taps):
        loose = (routes.edges < 0) & (np.minimum(routes.senders, routes.receivers) >= 0)
        loose &= routes.senders != routes.receivers
        keys.append(routes.senders[loose] * graph.num_nodes + routes.receivers[loose])
    if not len(built := distinct(*keys)):
        return
    built = np.setdiff1d(built, graph.edge_index[0] * graph.num_nodes + graph.edge_index[1])
    graph.add_built_edges(np.array(np.divmod(built, graph.num_nodes)))
    for tap in taps:
        vars(tap).pop("routes", None)


def _flat(nodes: Array, span: Span) -> Array:
    """Nodes that the model added, such as virtual ones, are nobody's."""
    return np.where(nodes < span.count, nodes + span.start, -1)
