"""A table of text cells, and what they mean as numbers.

A column holds each distinct text once, so that cleaning it costs little however long it is.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import GlassgraphError, unknown
from .file import quoted

Array: TypeAlias = NDArray[Any]

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "<na>", "?", "-", "–", "—"])
# These can be a category, but they are no number.
_MISSING_NUMBER = MISSING | {"none", "nd", "n.d.", "n.a.", "--", ".", "missing", "unknown"}
_NUMBER_FORMS = {
    point: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)(?:[{point}]\d*)?|[{point}]\d+)"
        r"(?:[eE][+-]?\d+)?",
    )
    for point, group in (".,", ",.")
}
_PLAIN_SIGNS = str.maketrans("−–－．\u00a0\u202f\u2009’", "---.   '")
_SAMPLE = 200


def folded(text: str) -> str:
    """Equal for texts that differ only in letter case, spacing, or how Unicode spells a letter."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _number(text: str, point: str) -> float:
    """NaN unless the text is a number whose decimal mark is `point`."""
    text = text.translate(_PLAIN_SIGNS)
    digits = text.removesuffix("%").rstrip()
    if not _NUMBER_FORMS[point].fullmatch(digits):
        return np.nan
    value = float(re.sub(rf"[^\d{point}eE+-]", "", digits).replace(",", "."))
    return value / 100 if text.endswith("%") else value


def _readings(texts: Iterable[str]) -> dict[str, Array]:
    listed = list(texts)
    return {point: np.array([_number(text, point) for text in listed], dtype=float) for point in ".,"}


def _proven_marks(readings: dict[str, Array]) -> list[str]:
    """The decimal marks without which some text is no number."""
    fits = {point: ~np.isnan(values) for point, values in readings.items()}
    return [point for point, other in (".,", ",.") if (fits[point] & ~fits[other]).any()]


def _factorize_bytes(cells: Array) -> tuple[Array, Array]:
    """Eight bytes at a time, as integers, which hash many times faster than Python's strings."""
    # An odd factor loses nothing, and spreads the digits' few bits over the whole word.
    words = np.ascontiguousarray(cells).view(np.uint64).reshape(len(cells), -1).T * np.uint64(
        0x9E3779B97F4A7C15
    )
    codes = pd.factorize(words[0])[0]
    for word in words[1:]:
        if word.any():
            codes = pd.factorize(codes * len(cells) + pd.factorize(word)[0])[0]
    values = np.empty(codes.max() + 1, cells.dtype)
    values[codes] = cells
    return codes, values


@dataclass(frozen=True)
class Column:
    codes: Array
    """For each row, its position in `texts`."""
    texts: Array

    @classmethod
    def of(cls, cells: Sequence[Any] | Array) -> "Column":
        """None and NaN are empty cells. Bytes are UTF-8, in a width that is a multiple of eight."""
        array = cells if isinstance(cells, np.ndarray) else np.array(cells, dtype=object)
        codes, values = _factorize_bytes(array) if array.dtype.kind == "S" else pd.factorize(array)
        texts = [
            (value.decode() if isinstance(value, bytes) else str(value)).strip() for value in values.tolist()
        ]
        merged, distinct = pd.factorize(np.array([*texts, ""], dtype=object))
        return cls(merged.astype(np.int32)[codes], distinct)

    def cells(self) -> list[str]:
        cells: list[str] = self.texts[self.codes].tolist()
        return cells

    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.texts))

    def take(self, rows: Array | slice) -> "Column":
        kept = Column(self.codes[rows], self.texts)
        used = kept.counts() > 0
        return Column((np.cumsum(used, dtype=np.int32) - 1)[kept.codes], self.texts[used])

    def among(self, words: frozenset[str]) -> Array:
        """For each text, whether it is one of the words."""
        return np.array([text.casefold() in words for text in self.texts], dtype=bool)

    def categories(self) -> tuple[Array, list[str]]:
        """Each row's category, or -1, and their names in order. Letter case makes no difference."""
        counts = self.counts()
        missing = MISSING - {"-"} if "+" in self.texts else MISSING
        known = np.flatnonzero(~self.among(missing) & (counts > 0))
        known = known[np.argsort(-counts[known], kind="stable")]
        keys = np.array([folded(text) for text in self.texts[known]], dtype=object)
        _, commonest, positions = np.unique(keys, return_index=True, return_inverse=True)
        categories = np.full(len(self.texts), -1)
        categories[known] = positions
        return categories[self.codes], self.texts[known[commonest]].tolist()


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, Column]
    rows: Array
    """What the file calls each row: its line, or its place among the records."""
    row_word: str = "row"
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.rows)

    def place(self, row: int | np.integer[Any]) -> str:
        return f"{self.row_word} {self.rows[row]}"

    def take(self, rows: Array | slice) -> "Table":
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[rows])

    def without(self, *names: str | None) -> "Table":
        return replace(self, columns={name: c for name, c in self.columns.items() if name not in names})

    def matching(self, pattern: re.Pattern[str]) -> list[str]:
        return [name for name in self.columns if pattern.fullmatch(folded(name))]

    def find(self, given: str) -> str:
        """The column that the user means."""
        found = [given] if given in self.columns else [n for n in self.columns if folded(n) == folded(given)]
        if len(found) == 1:
            return found[0]
        raise unknown(f"column of {self.name}:", given, list(self.columns)[:100])

    def numbers(self, name: str) -> tuple[Array, Array] | None:
        """Each row's value or NaN, and the rows that hold other text. None if most of the column is text."""
        column = self.columns[name]
        if len(column.texts) > _SAMPLE and np.isnan([*_readings(column.texts[:_SAMPLE]).values()]).all():
            return None
        present = ~column.among(_MISSING_NUMBER)
        values = np.full(len(present), np.nan)
        values[present] = self._values(name, column.texts[present])
        values[np.isinf(values)] = np.nan
        values = values[column.codes]
        stray = np.flatnonzero(np.isnan(values) & present[column.codes])
        return (values, stray) if np.isfinite(values).sum() > len(stray) else None

    def _values(self, name: str, texts: Array) -> Array:
        plain: Array = pd.to_numeric(texts, errors="coerce").astype(float)
        if not np.isnan(plain).any() and "," not in self._marks:
            return plain
        readings = _readings(texts)
        marks = _proven_marks(readings) or self._marks
        if len(marks) == 1:
            return readings[marks[0]]
        # 1,234 and 1.234 have two readings; any other number has one.
        doubtful = np.flatnonzero(np.abs(readings["."] - readings[","]) > 0)
        if len(doubtful) and (marks or "," in texts[doubtful[0]]):
            text = texts[doubtful[0]]
            row = self.columns[name].cells().index(text)
            raise GlassgraphError(
                f"{self.name}, {self.place(row)}: {quoted(text)} in {quoted(name)} could be "
                f"{readings['.'][doubtful[0]]:g} or {readings[','][doubtful[0]]:g}. "
                "Save the numbers with a decimal point and no thousands separator."
            )
        return np.where(np.isnan(readings["."]), readings[","], readings["."])

    @cached_property
    def _marks(self) -> list[str]:
        """The decimal marks that the table is seen to use."""
        columns = list(self.columns.values())[:_SAMPLE]
        return _proven_marks(_readings(text for column in columns for text in column.texts[:_SAMPLE]))


def table_of(name: str, count: int, columns: dict[str, Sequence[Any] | Array], row_word: str) -> Table:
    return Table(
        name, {key: Column.of(cells) for key, cells in columns.items()}, np.arange(1, count + 1), row_word
    )
