"""A table's column as labels, and which columns could be that."""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from ..errors import GlassgraphError
from .file import quoted, some
from .splits import SPLITS
from .table import Array, Table, folded

Kind: TypeAlias = Literal["classification", "regression"]

MOST_CLASSES, FEWEST_LABELS = 200, 10
# Whole numbers are classes if there are at most this many different ones.
_FEW = 12
_NAMING_WORDS = frozenset(
    "id ids uid uuid guid idx index key name names label labels title url smiles unnamed".split()
)
_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclass(frozen=True)
class Labels:
    column: str
    values: Array
    """Numbers, or positions in `class_names`. NaN where there is no label."""
    class_names: list[str] | None
    notes: list[str]

    @property
    def known(self) -> Array:
        positions: Array = np.flatnonzero(~np.isnan(self.values))
        return positions


def read_labels(table: Table, column: str, kind: Kind | None = None) -> Labels:
    column = table.find(column)
    numbers = table.numbers(column)
    notes = []
    if numbers is None and kind == "regression":
        raise GlassgraphError(
            f"{quoted(column)} does not hold numbers, so it cannot be a regression's target."
        )
    if numbers is not None and kind is None:
        distinct = np.unique(numbers[0][~np.isnan(numbers[0])])
        few = len(distinct) <= 2 or (len(distinct) <= _FEW and (distinct % 1 == 0).all())
        called_so = (distinct % 1 == 0).all() and re.search(
            "class|cluster|community|label|^y$", folded(column)
        )
        kind = "classification" if few or (called_so and len(distinct) <= MOST_CLASSES) else "regression"
        if kind == "classification" and len(distinct) > 2:
            notes.append(f"The {len(distinct)} whole numbers in {quoted(column)} were taken as classes.")
    if numbers is not None and kind == "regression":
        values, class_names = numbers[0], None
        if len(stray := numbers[1]):
            cells = table.columns[column].cells()
            shown = some(f"{quoted(cells[row])} in {table.place(row)}" for row in stray)
            notes.append(
                f"{len(stray):,} values of {quoted(column)} are not numbers, and were not used: {shown}."
            )
    else:
        values, class_names = _classes(table, column, numbers)
    if len(np.unique(values[~np.isnan(values)])) < 2:
        raise GlassgraphError(f"{quoted(column)} has fewer than two different values. Choose another target.")
    if unlabelled := int(np.isnan(values).sum()):
        notes.append(
            f"{unlabelled:,} of {len(values):,} have no {quoted(column)}. They can still be explained."
        )
    return Labels(column, values, class_names, notes)


def _classes(table: Table, column: str, numbers: tuple[Array, Array] | None) -> tuple[Array, list[str]]:
    if len(texts := table.columns[column].texts) > 10 * MOST_CLASSES:
        values, names = np.zeros(0), texts.tolist()
    elif numbers is None or len(numbers[1]):
        codes, names = table.columns[column].categories()
        values = np.where(codes < 0, np.nan, codes)
    else:
        values = numbers[0].copy()
        known = ~np.isnan(values)
        distinct, values[known] = np.unique(values[known], return_inverse=True)
        names = [f"{value:.12g}" for value in distinct]
    if len(names) > min(MOST_CLASSES, max(np.isfinite(values).sum() // 2, 2)):
        raise GlassgraphError(
            f"{quoted(column)} has {len(names):,} different values in {len(table):,} rows, such as "
            f"{some(map(quoted, names[:3]))}: too many for classes. Choose another target."
        )
    return values, names


def names_things(column: str) -> bool:
    """Whether the column is called an id or a name, as in other_id, userId or Label."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", column)
    return any(word.lower() in _NAMING_WORDS for word in words) or folded(column) in ("nodeid", "username")


def counts_rows(values: Array) -> bool:
    """Whether the numbers are 0, 1, 2… or 1, 2, 3… in some order, with few left out."""
    steps = np.diff(np.sort(values))
    return bool(len(values) > 2 and values.min() in (0, 1) and steps.min() == 1 and steps.mean() < 1.1)


def given_splits(table: Table) -> tuple[str, dict[str, Array]] | None:
    """The column that says train, val or test, and the rows of each."""
    for name, column in table.columns.items():
        if len(column.texts) <= 12:
            splits = np.array([_SPLIT_WORDS.get(text.casefold(), text and "other") for text in column.texts])
            if "train" in splits and "other" not in splits:
                return name, {split: np.flatnonzero((splits == split)[column.codes]) for split in SPLITS}
    return None


def possible_targets(table: Table) -> dict[str, str]:
    """The columns that could be predicted, each with a few words on what it holds."""
    splits, found = given_splits(table), {}
    for name in table.without(splits[0] if splits else None).columns:
        try:
            labels = read_labels(table, name)
        except GlassgraphError:
            continue
        if len(labels.known) < FEWEST_LABELS:
            continue
        if labels.class_names is not None:
            found[name] = f"{len(labels.class_names)} classes"
        elif folded(name) == "label" or not (names_things(name) or counts_rows(labels.values[labels.known])):
            found[name] = f"numbers from {np.nanmin(labels.values):.4g} to {np.nanmax(labels.values):.4g}"
    return found
