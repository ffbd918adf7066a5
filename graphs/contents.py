"""What a reader makes of a user's file, before a target is chosen."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from .graph_set import GraphSet
from .table import Table

Report = Callable[[float], None]
"""Called with the share done. An exception from it ends the work."""

NAME_COLUMN = re.compile(r"(.*[ _-])?(name|title|iupac)")


@dataclass(frozen=True)
class Contents:
    name: str
    level: Literal["node", "graph"]
    """Whether the examples are the nodes of one graph, or a list of graphs."""
    graphs: GraphSet
    """As the file has them. A graph from tables has no `x`, and its edges are in the file's order."""
    table: Table
    """A row for each example."""
    edge_table: Table | None = None
    """A row for each column of `edge_index`."""
    target: str | None = None
    """The column of labels, where the format says which it is."""
    directed: bool | None = None
    """None where the format does not say."""
    notes: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Each row that could not be used, with the reason."""

    @property
    def holds_molecules(self) -> bool:
        return self.level == "graph" and "smiles" in self.table.columns

    def loss(self) -> str | None:
        count = len(self.skipped)
        return f"{count:,} {'row was' if count == 1 else 'rows were'} left out:" if count else None

    def summary(self) -> str:
        data = self.graphs.data
        if isinstance(data, list):
            return f"{len(data):,} {'molecules' if self.holds_molecules else 'graphs'}"
        return f"{data.num_nodes:,} nodes and {data.num_edges:,} edges"
