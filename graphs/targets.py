"""Several columns of a table as the labels of one model: all yes or no, or all numbers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..errors import GlassgraphError
from .file import quoted, some
from .labels import Kind, Labels, read_labels
from .table import Table, folded

_NO_AND_YES = [
    ("0", "1"),
    ("-1", "1"),
    ("no", "yes"),
    ("n", "y"),
    ("false", "true"),
    ("f", "t"),
    ("inactive", "active"),
    ("negative", "positive"),
    ("absent", "present"),
    ("-", "+"),
]


def read_targets(table: Table, names: Sequence[str], kind: Kind | None = None) -> list[Labels]:
    """One column as it is. Several become values, or independent labels whose class 1 is yes."""
    columns = [table.find(name) for name in names]
    if twice := [column for at, column in enumerate(columns) if column in columns[:at]]:
        raise GlassgraphError(f"{quoted(twice[0])} is a target twice. Give each column once.")
    targets = [read_labels(table, column, kind) for column in columns]
    if len(targets) == 1:
        return targets
    values = [quoted(own.column) for own in targets if own.class_names is None]
    classes = [quoted(own.column) for own in targets if own.class_names is not None]
    if values and classes:
        raise GlassgraphError(
            f"The targets are of two kinds: numbers in {some(values)}, and classes in {some(classes)}. "
            "Train a model for each kind, or take all as numbers with --task regression."
        )
    codes = {tuple(own.class_names or ()): quoted(own.column) for own in targets}
    if ("0", "1") in codes and ("-1", "1") in codes:
        raise GlassgraphError(
            f"In {codes['-1', '1']}, -1 could mean no or not known, since {codes['0', '1']} has 0 for no. "
            "Write 0 for no, and leave a cell empty where the answer is not known."
        )
    return targets if values else [as_yes_or_no(own) for own in targets]


def as_yes_or_no(labels: Labels) -> Labels:
    """With 1 for yes. Which of two other words means yes is not guessed."""
    names = labels.class_names or []
    words = [folded(name) for name in names]
    for pair in _NO_AND_YES:
        if sorted(words) == sorted(pair):
            is_yes = labels.values == words.index(pair[1])
            return replace(
                labels, values=np.where(np.isnan(labels.values), np.nan, is_yes), class_names=[*pair]
            )
    numbers = all(word.lstrip("-").isdecimal() for word in words)
    raise GlassgraphError(
        f"{quoted(labels.column)} holds {some(map(quoted, names))}, but an independent label says "
        "yes or no. Write 1 and 0, and leave a cell empty where the answer is not known"
        + (", or take the targets as numbers with --task regression." if numbers else ".")
    )
