"""What a study returns: findings in words, tables, and how to chart them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import orjson
import pandas as pd

from ..errors import unknown

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Chart:
    """A picture of a table's rows. Where a column has `_low` and `_high` beside it, they are its interval.

    bars: `y` for each name in `x`. lines, points: `y` against `x`. grid: `value` by `x` and `y`.
    network: `value` on the rows of a network table, whose nodes lie at `x` and `y`.
    """

    kind: Literal["bars", "lines", "points", "grid", "network"]
    title: str
    table: str
    x: str
    y: str
    series: str | None = None
    value: str | None = None
    where: Mapping[str, Any] = field(default_factory=dict)
    """Only the rows with these values."""
    most: int | None = None
    """Only the first so many rows."""
    diagonal: bool = False
    note: str = ""


@dataclass(frozen=True, repr=False)
class Report:
    findings: list[str]
    tables: dict[str, pd.DataFrame]
    """The first is the main one."""
    charts: list[Chart] = field(default_factory=list)
    behind: Mapping[str, Sequence[Sequence[Any]]] = field(default_factory=dict)
    """By table, for each of its rows: the case's indices that it stands for, the most telling first."""
    study: str = ""
    case: str = ""
    settings: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, table: str) -> pd.DataFrame:
        if table not in self.tables:
            raise unknown("table", table, self.tables)
        return self.tables[table]

    def __repr__(self) -> str:
        return "\n".join(
            [f"{self.study} of {self.case}", *self.findings, f"Tables: {', '.join(self.tables)}"]
        )

    def to_dict(self) -> dict[str, Any]:
        """In plain values, with None for a missing number."""
        tables = {
            name: table.astype(object).where(table.notna(), None).to_dict("records")
            for name, table in self.tables.items()
        }
        about = {"study": self.study, "case": self.case, "settings": self.settings}
        return about | {"findings": self.findings, "tables": tables}

    def to_json(self) -> str:
        return orjson.dumps(self.to_dict(), option=orjson.OPT_APPEND_NEWLINE).decode()

    def to_csv(self, table: str | None = None) -> str:
        frame = self[table or next(iter(self.tables))]
        words = frame.select_dtypes(exclude=["number", "bool"])
        safe = frame.assign(**{name: words[name].map(as_text) for name in words})
        return str(safe.rename(columns=as_text).to_csv(index=False, lineterminator="\n"))


def as_text(value: object) -> object:
    """A spreadsheet would run a name such as `=1+1`. After an apostrophe, it is text."""
    if isinstance(value, tuple):
        value = ",".join(map(str, value))
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
