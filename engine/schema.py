"""What each tensor of the data is: its role in the model, and what its rows run over."""

from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch_geometric.data import Data
from torch_geometric.data.storage import GlobalStorage, NodeStorage

Role = Literal[
    "node_feature",
    "edge_feature",
    "graph_feature",
    "coordinates",
    "adjacency",
    "edge_weight",
    "node_ids",
    "edge_ids",
    "constant",
]
Key = tuple[Any, str]
"""A node or edge type, or None, and the name of an attribute."""

STRUCTURE = frozenset({"edge_index", "edge_label_index", "batch", "ptr"})
"""The attributes whose meaning PyG fixes."""
PAIRS = "pair"
_SPARSE = (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc)


@dataclass(frozen=True)
class Meaning:
    role: Role
    rows: str | None
    """"node", "edge", "link" or "graph"; `PAIRS` of nodes; the name of a list of ids; or None for no part of
    this graph."""
    axis: int = 0
    """The axis that those rows lie along."""

    @property
    def is_feature(self) -> bool:
        return self.role.endswith("feature")


@dataclass(frozen=True)
class Schema:
    meanings: dict[Key, Meaning] = field(default_factory=dict)
    """Of the tensors that the model reads."""
    reads_edges: bool = True
    """Whether it reads `edge_index` or an adjacency matrix of the data."""
    holds_graph: bool = False
    """Whether the model has edges of its own, which no edit of the data reaches."""
    mixed_ids: str | None = None
    """A tensor that numbers both nodes and other things, as a hypergraph's does."""
    numbers_nodes: bool = False
    """Whether the model has a row of its own for each node, so that nodes cannot be renumbered."""
    reads_words: bool = False
    """Whether it reads attributes that are no tensors, which a batch would turn into lists."""

    def named(self, *roles: Role) -> list[Key]:
        return [key for key, meaning in self.meanings.items() if meaning.role in roles]

    def on(self, rows: str | None) -> list[Key]:
        return [key for key, meaning in self.meanings.items() if meaning.rows == rows]


def counts_of(store: Any) -> dict[str, int]:
    """How many nodes, edges and links a graph has, or one type of it."""
    counts = {}
    if isinstance(store, Data | GlobalStorage | NodeStorage):
        counts["node"] = store.num_nodes or 0
    for level, name in (("edge", "edge_index"), ("link", "edge_label_index")):
        if name in store:
            counts[level] = store[name].size(-1)
    if "edge" not in counts and "adj_t" in store and getattr(store.adj_t, "layout", None) in _SPARSE:
        counts["edge"] = store.adj_t._nnz()
    return counts


def size_of(graph: Any) -> tuple[int, int]:
    """Its nodes and edges, of all types."""
    return graph.num_nodes or 0, sum(counts_of(store).get("edge", 0) for store in graph.edge_stores)
