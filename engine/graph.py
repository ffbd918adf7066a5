"""One numbering for the nodes and edges of a `Data`, a `HeteroData` or a batch."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, HeteroData
from torch_geometric.utils import to_edge_index

from ..errors import GlassgraphError
from .arrays import EMPTY, Array, to_array
from .rows import Index
from .schema import PAIRS, STRUCTURE, Meaning, Role, Schema, counts_of

Level = Literal["node", "edge", "graph"]


@dataclass(frozen=True)
class Span:
    """The stretch of the flat numbering that one node or edge type holds. `key` is None without types."""

    key: Any
    start: int
    count: int

    @property
    def stop(self) -> int:
        return self.start + self.count


@dataclass(frozen=True)
class Attribute:
    """A tensor with one row for each node of a type, each edge of a type, or each graph."""

    name: str
    level: Level
    span: Span
    role: Role | None = None
    """None if the model does not read it."""

    @property
    def is_feature(self) -> bool:
        """Whether it is scored. An integer feature is scored where it turns into real numbers."""
        return self.role == f"{self.level}_feature"


class Graph:
    """Types follow one another in the order of `to_homogeneous`. The edges that a model builds come last."""

    def __init__(self, data: Any, schema: Schema | None = None, members: int | None = None) -> None:
        """`members` is the number of graphs, if the data is a batch from a data set."""
        self.data, self.schema = data, schema or Schema()
        self.typed, self.is_batch, self.num_graphs = isinstance(data, HeteroData), bool(members), members or 1
        node_keys, edge_keys = data.metadata() if self.typed else ([None], [None])
        self.node_spans = _spans({key: self.store(key).num_nodes or 0 for key in node_keys})
        endpoints = {key: self._endpoints(key) for key in edge_keys}
        self.edge_spans = _spans({key: pairs.shape[1] for key, pairs in endpoints.items()})
        self.edge_index: Array = np.concatenate([EMPTY.reshape(2, 0), *endpoints.values()], axis=1)
        self.num_nodes = sum(span.count for span in self.node_spans.values())
        self.num_edges: int = self.edge_index.shape[1]
        self.num_stored_edges = self.num_edges
        """Those of the data, without the ones that the model builds."""

    def add_built_edges(self, pairs: Array) -> None:
        """For a graph that has just been recorded, before anything is derived from its edges."""
        self.edge_index = np.concatenate([self.edge_index, pairs], axis=1)
        self.num_edges = self.edge_index.shape[1]

    def on(self, data: Any) -> "Graph":
        """The same numbering for another copy of the data."""
        other = copy.copy(self)
        other.data, other.is_batch = data, False
        return other

    def store(self, key: Any, data: Any = None) -> Any:
        data = self.data if data is None else data
        return data if key is None else data[key]

    def ends(self, edge_key: Any) -> tuple[Span, Span]:
        """The node types at an edge type's source and destination."""
        source, destination = (None, None) if edge_key is None else (edge_key[0], edge_key[-1])
        return self.node_spans[source], self.node_spans[destination]

    def _endpoints(self, key: Any) -> Array:
        store = self.store(key)
        matrices = [name for own, name in self.schema.named("adjacency") if own == key]
        if "edge_index" in store:
            pairs = store.edge_index
        elif "adj_t" in store or matrices:
            # The product `adj @ x` sends along an entry from its column to its row.
            pairs = matrix_entries(store["adj_t" if "adj_t" in store else matrices[0]])[0].flip(0)
        else:
            return EMPTY.reshape(2, 0)
        if pairs.dim() != 2 or len(pairs) != 2 or pairs.is_floating_point():
            raise GlassgraphError(
                f"edge_index must be integers of shape [2, edges], not {pairs.dtype} of {list(pairs.shape)}."
            )
        local = to_array(pairs).astype(np.int64, copy=False)
        for row, span in zip(local, self.ends(key), strict=True):
            if len(row) and not 0 <= row.min() <= row.max() < span.count:
                raise GlassgraphError(
                    f"edge_index names nodes {row.min()} to {row.max()}, but there are {span.count}. "
                    "Number the nodes from 0."
                )
        flat: Array = local + np.array([[span.start] for span in self.ends(key)])
        return flat

    @cached_property
    def attributes(self) -> list[Attribute]:
        """Every tensor of the data that has a level, `x` first."""
        found = []
        for key in dict.fromkeys([*self.node_spans, *self.edge_spans, None]):
            spans = {"node": self.node_spans.get(key), "edge": self.edge_spans.get(key)}
            for name in sorted(self.tensors(key), key=lambda name: name != "x"):
                meaning = self.meaning(key, name)
                role = meaning.role if (key, name) in self.schema.meanings else None
                if meaning.rows == "graph":
                    found.append(Attribute(name, "graph", Span(key, 0, self.num_graphs), role))
                elif meaning.rows in ("node", "edge") and (span := spans[meaning.rows]) and not meaning.axis:
                    found.append(Attribute(name, meaning.rows, span, role))  # type: ignore[arg-type]
        return found

    def tensors(self, key: Any, data: Any = None) -> dict[str, Tensor]:
        """Those of one type, but for the ones whose meaning PyG fixes."""
        data = self.data if data is None else data
        store = next(store for store in data.stores if store._key == key)
        return {name: t for name, t in store.items() if isinstance(t, Tensor) and name not in STRUCTURE}

    def meaning(self, key: Any, name: str) -> Meaning:
        """A tensor that the model does not read changes no output, so its length may speak for it."""
        if (key, name) in self.schema.meanings:
            return self.schema.meanings[key, name]
        store = next(store for store in self.data.stores if store._key == key)
        shape, counts = store[name].shape, counts_of(store) | {"graph": self.num_graphs}
        if name == "adj_t":
            return Meaning("adjacency", PAIRS)
        return Meaning(
            "constant", next((r for r in _likely_rows(name) if shape[:1] == (counts.get(r),)), None)
        )

    def tensor(self, attribute: Attribute, data: Any = None) -> Tensor:
        """With a row for each node, edge or graph. A batch lays a graph's flat vector end to end."""
        tensor: Tensor = self.store(attribute.span.key, data)[attribute.name]
        count = attribute.span.count
        if attribute.level != "graph" or tensor.shape[:1] == (count,):
            return tensor
        return tensor.reshape(count, -1)

    def find_edges(self, senders: Array, receivers: Array, taken: Array = EMPTY) -> Array:
        """Edges by their endpoints and order of occurrence, and else against their direction. −1 for none."""
        source, destination = self.edge_index
        free = source == destination if (senders == receivers).all() else np.ones(self.num_edges, dtype=bool)
        free[taken] = False
        edges = np.full(len(senders), -1)
        for tails, heads in ((source, destination), (destination, source)):
            candidates, open_rows = np.flatnonzero(free), np.flatnonzero(edges < 0)
            if not len(candidates) or not len(open_rows):
                break
            have = tails[candidates] * self.num_nodes + heads[candidates]
            want = senders[open_rows] * self.num_nodes + receivers[open_rows]
            have_order, want_order = have.argsort(kind="stable"), want.argsort(kind="stable")
            have, want = have[have_order], want[want_order]
            position = have.searchsorted(want) + np.arange(len(want)) - want.searchsorted(want)
            found = position < have.searchsorted(want, side="right")
            edges[open_rows[want_order[found]]] = candidates[have_order[position[found]]]
            free = source != destination
        return edges

    @cached_property
    def by_endpoint(self) -> tuple[Index, Index]:
        """Finds the edges that leave given nodes, and those that enter them."""
        return Index(self.edge_index[0], self.num_nodes), Index(self.edge_index[1], self.num_nodes)

    @cached_property
    def degrees(self) -> Array:
        """As a GCN counts them: the edges that enter a node, and one self-loop."""
        source, destination = self.edge_index
        return np.bincount(destination[source != destination], minlength=self.num_nodes) + 1

    @cached_property
    def sizes(self) -> list[tuple[int, int]]:
        """The nodes and edges of each graph of a batch."""
        return list(zip(*(np.diff(starts).tolist() for starts in self.starts), strict=True))

    @cached_property
    def starts(self) -> tuple[Array, Array]:
        """Where each graph of a batch begins among the nodes and among the edges; the last is the end."""
        if self.num_graphs == 1:
            return np.array([0, self.num_nodes]), np.array([0, self.num_edges])
        nodes = to_array(self.data.ptr)
        owners = nodes.searchsorted(self.edge_index[0], side="right") - 1
        return nodes, owners.searchsorted(np.arange(len(nodes)))


