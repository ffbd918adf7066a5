"""One numbering for the nodes and edges of a `Data`, a `HeteroData` or a batch."""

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

Level = Literal["node", "edge", "graph"]

_STRUCTURE = {"edge_index", "adj_t", "edge_label_index", "edge_label", "batch", "ptr"}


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

    @property
    def is_feature(self) -> bool:
        """Whether it is scored. An integer feature is scored where it turns into real numbers."""
        return self.name in ("x", "z", "edge_attr")


class Graph:
    """Types follow one another in the order of `to_homogeneous`."""

    def __init__(self, data: Any) -> None:
        self.data = data
        self.typed = isinstance(data, HeteroData)
        node_keys, edge_keys = data.metadata() if self.typed else ([None], [None])
        self.node_spans = _spans({key: self.store(key).num_nodes or 0 for key in node_keys})
        endpoints = {key: self._endpoints(key) for key in edge_keys}
        self.edge_spans = _spans({key: pairs.shape[1] for key, pairs in endpoints.items()})
        self.edge_index: Array = np.concatenate([EMPTY.reshape(2, 0), *endpoints.values()], axis=1)
        self.num_nodes = sum(span.count for span in self.node_spans.values())
        self.num_edges: int = self.edge_index.shape[1]
        self.num_graphs: int = getattr(data, "num_graphs", 1)

    def store(self, key: Any, data: Any = None) -> Any:
        data = self.data if data is None else data
        return data if key is None else data[key]

    def ends(self, edge_key: Any) -> tuple[Span, Span]:
        """The node types at an edge type's source and destination."""
        source, destination = (None, None) if edge_key is None else (edge_key[0], edge_key[-1])
        return self.node_spans[source], self.node_spans[destination]

    def _endpoints(self, key: Any) -> Array:
        store = self.store(key)
        if "edge_index" in store:
            pairs = store.edge_index
        elif "adj_t" in store:
            pairs = to_edge_index(store.adj_t)[0].flip(0)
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
        for key in dict.fromkeys([*self.node_spans, *self.edge_spans]):
            spans: dict[Level, Span | None] = {
                "node": self.node_spans.get(key),
                "edge": self.edge_spans.get(key),
                "graph": Span(key, 0, self.num_graphs),
            }
            for name, tensor in sorted(self.store(key).to_dict().items(), key=lambda item: item[0] != "x"):
                if name in _STRUCTURE or not isinstance(tensor, Tensor) or tensor.dim() == 0:
                    continue
                for level in _likely_levels(name):
                    if (span := spans[level]) and span.count == len(tensor):
                        found.append(Attribute(name, level, span))
                        break
        return found

    def tensor(self, attribute: Attribute, data: Any = None) -> Tensor:
        tensor: Tensor = self.store(attribute.span.key, data)[attribute.name]
        return tensor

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


def _likely_levels(name: str) -> tuple[Level, ...]:
    """Sizes can coincide, as in a ring with as many edges as nodes, so the name decides first."""
    if "edge" in name or "bond" in name:
        return ("edge",)
    return ("graph", "node") if name == "u" or "graph" in name else ("node", "edge", "graph")


def _spans(counts: dict[Any, int]) -> dict[Any, Span]:
    starts = np.cumsum([0, *counts.values()])
    return {key: Span(key, int(starts[i]), count) for i, (key, count) in enumerate(counts.items())}


def _is_text(value: object) -> bool:
    return _is_text(value[0]) if isinstance(value, list | tuple) and value else isinstance(value, str)


def private_copy(data: Any, device: torch.device) -> Any:
    """A copy on the device that shares no tensor with `data`, with plain, dense features."""
    # PyG would visit each word of a list of names, which takes longer than running the model.
    keys = {name for store in data.stores for name, value in store.items() if not _is_text(value)}
    copy = data.clone(*keys).detach(*keys).to(device, *keys)
    for store in copy.stores:
        for name, tensor in store.items():
            if name != "adj_t" and isinstance(tensor, Tensor):
                plain = tensor.as_tensor() if hasattr(tensor, "as_tensor") else tensor
                store[name] = plain.to_dense()
    return copy


def batch_of(graphs: list[Any]) -> Any:
    # PyG counts offsets on the default device, which need not be one that can hold numbers.
    with torch.device("cpu"):
        return Batch.from_data_list(graphs)
