"""Makes edited copies of a graph, for deletion and for what-if. Each tensor is cut as its role demands."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch

from ..errors import GlassgraphError
from .arrays import EMPTY, Array, to_array, to_tensor
from .graph import Graph, Span, matrix_entries
from .schema import PAIRS, Meaning


@dataclass(frozen=True)
class Edits:
    """Copies × an editor's nodes or edges: true for those that are wanted."""

    nodes: Array
    edges: Array

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, copies: slice | list[int]) -> "Edits":
        return Edits(self.nodes[copies], self.edges[copies])


@dataclass(frozen=True)
class Pinned:
    """What a prediction is about. It cannot go, so where it is not wanted its features are zeroed."""

    nodes: Array
    edge: int | None = None
    link: tuple[Any, int | None] | None = None
    """The edge type of a link between the two nodes, and its position among the listed links."""
    keeps_roots: bool = True
    """Whether the nodes that the graph as a whole names, such as its root, stay in the same way."""


@dataclass(frozen=True)
class Edited:
    data: Any
    nodes: Array
    edges: Array
    """Copies × the editor's nodes or edges: the new number within its type, or −1."""


def _within(ids: Array, span: Span) -> slice:
    return slice(*ids.searchsorted([span.start, span.stop]))


def _in_layout(dense: Tensor, like: Tensor) -> Tensor:
    return dense if like.layout is torch.strided else dense.to_sparse(layout=like.layout)


def _take(tensor: Tensor, rows: Array, axis: int = 0) -> Tensor:
    taken = tensor.to_dense().index_select(axis, to_tensor(np.ascontiguousarray(rows), tensor.device))
    return _in_layout(taken, tensor)


def _numbered(kept: Array, ids: Array, spans: dict[Any, Span]) -> Array:
    numbers = np.empty(kept.shape, dtype=np.int64)
    for own in (_within(ids, span) for span in spans.values()):
        numbers[:, own] = kept[:, own].cumsum().reshape(kept[:, own].shape) - 1
    return np.where(kept, numbers, -1)


def _positions(ids: Array, wanted: Array) -> Array:
    """Where each of `wanted` is among the sorted `ids`, or one past the end if it is not."""
    at = ids.searchsorted(wanted)
    return np.where(np.append(ids, -1)[at] == wanted, at, len(ids))


def _padded(table: Array, filler: Any) -> Array:
    return np.concatenate([table, np.full((len(table), 1), filler, dtype=table.dtype)], axis=1)


class GraphEditor:
    """Edits one region of a graph: sorted flat `nodes`, and sorted flat `edges` between them."""

    def __init__(
        self, graph: Graph, nodes: Array, edges: Array, member: int = 0, pinned: Pinned | None = None
    ) -> None:
        self.graph, self.nodes, self.edges, self.member = graph, nodes, edges, member
        self.pinned = pinned = pinned or Pinned(EMPTY, keeps_roots=False)
        self.ends = nodes.searchsorted(graph.edge_index[:, edges])
        self.focus = nodes.searchsorted(pinned.nodes)
        roots = [
            to_array(graph.tensor(attribute)[member]).ravel()
            for attribute in graph.attributes
            if pinned.keeps_roots and attribute.level == "graph" and attribute.role == "node_ids"
        ]
        self._roots = np.flatnonzero(np.isin(nodes, np.concatenate([EMPTY, *roots])))
        self.focus_edge = edges.searchsorted([] if pinned.edge is None else [pinned.edge])
        self.unedited = Edits(np.ones((1, len(nodes)), dtype=bool), np.ones((1, len(edges)), dtype=bool))

    @classmethod
    def whole(cls, graph: Graph, member: int = 0, pinned: Pinned | None = None) -> "GraphEditor":
        nodes, edges = (np.arange(*starts[member : member + 2]) for starts in graph.starts)
        return cls(graph, nodes, edges[edges < graph.num_stored_edges], member, pinned)

    def staying(self, edits: Edits) -> Edits:
        """What is left after some edits. No graph can be empty, so its first node stays if no other does."""
        nodes = edits.nodes.copy()
        nodes[:, self.focus] = nodes[:, self._roots] = True
        nodes[:, 0] |= ~nodes.any(1)
        edges = edits.edges & nodes[:, self.ends[0]] & nodes[:, self.ends[1]]
        edges[:, self.focus_edge] = True
        return Edits(nodes, edges)

    def assemble(self, edits: Edits) -> Edited:
        """The copies as one input to the model."""
        return _Assembly(self, edits).edited()

    @cached_property
    def matrices(self) -> dict[tuple[Any, str], tuple[Array, Array, Tensor]]:
        """Each adjacency matrix's entries in the region: their two nodes, their edge and their value."""
        graph, found = self.graph, {}
        for key in graph.edge_spans:
            for name, matrix in graph.tensors(key).items():
                if graph.meaning(key, name).role == "adjacency":
                    pairs, values = matrix_entries(matrix)
                    flat = to_array(pairs) + [[span.start] for span in reversed(graph.ends(key))]
                    ends = _positions(self.nodes, flat)
                    inside = np.flatnonzero((ends < len(self.nodes)).all(0))
                    edges = graph.find_edges(flat[1, inside], flat[0, inside])
                    # An entry that is no edge stays as long as its nodes do.
                    places = np.where(edges < 0, len(self.edges) + 1, _positions(self.edges, edges))
                    found[key, name] = ends[:, inside], places, _take(values, inside)
        return found


