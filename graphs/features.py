"""Named features for a default model: from a table's columns, from given arrays, or from the edges alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from .file import check_size, quoted, some
from .labels import Labels, counts_rows, names_things
from .table import Array, Table

_MOST_CATEGORIES = 100
_MOST_DEGREE_CODES, _POSITIONS, _ROUNDS = 10, 16, 30


@dataclass(frozen=True)
class Features:
    values: Array
    names: list[str]
    notes: list[str] = field(default_factory=list)

    def __add__(self, other: "Features") -> "Features":
        values = np.hstack([self.values, other.values])
        return Features(values, self.names + other.names, self.notes + other.notes)


def from_table(table: Table, targets: Sequence[Labels] = ()) -> Features:
    """Rescaled numbers and one-hot categories. Ids, names and the targets in any guise are left out."""
    blocks, names, notes = [np.zeros((len(table), 0), np.float32)], [], []
    left_out: dict[str, list[str]] = {}
    for column in table.without(*(labels.column for labels in targets)).columns:
        encoded = "an id or a name" if names_things(column) else _encoded(table, column, targets)
        if isinstance(encoded, str):
            left_out.setdefault(encoded, []).append(quoted(column))
            continue
        blocks.append(encoded.values)
        names += encoded.names
        notes += encoded.notes
        check_size(table.name, len(names) * len(table), "values")
    notes += [f"Not a feature, being {reason}: {some(columns)}." for reason, columns in left_out.items()]
    return Features(np.hstack(blocks, dtype=np.float32), names, notes)


def _encoded(table: Table, column: str, targets: Sequence[Labels]) -> Features | str:
    """The column's features, or the reason why it gives none."""
    numbers = table.numbers(column)
    if numbers is None:
        if len(table.columns[column].texts) > max(len(table) // 2, _MOST_CATEGORIES):
            return "text that rarely repeats"
        codes, categories = table.columns[column].categories()
        counts = np.bincount(codes[codes >= 0], minlength=len(categories))
        if len(categories) + (codes < 0).any() < 2:
            return "the same everywhere"
        if 2 * len(categories) > counts.sum():
            return "text that rarely repeats"
        if any(_is_target(np.where(codes < 0, np.nan, codes), labels) for labels in targets):
            return "the target under another name"
        common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES])
        common = common[counts[common] > 1]
        check_size(table.name, len(common) * len(table), "values")
        values, names = codes[:, None] == common, [f"{column} is {categories[code]}" for code in common]
        for flags, name in (
            ((codes >= 0) & ~values.any(axis=1), "is something else"),
            (codes < 0, "is missing"),
        ):
            if flags.any():
                values, names = np.column_stack([values, flags]), [*names, f"{column} {name}"]
        return Features(values, names)
    values, stray = numbers
    known = values[~np.isnan(values)]
    if known.min() == known.max() and len(known) == len(values):
        return "the same everywhere"
    if counts_rows(known):
        return "a row number"
    if any(_is_target(values, labels) for labels in targets):
        return "the target under another name"
    rescaled = from_array(values[:, None], [column])
    if len(stray):
        cells = table.columns[column].cells()
        shown = some((f"{quoted(cells[row])} in {table.place(row)}" for row in stray), 3)
        rescaled.notes.append(f"In {quoted(column)}, what is not a number counts as missing: {shown}.")
    return rescaled


def _is_target(values: Array, labels: Labels) -> bool:
    both = ~np.isnan(values) & ~np.isnan(labels.values)
    own, wanted = values[both], labels.values[both]
    distinct = len(np.unique(own))
    if distinct < 2 or distinct != len(np.unique(wanted)):
        return False
    if labels.class_names is None:
        return bool(abs(np.corrcoef(own, wanted)[0, 1]) > 1 - 1e-6)
    return len(np.unique(own + 1j * wanted)) == distinct


def from_array(values: Array, names: list[str]) -> Features:
    """Flags and small sparse weights stay as they are; other columns get a common scale, and say so."""
    values = values.astype(np.float64 if values.shape[1] == 1 else np.float32)
    missing, names = ~np.isfinite(values), list(names)
    values[missing] = 0
    counts = np.maximum(len(values) - missing.sum(axis=0), 1)
    largest = np.abs(values).max(axis=0, initial=0)
    is_sparse = (2 * (values != 0).sum(axis=0) < counts) | ((values == 0) | (values == 1)).all(axis=0)
    for column in np.flatnonzero(~is_sparse | (largest > 1)):
        known = values[~missing[:, column], column].astype(np.float64)
        if is_sparse[column] or not known.std():
            values[:, column] /= largest[column]
            names[column] += f" ÷ {largest[column]:g}"
        else:
            values[~missing[:, column], column] = (known - known.mean()) / known.std()
            names[column] += " (z-score)"
    gaps = np.flatnonzero(missing.any(axis=0))
    names += [f"{names[column].removesuffix(' (z-score)')} is missing" for column in gaps]
    return Features(np.hstack([values, missing[:, gaps]], dtype=np.float32), names)


def degree_codes(edge_index: Array, count: int) -> Features:
    degrees = np.bincount(edge_index[1], minlength=count).clip(max=_MOST_DEGREE_CODES)
    names = [f"degree is {degree}" for degree in range(_MOST_DEGREE_CODES + 1)]
    names[-1] += " or more"
    return Features(np.eye(len(names), dtype=np.float32)[degrees], names)


def from_structure(edge_index: Array, count: int) -> Features:
    """Each node's degree and its place in the graph: the adjacency's leading eigenvectors, roughly."""
    adjacency = sparse.csr_array((np.ones(edge_index.shape[1], np.float32), edge_index), (count, count))
    adjacency = adjacency + adjacency.T
    degrees = adjacency.sum(axis=1)
    # Without the mean degree added, every stray pair of nodes would claim a vector (Qin & Rohe 2013).
    weights = ((degrees + degrees.mean()) ** -0.5)[:, None]
    width = min(_POSITIONS, max(count // 8, 2))
    vectors = np.random.default_rng(0).standard_normal((count, width), dtype=np.float32)
    for step in range(_ROUNDS):
        vectors = 0.5 * vectors + weights * (adjacency @ (weights * vectors))
        if step % 5 == 4:
            vectors = np.linalg.qr(vectors)[0]
    directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    positions = directions * (degrees > 0)[:, None] * width**0.5
    places = Features(positions.astype(np.float32), [f"position {axis + 1}" for axis in range(width)])
    return from_array(np.log1p(np.bincount(edge_index[1], minlength=count))[:, None], ["log degree"]) + places
