"""What the nodes, edges and features of one subject's graph are called.

Nodes and edges are numbered as in `HeteroData.to_homogeneous()`: type after type.
"""

from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate
from typing import Any, TypedDict

import numpy as np
from torch_geometric.data import HeteroData

from ..case import Case
from ..engine.graph import Graph, Level
from ..graphs.atom_matching import Match, match_atoms
from .focus import flat_edges, flat_nodes, structure_of
from .indices import format_index
from .levels import Index, Parts, is_one_graph, traits_of
from .molecules import Depiction, depict
from .per_case import per_case
from .predictions import answer_names, truth_of

MOST_NOTED_FEATURES = 6
LONGEST_LABEL = 16
FLAG_SAMPLE = 10_000


class Flag(TypedDict):
    name: str
    feature: int
    off: int


class Directory:
    def __init__(self, case: Case, index: Index) -> None:
        self.case, self.index = case, index
        self.graph = graph = case.graph(index)
        typed = isinstance(graph, HeteroData)
        self.node_types: list[str] = graph.node_types if typed else []
        self._edge_types: list[tuple[str, str, str]] = graph.edge_types if typed else []
        self._node_stores, self._edge_stores = graph.node_stores, graph.edge_stores
        self._first_nodes = [0, *accumulate(graph[kind].num_nodes for kind in self.node_types)][
            : len(self._node_stores)
        ]
        self._parts = Parts.of(case, index)
        self._columns: dict[tuple[Level, Any], list[str]] = {}

    @cached_property
    def structure(self) -> Graph:
        """Its edges include those of an adjacency matrix, and those that the model builds."""
        return structure_of(self.case, self.index)

    @cached_property
    def directed(self) -> bool:
        if is_one_graph(self.case):
            return _case_is_directed(self.case)
        return self.depiction is None and _is_directed(self.structure)

    @cached_property
    def atoms(self) -> Match | None:
        return match_atoms(self.case, self.index)

    @cached_property
    def depiction(self) -> Depiction | None:
        """None unless each node is certainly one atom of a molecule. Its atoms are numbered as the nodes."""
        return depict(self.atoms.molecule.ToBinary()) if self.atoms and self.atoms.molecule else None

    @property
    def why_no_molecule(self) -> str:
        """For a graph that has a SMILES and is not drawn as that molecule."""
        return (
            f"Drawn as a plain graph, because {self.atoms.reason}" if self.atoms and self.atoms.reason else ""
        )

    @cached_property
    def focus(self) -> tuple[int, ...]:
        """The explained node, or the two ends of the edge or link."""
        if not self.case.task.is_about_nodes:
            return ()
        return tuple(flat_nodes(self.case, self.structure, [self.index])[0].tolist())

    @cached_property
    def explained_edge(self) -> int | None:
        if traits_of(self.case).counts != "edges":
            return None
        return int(flat_edges(self.case, self.structure, [self.index])[0])

    @cached_property
    def flags(self) -> list[Flag]:
        """The features that are either on or off, such as "sick", where a node has only a few."""
        names, x = self.case.feature_names, None if self.node_types else self.graph.get("x")
        if (
            x is None
            or names is None
            or x.dim() != 2
            or x.size(1) != len(names)
            or len(names) > MOST_NOTED_FEATURES
        ):
            return []
        sample = x.to_dense()[:FLAG_SAMPLE]
        off = -1 if (sample == -1).any() else 0
        two_valued = ((sample == 1) | (sample == off)).all(0).tolist()
        return [Flag(name=str(name), feature=at, off=off) for at, name in enumerate(names) if two_valued[at]]

    def among(self, nodes: Iterable[int]) -> list[int]:
        """Those that the graph has."""
        count = self.graph.num_nodes
        return [node for node in nodes if node < count]

    def features(self, node: int) -> list[float]:
        kind, number = self.locate(node)
        graph, key = self.structure, self.node_types[kind] if self.node_types else None
        own = [a for a in graph.attributes if a.level == "node" and a.span.key == key and a.is_feature]
        return [value for a in own for value in graph.tensor(a)[number].to_dense().reshape(-1).tolist()]

    def label_of(self, node: int, target: int) -> str | None:
        """The true class of a node that the model classifies, or whether it has the label `target`."""
        case, (kind, number) = self.case, self.locate(node)
        if len(self.focus) != 1 or not case.task.has_probabilities or kind != self.locate(self.focus[0])[0]:
            return None
        truth = truth_of(case, self._parts.at(number))[0 if case.task.picks_class else target]
        return None if np.isnan(truth) else answer_names(case, target)[int(truth)]

    def locate(self, node: int) -> tuple[int, int]:
        """The position of the node's type, and its number within that type."""
        kind = bisect_right(self._first_nodes, node) - 1
        return kind, node - self._first_nodes[kind]

    def locate_edge(self, column: int) -> tuple[tuple[str, str, str] | None, int]:
        """The edge's type, if there are types, and its column within that type."""
        if not self._edge_types:
            return None, column
        span = next(span for span in self.structure.edge_spans.values() if column < span.stop)
        return span.key, column - span.start

    def flat(self, node_type: str | None, number: int) -> int:
        """The reverse of `locate`."""
        return number + (self._first_nodes[self.node_types.index(node_type)] if node_type else 0)

    def name(self, node: int) -> str | None:
        kind, number = self.locate(node)
        names = self._of_type(self.case.node_names, kind)
        if names is None and isinstance(own := self._node_stores[kind].get("node_names"), list):
            names = own
        return None if names is None else str(names[number])

    def short_title(self, node: int) -> str:
        kind, number = self.locate(node)
        if self.depiction:
            return f"{self.depiction.symbols[node]}{node}"
        return self.name(node) or f"{self.node_types[kind] if self.node_types else 'node'} {number}"

    def title(self, node: int) -> str:
        name = self.name(node)
        return f"{name} ({self.locate(node)[1]})" if name else self.short_title(node)

    def label(self, node: int) -> str:
        name = self.name(node) or str(self.locate(node)[1])
        return name if len(name) <= LONGEST_LABEL else name[: LONGEST_LABEL - 1] + "…"

    def columns(self, level: Level, key: Any) -> list[str]:
        """The names of the scored features of one node or edge type, or of the whole graph."""
        if (level, key) not in self._columns:
            self._columns[level, key] = self.case.feature_columns(level, key)
        return self._columns[level, key]

    def feature_name(self, node: int, feature: int) -> str:
        key = self.node_types[self.locate(node)[0]] if self.node_types else None
        return _named(self.columns("node", key), feature)

    def column_name(self, column: int) -> str:
        """The name of a column of `x`, where those of all node types stand side by side."""
        for first, store in zip(self._first_nodes, self._node_stores, strict=True):
            width = store["x"][0].numel() if "x" in store else 0
            if column < width:
                name = _named(self._of_type(self.case.feature_names, self.locate(first)[0]), column)
                return f"{self.node_types[self.locate(first)[0]]}: {name}" if self.node_types else name
            column -= width
        raise IndexError(column)

    def node_note(self, node: int, target: int) -> str:
        kind, number = self.locate(node)
        names = self._of_type(self.case.feature_names, kind)
        label = self.label_of(node, target)
        truth = "" if label is None else f"labelled {label}"
        return " · ".join(filter(None, [truth, _values(self._node_stores[kind].get("x"), number, names)]))

    def edge_number(self, column: int) -> str:
        """What tells parallel edges apart, where each has a prediction of its own."""
        return "" if self.explained_edge is None or column < 0 else f" (edge {self.locate_edge(column)[1]})"

    def edge_note(self, column: int) -> str:
        if column < 0:
            return "added"
        if kind := self.locate_edge(column)[0]:
            return kind[1]
        store, names = self._edge_stores[0], self.case.edge_type_names
        if "edge_index" not in store or column >= store["edge_index"].size(1):
            return ""  # It comes from a matrix or from the model, and so has no attributes.
        if names is not None and "edge_type" in store:
            return str(names[int(store["edge_type"][column])])
        return "" if self.depiction else _values(store.get("edge_attr"), column, self.case.edge_feature_names)

    def opens(self, node: int) -> str | None:
        """The index that a click on the node explains, or None where the model predicts nothing for it."""
        kind, number = self.locate(node)
        if traits_of(self.case).counts != "nodes" or kind != self.locate(self.focus[-1])[0]:
            return None
        if self.structure.schema.on("link"):
            return None  # Only the listed links have the attributes that the model needs.
        # A link's source stays, and the click chooses another destination.
        stays = self._parts.numbers[: len(self.focus) - 1]
        return None if stays and node == self.focus[0] else format_index(self._parts.at(*stays, number))

    def edge_opens(self, column: int) -> str | None:
        """The index that a click on the edge explains."""
        if self.explained_edge is None or column < 0:
            return None
        kind, number = self.locate_edge(column)
        return (
            format_index(self._parts.at(number)) if kind == self.locate_edge(self.explained_edge)[0] else None
        )

    def _of_type(self, names: Any, kind: int) -> Any:
        return names.get(self.node_types[kind]) if isinstance(names, dict) else names


@per_case
def _case_is_directed(case: Case) -> bool:
    """Finding out sorts every edge, which a click on a large graph cannot wait for."""
    return _is_directed(structure_of(case, case.default_index))


def _is_directed(graph: Graph) -> bool:
    """By the edges alone, whatever their features."""
    forward, backward = (
        np.sort(keys @ graph.edge_index) for keys in ([graph.num_nodes, 1], [1, graph.num_nodes])
    )
    return not np.array_equal(forward, backward)


def _named(names: Any, feature: int) -> str:
    return str(names[feature]) if names is not None and feature < len(names) else f"feature {feature}"


def _values(table: Any, row: int, names: Any) -> str:
    """A row's features in words, when they are few and have names."""
    if table is None or names is None or len(names) > MOST_NOTED_FEATURES or table.is_sparse:
        return ""
    if not table.is_floating_point():
        return ""  # Whole numbers stand for words or categories, and say nothing to a reader.
    values = table[row].reshape(-1).tolist()
    return ", ".join(f"{name} {value:.2g}" for name, value in zip(names, values, strict=False))