class _Assembly:
    """One call of `assemble`."""

    def __init__(self, editor: GraphEditor, wanted: Edits) -> None:
        self.editor, self.graph, self.wanted, self.copies = editor, editor.graph, wanted, len(wanted)
        self.left = left = editor.staying(wanted)
        # A model with a row of its own for each node needs every node in its place, if only blank and alone.
        kept = np.ones_like(left.nodes) if self.graph.schema.numbers_nodes else left.nodes
        self.kept = {"node": kept, "edge": left.edges}
        self.ids = {"node": editor.nodes, "edge": editor.edges}
        self.spans = {"node": self.graph.node_spans, "edge": self.graph.edge_spans}
        self.numbers = {
            level: _numbered(self.kept[level], self.ids[level], self.spans[level]) for level in self.ids
        }
        self._rows: dict[tuple[Any, str], tuple[Array, Array]] = {}

    def edited(self) -> Edited:
        graph = self.graph
        data = copy.copy(graph.data)
        for store in data.stores:
            for name, value in list(store.items()):
                store[name] = self._attribute(store._key, name, value)
            if store._key in graph.node_spans:
                self._count_nodes(store)
        if self.editor.pinned.link:
            store = graph.store(self.editor.pinned.link[0], data)
            # Twice, because a model may squeeze away an axis of length one.
            pairs = self.numbers["node"][:, self.editor.focus].repeat(2, axis=0).T
            store.edge_label_index = to_tensor(np.ascontiguousarray(pairs), store.edge_label_index.device)
        if isinstance(data, Batch) and graph.is_batch:
            data._num_graphs = self.copies
        return Edited(data, self.numbers["node"], self.numbers["edge"])

    def _count_nodes(self, store: Any) -> None:
        owners, _ = self.rows(store._key, "node")
        store.num_nodes = len(owners)
        if "ptr" in store and "batch" in store:
            starts = torch.arange(
                self.copies if self.graph.is_batch else len(store.ptr) - 1, device=store.ptr.device
            )
            store.ptr = torch.cat([torch.searchsorted(store.batch, starts), starts.new_tensor([len(owners)])])

    def rows(self, key: Any, rows: str) -> tuple[Array, Array]:
        """For each row that a tensor keeps: its copy, and its old position."""
        if (key, rows) not in self._rows:
            if rows in self.ids:
                ids, span = self.ids[rows], self.spans[rows][key]
                own = _within(ids, span)
                owners, positions = self.kept[rows][:, own].nonzero()
                self._rows[key, rows] = owners, ids[own][positions] - span.start
            else:
                self._rows[key, rows] = self._listed(key, rows)
        return self._rows[key, rows]

    def _listed(self, key: Any, name: str) -> tuple[Array, Array]:
        """A list of ids keeps the entries that name nothing that is gone."""
        link = self.editor.pinned.link
        if name == "link" and link and link[0] == key:
            return np.arange(self.copies).repeat(2), np.full(2 * self.copies, link[1] or 0)
        lists = {
            own: meaning
            for (kind, own), meaning in self.graph.schema.meanings.items()
            if kind == key and meaning.rows == name
        }
        if name == "link":
            lists = {"edge_label_index": Meaning("node_ids", name, 1)}
        stays: Any = True
        for own, meaning in lists.items():
            if meaning.role in ("node_ids", "edge_ids"):
                places = np.moveaxis(self._places(key, own, meaning), meaning.axis, 0)
                left = _padded(self.left.nodes if meaning.role == "node_ids" else self.left.edges, False)
                stays = stays & left[:, places].all(tuple(range(2, places.ndim + 1)))
        owners, positions = stays.nonzero()
        return owners, positions

    def _places(self, key: Any, name: str, meaning: Meaning) -> Array:
        """Where the nodes or edges that a tensor names lie among the editor's."""
        graph, level = self.graph, meaning.role.removesuffix("_ids")
        ids = to_array(graph.store(key)[name]).astype(np.int64)
        if isinstance(key, tuple) and level == "node":
            return _positions(self.ids[level], ids + [[span.start] for span in graph.ends(key)])
        if key not in self.spans[level]:
            raise GlassgraphError(
                f"`{name}` holds numbers of {level}s whose type is not known, so they cannot be kept."
            )
        return _positions(self.ids[level], ids + self.spans[level][key].start)

    def _attribute(self, key: Any, name: str, value: Any) -> Any:
        graph = self.graph
        if not isinstance(value, Tensor):
            return self._plain(key, name, value)
        if name == "edge_index":
            own = _within(self.editor.edges, graph.edge_spans[key])
            owners, positions = self.kept["edge"][:, own].nonzero()
            pairs = self.numbers["node"][owners, self.editor.ends[:, own][:, positions]]
            return to_tensor(np.ascontiguousarray(pairs), value.device).to(value.dtype)
        if name == "batch":
            owners, positions = self.rows(key, "node")
            return (
                to_tensor(np.ascontiguousarray(owners), value.device)
                if graph.is_batch
                else _take(value, positions)
            )
        if name == "ptr":
            return value
        if name == "edge_label_index":
            is_pinned = self.editor.pinned.link and self.editor.pinned.link[0] == key
            return value if is_pinned else self._renumbered(key, name, value, Meaning("node_ids", "link", 1))
        return self._by_role(key, name, value, graph.meaning(key, name))

    def _plain(self, key: Any, name: str, value: Any) -> Any:
        """Numbers and words stay as they are, but for lists with an entry for each graph or each node."""
        graph = self.graph
        if isinstance(value, list) and graph.is_batch and len(value) == graph.num_graphs:
            return [value[self.editor.member]] * self.copies
        if isinstance(value, list) and "node" in name and key in graph.node_spans:
            fits = len(value) == graph.node_spans[key].count
            return [value[node] for node in self.rows(key, "node")[1]] if fits else value
        return value

    def _by_role(self, key: Any, name: str, tensor: Tensor, meaning: Meaning) -> Tensor:
        if meaning.role == "adjacency":
            return self._matrix(key, name, tensor)
        if meaning.role in ("node_ids", "edge_ids"):
            return self._renumbered(key, name, tensor, meaning)
        if meaning.rows is None or (meaning.rows == "graph" and not self.graph.is_batch):
            return tensor.clone()
        if meaning.rows == "graph":
            own = tensor.reshape(self.graph.num_graphs, -1)[self.editor.member]
            return own.repeat(self.copies).reshape(-1, *tensor.shape[1:])
        if meaning.rows == PAIRS:
            rows = self.rows(key, "node")[1]
            return _take(_take(tensor, rows), rows, 1)
        tensor = _take(tensor, self.rows(key, meaning.rows)[1], meaning.axis)
        return self._blanked(key, tensor, meaning.rows) if meaning.is_feature else tensor

    def _blanked(self, key: Any, features: Tensor, level: str) -> Tensor:
        own = _within(self.ids[level], self.spans[level][key])
        wanted = self.wanted.nodes if level == "node" else self.wanted.edges
        blank = np.flatnonzero(~wanted[:, own][self.kept[level][:, own]])
        # No integer stands for nothing, so `deletion` zeroes what they are embedded as.
        if not len(blank) or not features.is_floating_point():
            return features
        blanked = features.to_dense().index_fill_(0, to_tensor(blank, features.device), 0)
        return _in_layout(blanked, features)

    def _renumbered(self, key: Any, name: str, tensor: Tensor, meaning: Meaning) -> Tensor:
        level, places = meaning.role.removesuffix("_ids"), self._places(key, name, meaning)
        if meaning.rows == "graph":
            owners = np.arange(self.copies)
            places = np.concatenate(
                [np.split(np.atleast_1d(places), self.graph.num_graphs)[self.editor.member]] * self.copies
            )
            owners = owners.repeat(len(places) // self.copies)
        else:
            owners, positions = self.rows(key, meaning.rows or name)
            places = places.take(positions, meaning.axis)
        shape = [-1 if axis == meaning.axis else 1 for axis in range(places.ndim)]
        numbers = _padded(self.numbers[level], -1)[owners.reshape(shape), places]
        if (numbers < 0).any():
            raise GlassgraphError(f"`{name}` would name {level}s that are gone.")
        numbers = numbers if tensor.dim() else numbers.reshape(())
        return torch.as_tensor(numbers, dtype=tensor.dtype, device=tensor.device)

    def _matrix(self, key: Any, name: str, matrix: Tensor) -> Tensor:
        """Entries go with their edge or their node. The others keep their values."""
        ends, edges, values = self.editor.matrices[key, name]
        left = self.left
        stays = _padded(_padded(left.edges, False), True)[:, edges] & left.nodes[:, ends].all(1)
        owners, positions = stays.nonzero()
        pairs = to_tensor(
            np.ascontiguousarray(self.numbers["node"][owners, ends[:, positions]]), matrix.device
        )
        size = [len(self.rows(span.key, "node")[0]) for span in reversed(self.graph.ends(key))]
        return with_entries(matrix, pairs, _take(values, positions), size)


def with_entries(like: Tensor, pairs: Tensor, values: Tensor, size: list[int]) -> Tensor:
    """A matrix in the layout of another."""
    if like.layout is torch.strided:
        return like.new_zeros(size).index_put_(tuple(pairs), values)
    entries = torch.sparse_coo_tensor(pairs, values, size, check_invariants=False).coalesce()
    return entries if like.layout is torch.sparse_coo else entries.to_sparse(layout=like.layout)


def with_values(graph: Graph, values: dict[tuple[int, int], float]) -> Any:
    """The data with other features, by node and by column among the features of its type."""
    data = copy.copy(graph.data)
    for (node, feature), value in values.items():
        span = next(span for span in graph.node_spans.values() if node < span.stop)
        attributes = [a for a in graph.attributes if a.level == "node" and a.span == span and a.is_feature]
        stops = np.cumsum([0, *(graph.tensor(attribute).shape[1:].numel() for attribute in attributes)])
        if not attributes:
            raise GlassgraphError("The model reads no features of these nodes, so there are none to change.")
        if feature >= stops[-1]:
            raise GlassgraphError(f"There is no feature {feature}. Give one from 0 to {stops[-1] - 1}.")
        block = int(stops.searchsorted(feature, side="right")) - 1
        old, column = graph.tensor(attributes[block], data), feature - int(stops[block])
        new = old.to_dense().clone(memory_format=torch.contiguous_format)
        rows = new.view(len(new), -1)
        most = graph.tensor(attributes[block]).to_dense().reshape(len(new), -1)[:, column].max()
        if not new.is_floating_point() and not (value.is_integer() and 0 <= value <= most):
            raise GlassgraphError(f"This feature is a whole number from 0 to {int(most)}.")
        rows[node - span.start, column] = value
        graph.store(span.key, data)[attributes[block].name] = _in_layout(new, old)
    return data


def with_edges(graph: Graph, pairs: list[tuple[int, int]]) -> Any:
    """The data with more edges. Each takes the first type that fits its ends, and its typical attributes."""
    if pairs and (ids := graph.schema.named("edge_ids")):
        raise GlassgraphError(f"No edge can be added, since what `{ids[0][1]}` holds for it is not known.")
    data, waiting = copy.copy(graph.data), list(pairs)
    for key in graph.edge_spans:
        store, sides = graph.store(key, data), graph.ends(key)
        new = [p for p in waiting if all(s.start <= n < s.stop for n, s in zip(p, sides, strict=True))]
        waiting = [pair for pair in waiting if pair not in new]
        if not new:
            continue
        local = torch.tensor(new, device="cpu").t() - torch.tensor(
            [[side.start] for side in sides], device="cpu"
        )
        for name, tensor in graph.tensors(key).items():
            meaning = graph.meaning(key, name)
            if meaning.role == "adjacency":
                old, values = matrix_entries(tensor)
                values = torch.cat([values, *[_typical(values[old[0] != old[1]], 1)] * len(new)])
                store[name] = with_entries(
                    tensor, torch.cat([old, local.flip(0).to(old)], 1), values, [*tensor.shape]
                )
            elif meaning.rows == "edge" and not meaning.axis:
                store[name] = torch.cat(
                    [tensor, *[_typical(tensor, meaning.role == "edge_weight")] * len(new)]
                )
        if "edge_index" in store:
            store.edge_index = torch.cat([store.edge_index, local.to(store.edge_index)], 1)
    if waiting:
        raise GlassgraphError(f"No type of edge leads from node {waiting[0][0]} to node {waiting[0][1]}.")
    return data


def _typical(rows: Tensor, default: float) -> Tensor:
    """The row nearest to the median, since the median of one-hot rows may be no valid row at all."""
    if not len(rows):
        return rows.new_full((1, *rows.shape[1:]), default)
    flat = rows.reshape(len(rows), -1).float()
    return rows[(flat - flat.median(0).values).abs().sum(1).argmin()].unsqueeze(0)