def _likely_rows(name: str) -> tuple[str, ...]:
    """Sizes can coincide, as in a ring with as many edges as nodes, so the name decides first."""
    if "edge" in name or "bond" in name:
        return ("link", "edge") if "label" in name else ("edge", "link")
    return ("graph", "node") if name == "u" or "graph" in name else ("node", "edge", "link", "graph")


def matrix_entries(matrix: Any) -> tuple[Tensor, Tensor]:
    """The rows and columns of an adjacency matrix's entries, row by row, and their values."""
    if not isinstance(matrix, Tensor):
        pairs, values = to_edge_index(matrix)
        return pairs, values
    if matrix.layout is torch.strided:
        pairs = matrix.nonzero().t()
        return pairs, matrix[pairs[0], pairs[1]]
    entries = matrix.to_sparse_coo().coalesce()
    return entries.indices(), entries.values()


def _spans(counts: dict[Any, int]) -> dict[Any, Span]:
    starts = np.cumsum([0, *counts.values()])
    return {key: Span(key, int(starts[i]), count) for i, (key, count) in enumerate(counts.items())}


def _is_text(value: object) -> bool:
    return _is_text(value[0]) if isinstance(value, list | tuple) and value else isinstance(value, str)


def private_copy(data: Any, device: torch.device | None) -> Any:
    """A copy on the device that shares no tensor with `data`, with plain, dense features."""
    # PyG would visit each word of a list of names, which takes longer than running the model.
    keys = {name for store in data.stores for name, value in store.items() if not _is_text(value)}
    own = data.clone(*keys).detach(*keys)
    own = own.to(device, *keys) if device else own
    for store in own.stores:
        for name, tensor in store.items():
            if isinstance(tensor, Tensor):
                is_matrix = name == "adj_t" or (name != "x" and tensor.shape == tensor.shape[:1] * 2)
                plain = tensor.as_tensor() if hasattr(tensor, "as_tensor") else tensor
                store[name] = plain if is_matrix else plain.to_dense()
    return own


def collate(graphs: list[Any], device: torch.device) -> Any:
    """A private batch on the device."""
    try:
        # PyG counts offsets on the default device, which need not be one that can hold numbers.
        with torch.device("cpu"):
            batch = Batch.from_data_list(graphs)
        return private_copy(batch, device)
    except (KeyError, RuntimeError, AttributeError, TypeError) as error:
        raise GlassgraphError(
            f"These graphs cannot be batched ({error}). Each must be a Data with the same attributes."
        ) from error
