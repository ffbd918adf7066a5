"""Sets of rows: described once for a model, evaluated for each set of targets."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import ROW_BITS, Array, copies_of, distinct, ranges, rows_of, with_rows


class Index:
    """A map from each position to one of `size` rows, as used by a gather or a scatter."""

    def __init__(self, rows: Array, size: int, link_sides: Array | None = None) -> None:
        self.rows, self.size = rows, size
        # For an index taken from the link being scored: which end of it each position reads.
        self.link_sides = link_sides

    @cached_property
    def _grouped(self) -> tuple[Array, Array, Array]:
        counts = np.bincount(self.rows, minlength=self.size)
        return self.rows.argsort(kind="stable"), counts.cumsum() - counts, counts

    def positions(self, keys: Array) -> Array:
        """The sorted keys of all positions that map to the rows of `keys`."""
        order, starts, counts = self._grouped
        rows = rows_of(keys)
        counts = counts[rows]
        found = with_rows(keys.repeat(counts), order[ranges(starts[rows], counts)])
        found.sort()
        return found


@dataclass(frozen=True, eq=False)
class Rows:
    """The targets' own rows, the rows that `parts` read or are fed by through `index`, or their union."""

    how: str
    parts: tuple["Rows", ...] = ()
    index: Index | None = None


TARGETS = Rows("targets")


class RowAlgebra:
    """Builds each description once, so that equal sets are the same object and are evaluated once."""

    def __init__(self, graphs: int | None = None) -> None:
        """`graphs` is the number of targets, where they are whole graphs that share no rows."""
        self._known: dict[object, Rows] = {}
        self._owners: dict[Rows, Array | None] = {TARGETS: None if graphs is None else np.arange(graphs)}

    def _make(self, how: str, parts: tuple[Rows, ...], index: Index | None = None) -> Rows:
        return self._known.setdefault((how, frozenset(parts), index), Rows(how, parts, index))

    def read_by(self, rows: Rows, index: Index) -> Rows:
        if rows.how == "feeding" and rows.index is index:
            # An edge softmax scatters and gathers by one index, which leads back to where it began.
            return rows.parts[0]
        return self._make("read", (rows,), index)

    def feeding(self, rows: Rows, index: Index) -> Rows:
        return self._make("feeding", (rows,), index)

    def union(self, sets: Iterable[Rows]) -> Rows:
        parts = {part: None for rows in sets for part in (rows.parts if rows.how == "union" else [rows])}
        if len(parts) == 1:
            return next(iter(parts))
        # All atoms of a molecule already include those that its bonds read.
        covering = (rows for rows in parts if all(self._covers(rows, other) for other in parts))
        return next(covering, None) or self._make("union", tuple(parts))

    def _covers(self, rows: Rows, other: Rows) -> bool:
        mine, theirs = self._owner_of(rows), self._owner_of(other)
        return mine is not None and theirs is not None and bool(((theirs < 0) | (theirs == mine)).all())

    def _owner_of(self, rows: Rows) -> Array | None:
        """The one target that needs each row, or −1; None if targets may share rows."""
        if rows not in self._owners:
            index, owners = rows.index, None
            if index and (known := self._owner_of(rows.parts[0])) is not None:
                if rows.how == "feeding":
                    owners = known[index.rows]
                else:
                    owners, read = np.full(index.size, -1), index.rows[known >= 0]
                    owners[read] = known[known >= 0]
                    owners = owners if (owners[read] == known[known >= 0]).all() else None
            self._owners[rows] = owners
        return self._owners[rows]


class Cut:
    """Evaluates descriptions for some targets. Each target has its own copy of every row that it needs."""

    def __init__(self, targets: Array, links: Array | None = None) -> None:
        self._keys = {TARGETS: targets}
        self._links = links
        self._memo: dict[object, Array] = {}

    @classmethod
    def of(cls, rows: Array, links: Array | None = None) -> "Cut":
        return cls((np.arange(len(rows)) << ROW_BITS) | rows, links)

    def keys(self, rows: Rows) -> Array:
        if rows not in self._keys:
            if rows.index is None:
                keys = distinct(*map(self.keys, rows.parts))
            elif rows.how == "read":
                keys = distinct(self.through(rows.parts[0], rows.index))
            else:
                keys = rows.index.positions(self.keys(rows.parts[0]))
            self._keys[rows] = keys
        return self._keys[rows]

    def through(self, rows: Rows, index: Index) -> Array:
        """The key that `index` maps each of `rows` to."""

        def follow() -> Array:
            keys = self.keys(rows)
            if index.link_sides is None or self._links is None:
                return with_rows(keys, index.rows[rows_of(keys)])
            return with_rows(keys, self._links[index.link_sides[rows_of(keys)], copies_of(keys)])

        return self.remember((rows, index), follow)

    def locate(self, keys: Array, within: Rows | None) -> Array:
        """Where `keys` lie in a value that holds the rows `within`, or all of its rows."""
        return rows_of(keys) if within is None else self.keys(within).searchsorted(keys)

    def remember(self, key: object, compute: Callable[[], Array]) -> Array:
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]
