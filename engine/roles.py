"""Takes the role of each tensor that a model reads from what the model does with it."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

import torch
from torch import Tensor

from ..errors import GlassgraphError, unknown
from .axes import FIXED, POOLED, Axes, Axis
from .journal import Journal, Symbol
from .schema import PAIRS, STRUCTURE, Key, Meaning, Role, Schema, counts_of
from .usage import Usage

_LEVELS = ("node", "edge", "link")
# PyG fixes what the rows of these are.
_KNOWN_ROWS = {
    **dict.fromkeys(["x", "z", "pos"], "node"),
    **dict.fromkeys(["edge_attr", "edge_weight", "edge_type"], "edge"),
}
# Labels that a model reads are no evidence for its answer, and the largest eigenvalue is structure.
_CONSTANTS = frozenset({"y", "edge_label", "lambda_max"})
_ROWS_OF_ROLE = {
    **dict.fromkeys(["node_feature", "coordinates"], "node"),
    **dict.fromkeys(["edge_feature", "edge_weight"], "edge"),
    "graph_feature": "graph",
    "adjacency": PAIRS,
}
_FEATURES: dict[str | None, Role] = {"node": "node_feature", "edge": "edge_feature", "graph": "graph_feature"}


def _ambiguous(name: str, *roles: str) -> GlassgraphError:
    options = " or ".join(f'roles={{"{name}": "{role}"}}' for role in roles)
    return GlassgraphError(f"The model's use of `{name}` does not show what it is. Say so with {options}.")


def _is_full(matrix: Tensor) -> bool:
    """Whether it has an entry for every two nodes."""
    if matrix.layout != torch.strided or matrix.dim() != 2:
        return matrix.layout == torch.strided
    return int(matrix.count_nonzero() - matrix.diagonal().count_nonzero()) == len(matrix) * (len(matrix) - 1)


class Survey:
    """Reads the journal of one call. `others` are further graphs of the data set."""

    def __init__(
        self,
        journal: Journal,
        data: Any,
        outputs: Sequence[Symbol],
        level: str,
        others: Sequence[Any] = (),
    ) -> None:
        self._inputs, self._others = journal.inputs, others
        self._stores = {store._key: store for store in data.stores}
        self._counts = {key: counts_of(store) for key, store in self._stores.items()}
        plain = {key: symbol for key, symbol in self._inputs.items() if key[1] not in STRUCTURE}
        self._usage = Usage(journal.entries, plain.values(), outputs)
        used = self._usage.read | {*journal.exits, *outputs}
        self._read = {key: symbol for key, symbol in plain.items() if symbol in used}
        self._reads_edge_index = any(s in used for key, s in self._inputs.items() if key[1] == "edge_index")
        self._axes = Axes(journal.entries, [s for key, s in self._inputs.items() if key[1] == "batch"])
        for key, symbol in self._inputs.items():
            self._seed(key, symbol)
        rows = [counts.get(level) for counts in self._counts.values()]
        if len(outputs) == 1 and outputs[0].shape[:1] and outputs[0].shape[0] in rows:
            self._axes.of(outputs[0])[0].mark(level)

    def _seed(self, key: Key, symbol: Symbol) -> None:
        name, axes, counts = key[1], self._axes.of(symbol), self._counts[key[0]]
        if name in ("edge_index", "edge_label_index"):
            axes[-1].mark("edge" if name == "edge_index" else "link")
            self._axes.target(symbol).mark("node")
        elif name in _KNOWN_ROWS and symbol.shape[:1] == (counts.get(_KNOWN_ROWS[name]),):
            axes[0].mark(_KNOWN_ROWS[name])
        elif name in ("adj", "adj_t") and self._is_square(key):
            axes[0].mark("node")

    def _is_square(self, key: Key) -> bool:
        return self._inputs[key].shape[:2] == (self._counts[key[0]].get("node"),) * 2

    def schema(self, given: Mapping[str, str] | Schema | None) -> Schema:
        """`given` are the user's roles, or the schema of the data that this data was made from."""
        known = given.meanings if isinstance(given, Schema) else {}
        roles = {} if isinstance(given, Schema) else _checked(given, [name for _, name in self._inputs])
        meanings = {}
        for key in self._inputs:
            if key in known:
                meanings[key] = known[key]
            elif key[1] in roles and key[1] not in STRUCTURE:
                meanings[key] = self._given(key, roles[key[1]])
            elif key in self._read:
                meanings[key] = self._meaning(key)
        holds, numbers = self._held()
        adjacency = any(meaning.role == "adjacency" for meaning in meanings.values())
        if isinstance(given, Schema):
            holds, numbers = holds or given.holds_graph, numbers or given.numbers_nodes
        mixed = next((key[1] for key in self._read if key[1] not in roles and self._is_mixed(key)), None)
        return Schema(meanings, self._reads_edge_index or adjacency, holds, mixed, numbers)

    def _is_mixed(self, key: Key) -> bool:
        symbol, counts = self._inputs[key], {each.get("node") for each in self._counts.values()}
        is_list = len(symbol.shape) == 2 and self._ids(symbol) == "node_ids"
        return is_list and not self._axes.indexed.get(symbol, set()) <= counts

    def _held(self) -> tuple[bool, bool]:
        """Whether the model holds edges of its own, and whether it holds a row for each node."""
        counts = {
            level: {each.get(level) for each in self._counts.values()} - {1} for level in ("node", "edge")
        }
        holds = numbers = False
        for symbol, axes in list(self._axes.held):
            on = [
                level
                for axis, size in zip(axes, symbol.shape, strict=True)
                for level in counts
                if level in axis.root.labels and size in counts[level]
            ]
            is_matrix = (
                "node" in on and symbol.shape[-2:] == symbol.shape[-1:] * 2 and "node" in axes[-1].labels
            )
            names_nodes = (
                symbol.is_index and bool(symbol.shape) and "node" in self._axes.target(symbol).labels
            )
            holds |= is_matrix or names_nodes or ("edge" in on and "node" not in on)
            numbers |= "node" in on
        return holds, numbers

    def _given(self, key: Key, role: Role) -> Meaning:
        name, shape = key[1], self._inputs[key].shape
        if (
            role == "constant"
            and self._is_square(key)
            and FIXED not in self._axes.of(self._inputs[key])[1].labels
        ):
            return Meaning(role, PAIRS)
        if role not in _ROWS_OF_ROLE:
            try:
                return Meaning(role, *self._rows(key, role))
            except GlassgraphError:
                # A constant that may or may not follow the nodes is left as it is, but a link needs its own.
                if role != "constant":
                    raise
                return Meaning(role, "link" if shape[:1] == (self._counts[key[0]].get("link"),) else None)
        rows = _ROWS_OF_ROLE[role]
        if rows == PAIRS:
            fits = len(shape) == 2 and (self._is_square(key) or key[0] is not None)
        else:
            fits = rows == "graph" or shape[:1] == (self._counts[key[0]].get(rows),)
        if not fits:
            wanted = "a row and a column for each node" if rows == PAIRS else f"a row for each {rows}"
            raise GlassgraphError(f"`{name}` has shape {list(shape)}, and as {role} it needs {wanted}.")
        return Meaning(role, rows)

    def _meaning(self, key: Key) -> Meaning:
        name, symbol = key[1], self._inputs[key]
        if name == "adj_t" or self._is_over_pairs(key):
            return Meaning("adjacency" if self._is_adjacency(key) else "constant", PAIRS)
        if self._is_mixed(key):
            return Meaning("constant", None)
        role = self._ids(symbol)
        rows, axis = self._rows(key, role)
        if role:
            return Meaning(role, rows, axis)
        is_unclear = (
            rows is not None and name not in _KNOWN_ROWS and FIXED not in self._axes.target(symbol).labels
        )
        lengths = self._axes.indexed.get(symbol, ()) if is_unclear else ()
        if ids := [
            f"{level}_ids" for level in ("node", "edge") if self._counts[key[0]].get(level) in lengths
        ]:
            raise _ambiguous(name, *ids, "constant")
        if name in _CONSTANTS or name.endswith("mask") or rows not in _FEATURES:
            return Meaning("constant", rows, axis)
        if rows == "graph":
            self._require_rows_first(key)
        if not symbol.dtype.is_floating_point:
            embedded = name in ("x", "z", "edge_attr") or (
                symbol.is_index and self._usage.is_embedded(symbol)
            )
            return Meaning(_FEATURES[rows] if embedded else "constant", rows)
        if rows == "edge" and symbol.shape[1:] in ((), (1,)) and self._usage.only_scales(symbol):
            return Meaning("edge_weight", rows)
        if rows == "node" and self._is_coordinates(key):
            return Meaning("coordinates", rows)
        return Meaning(_FEATURES[rows], rows)

    def _require_rows_first(self, key: Key) -> None:
        name, symbol = key[1], self._inputs[key]
        for at, (axis, size) in enumerate(zip(self._axes.of(symbol), symbol.shape, strict=True)):
            for level in ("node", "edge"):
                if at and level in axis.root.labels and size == self._counts[key[0]].get(level):
                    raise GlassgraphError(
                        f"`{name}` has its {level}s along axis {at}, and they must come first. Store it so, "
                        "and move the axis back in forward=lambda model, data: ... Or leave it unscored with "
                        f'roles={{"{name}": "constant"}}.'
                    )

    def _is_over_pairs(self, key: Key) -> bool:
        if not self._is_square(key) or self._inputs[key].shape[0] == 1:
            return self._is_square(key) and "adj" in key[1]
        columns = self._axes.of(self._inputs[key])[1].labels
        # A model that holds a row for each node fixes their number, and that says nothing of this tensor.
        if "node" in columns and FIXED in columns and not self._usage.only_scales(self._inputs[key]):
            if key[1] == "x":
                return False
            raise _ambiguous(key[1], "adjacency", "node_feature")
        if columns or key[1] in _KNOWN_ROWS:
            return "node" in columns
        if key[1] == "adj" or self._inputs[key].is_sparse:
            return True
        # Three nodes in three dimensions are square too.
        if "node" in self._axes.of(self._inputs[key])[0].labels and self._inputs[key].shape[0] > 3:
            raise _ambiguous(key[1], "adjacency", "node_feature", "constant")
        return False

    def _is_adjacency(self, key: Key) -> bool:
        """Distances between all pairs, or the lengths of shortest paths, are not edges."""
        tensor, symbol = self._stores[key[0]][key[1]], self._inputs[key]
        if tensor.layout != torch.strided or key[1] == "adj_t":
            return True
        if tensor.dim() != 2 or (symbol.is_index and bool((tensor > 1).any())):
            return False
        if not _is_full(tensor):
            return True
        others = [self._stores[own][name] for own, name in self._read if self._is_square((own, name))]
        pairs = len(tensor) * (len(tensor) - 1)
        has_edges = self._counts[key[0]].get("edge", pairs) < pairs or not all(map(_is_full, others))
        return not has_edges and self._usage.is_linear_weight(symbol)

    def _ids(self, symbol: Symbol) -> Role | None:
        labels = self._axes.target(symbol).labels if symbol.is_index else set()
        # A number that picks a row of the model's own table keeps its meaning when nodes are renumbered.
        if FIXED in labels and self._usage.is_embedded(symbol):
            return None
        return "node_ids" if "node" in labels else "edge_ids" if "edge" in labels else None

    def _is_coordinates(self, key: Key) -> bool:
        name, symbol = key[1], self._inputs[key]
        if name != "pos" and symbol.shape[1:] not in ((2,), (3,)):
            return False
        found = self._usage.geometry(symbol)
        if name == "pos":
            return not found.absolute_features
        if found.inner_products and not found.absolute_features and name != "x":
            raise _ambiguous(name, "coordinates", "node_feature")
        if found.absolute or not found.distances:
            return False
        if found.relative_features and name != "x":
            raise _ambiguous(name, "coordinates", "node_feature")
        return not found.relative_features

    def _rows(self, key: Key, role: Role | None) -> tuple[str | None, int]:
        """What a tensor's rows run over, and along which axis."""
        name, symbol, counts = key[1], self._inputs[key], self._counts[key[0]]
        if not symbol.shape:
            return "graph", 0
        # PyG lists pairs and triples of ids in columns.
        at = len(symbol.shape) - 1 if symbol.is_index and ("index" in name or name == "face") else 0
        axis = self._axes.of(symbol)[at]
        fitting = [level for level in _LEVELS if counts.get(level) == symbol.shape[at]]
        shown = [level for level in fitting if level in axis.labels]
        if len(shown) > 1 and _KNOWN_ROWS.get(name) in shown:
            return _KNOWN_ROWS[name], at
        if len(shown) == 1:
            return shown[0], at
        if role in ("node_ids", "edge_ids") and not shown:
            # One or two nodes that every graph names, such as its root, are no list that could grow shorter.
            if symbol.shape in ((1,), (2,)) and self._rows_by_length(key, [], at, True) == "graph":
                return "graph", at
            return self._list_of(axis) or name, self._listing_axis(symbol, at)
        if not shown and (listed := self._list_of(axis)):
            return listed, at
        if not shown and self._belongs_elsewhere(axis, symbol):
            return None, at
        if not shown and POOLED in axis.labels and "node" in fitting:
            return "node", at
        return self._rows_by_length(key, shown or fitting, at, FIXED in axis.labels and not shown), at

    def _listing_axis(self, symbol: Symbol, at: int) -> int:
        """Ids that come as two rows, as `edge_index` does, are listed along their columns."""
        return 1 if len(symbol.shape) == 2 and symbol.shape[0] == 2 != symbol.shape[1] else at

    def _list_of(self, axis: Axis) -> str | None:
        """The list of ids that an axis runs along, such as a second set of edges."""
        for (_, name), symbol in self._read.items():
            if self._ids(symbol) and any(own.root is axis.root for own in self._axes.of(symbol)):
                return name
        return None

    def _belongs_elsewhere(self, axis: Axis, symbol: Symbol) -> bool:
        """Whether an axis runs over the nodes or the edges of a second graph."""
        for index in self._read.values():
            target = self._axes.target(index)
            if index.is_index and len(index.shape) == 2 and not target.labels - {POOLED}:
                reals = (s for s in self._read.values() if s.shape and s is not index)
                is_edge_list = any(self._axes.of(real)[0].root is target.root for real in reals)
                related = index is symbol or axis.root in (target.root, self._axes.of(index)[1].root)
                if is_edge_list and related:
                    return True
        return False

    def _rows_by_length(self, key: Key, fitting: list[str], at: int, is_fixed: bool) -> str | None:
        """Where the call shows nothing, the lengths in graphs of other sizes may."""
        own = self._inputs[key].shape[at]
        stores = [graph if key[0] is None else graph[key[0]] for graph in self._others]
        seen = [
            (counts_of(store), store[key[1]].shape[at])
            for store in stores
            if key[1] in store and isinstance(store[key[1]], Tensor) and store[key[1]].dim() > at
        ]
        fitting = [level for level in fitting if all(counts.get(level) == size for counts, size in seen)]
        is_constant = all(size == own for _, size in seen)
        if "link" in fitting and key[1].startswith("edge_label"):
            return "link"
        if not fitting or (is_fixed and own > 1):
            return "graph" if is_constant else fitting[0] if len(fitting) == 1 else None
        if len(fitting) == 1 and not is_constant:
            return fitting[0]
        roles = [_FEATURES.get(level, "constant") for level in fitting]
        roles += ["constant"] if self._is_square(key) and own > 1 else []
        raise _ambiguous(key[1], *roles, *(["graph_feature"] if is_constant else []))


def _checked(roles: Mapping[str, Any] | None, names: list[str]) -> Mapping[str, Role]:
    if roles is not None and not isinstance(roles, Mapping):
        raise GlassgraphError('`roles` gives a role for each name, as in roles={"adj": "adjacency"}.')
    for name, role in (roles or {}).items():
        if name not in names or name in STRUCTURE:
            raise unknown("attribute in `roles`,", name, sorted(set(names) - STRUCTURE))
        if role not in get_args(Role):
            raise unknown("role", role, get_args(Role))
    return roles or {}
