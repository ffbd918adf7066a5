"""What differs between predictions for nodes, edges, links and graphs, and the parts of their indices."""

from dataclasses import dataclass
from typing import Any

from torch_geometric.data import Data, HeteroData

from ..case import Case
from ..task import Level

Index = int | str | tuple[Any, ...]


@dataclass(frozen=True)
class Traits:
    counts: str | None
    """What the numbers of an index count within their graph: "nodes" or "edges"."""
    ends: int
    """How many nodes a prediction is about."""
    most_rows: int
    """Find samples a case that has more."""
    size: str
    """The title of Find's column of degrees."""
    own: str
    """What to call the scores of the nodes that a prediction is about."""


LEVELS: dict[Level, Traits] = {
    "node": Traits("nodes", 1, 20_000, "Degree", "Its own features"),
    "edge": Traits("edges", 2, 20_000, "Degree", "Its two ends"),
    "link": Traits("nodes", 2, 5_000, "Degree", "Its two ends"),
    "graph": Traits(None, 0, 10_000, "Nodes", ""),
}


def traits_of(case: Case) -> Traits:
    return LEVELS[case.task.level]


def is_one_graph(case: Case) -> bool:
    """Whether all the indices lie inside one graph, and so do not begin with a graph's number."""
    return case.task.is_about_nodes and isinstance(case.data, Data | HeteroData)


@dataclass(frozen=True)
class Parts:
    """An index is these in turn, less those that it lacks."""

    graph: int | str | None
    """A position in a list of graphs, or a SMILES."""
    type: str | tuple[str, ...] | None
    """Of a heterogeneous graph's node or edge."""
    numbers: tuple[int, ...]
    """A node, an edge's column, or a link's two ends and then, if it is listed several times, which one."""

    @classmethod
    def of(cls, case: Case, index: Index) -> "Parts":
        items: list[Any] = list(index) if isinstance(index, tuple) else [index]
        graph = None if is_one_graph(case) else items.pop(0)
        kind = items.pop(0) if items and isinstance(items[0], str | tuple) else None
        return cls(graph, kind, tuple(items))

    def at(self, *numbers: int) -> Index:
        """The index of other numbers in the same graph and of the same type."""
        items: list[Any] = [part for part in (self.graph, self.type, *numbers) if part is not None]
        return items[0] if len(items) == 1 else tuple(items)
