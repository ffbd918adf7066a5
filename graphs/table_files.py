"""CSV, TSV and Excel files to a `Table`: finds the separator and the header, and drops blank rows."""

import csv
import io
import re
import warnings
from collections import Counter
from functools import partial
from itertools import islice, zip_longest
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd

from ..errors import GlassgraphError
from .file import ARCHIVE_FAULTS, File, check_size, quoted, some
from .table import Array, Column, Table, folded

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".edges", ".edgelist")
SUFFIXES = (*TEXT_SUFFIXES, ".xlsx", ".xlsm")
# A tie goes to the earlier one: a comma is the likeliest to be part of a cell.
_SEPARATORS = "\t;|,"
_SAMPLE_LINES, _SAMPLE_CHARACTERS, _TITLE_ROWS = 200, 2_000_000, 30
_SHORT = 24


def read_grid(file: File, heading: re.Pattern[str]) -> Table:
    """The filled cells, from the header on if there is one. `heading` matches a cell that it should have."""
    notes: list[str] = []
    columns = _sheet(file, heading, notes) if file.suffix in (".xlsx", ".xlsm") else _separated(file)
    filled = {str(place): (column.texts != "")[column.codes] for place, column in enumerate(columns, 1)}
    rows = np.flatnonzero(np.logical_or.reduce(list(filled.values()))) if filled else np.zeros(0, int)
    top = [[column.texts[column.codes[row]] for column in columns] for row in rows[:_SAMPLE_LINES]]
    if not top:
        raise GlassgraphError(f"{file.name} is empty. Give a table with a header and some rows.")
    rows = rows[_first_row(top, heading) :]
    kept = {place: columns[int(place) - 1].take(rows) for place in filled if filled[place][rows].any()}
    return Table(file.name, kept, rows + 1, notes=notes)


def first_cells(grid: Table) -> list[str]:
    return [column.texts[column.codes[0]] for column in grid.columns.values()]


def named(grid: Table, has_header: bool = True) -> Table:
    """The grid with its first row as the columns' names, or with "column 1" and so on."""
    if not has_header:
        columns = {f"column {place}": column for place, column in grid.columns.items()}
        return Table(grid.name, columns, grid.rows, notes=grid.notes)
    # Files that were joined repeat their header.
    repeats = np.logical_and.reduce([column.codes == column.codes[0] for column in grid.columns.values()])
    body = grid.take(~repeats)
    if not len(body):
        raise GlassgraphError(f"{grid.name} has a header and no rows. Give a table with data.")
    columns = {}
    for (place, column), title in zip(body.columns.items(), first_cells(grid), strict=True):
        name = " ".join(title.split())
        if not name and columns and len(stray := np.flatnonzero((column.texts != "")[column.codes])):
            raise GlassgraphError(
                f"{grid.name}, {body.place(stray[0])}: {quoted(column.cells()[stray[0]])} is in column "
                f"{place}, which has no name. Name the column, or quote cells that hold the separator."
            )
        if name in columns:
            raise GlassgraphError(f"{grid.name} has two columns named {quoted(name)}. Rename one.")
        # pandas and R write the row labels first, with no name.
        columns[name or "unnamed"] = column
    return Table(grid.name, columns, body.rows, notes=grid.notes)


def _first_row(top: list[list[str]], heading: re.Pattern[str]) -> int:
    """Past any title: the first row that names an expected column, or else is as full as most rows."""
    filled = [sum(map(bool, row)) for row in top]
    usual = max(Counter(filled).items(), key=lambda item: (item[1], item[0]))[0]
    for position, row in enumerate(top[:_TITLE_ROWS]):
        if filled[position] >= max(usual - 1, min(usual, 2)) and any(
            heading.fullmatch(folded(c)) for c in row
        ):
            return position
    return next(position for position, count in enumerate(filled) if count >= usual - (not top[position][0]))


def _separated(file: File) -> list[Column]:
    sample = file.text()[:_SAMPLE_CHARACTERS]
    if b"\0" in file.content:
        raise GlassgraphError(f"{file.name} is not UTF-8 text. Save it as UTF-8; in Excel, as “CSV UTF-8”.")
    lines = list(islice(io.StringIO(sample, newline=None), _SAMPLE_LINES))
    comments = next((place for place, line in enumerate(lines) if not line.startswith(("# ", "#\n", "%"))), 0)
    with file.read_as("a table", csv.Error, pd.errors.ParserError):
        separator, rows = _separator(lines[comments:])
        if not rows:
            return []
        width = max(map(len, rows))
        # SNAP's last comment is its header.
        if comments and lines[comments - 1].count(separator) + 1 == width > 1 and separator != " ":
            comments -= 1
        check_size(file.name, width, "columns")
        length = max(file.content.count(b"\n"), file.content.count(b"\r"))
        check_size(file.name, length, "lines")
        check_size(file.name, width * length, "values")
        parse = partial(
            pd.read_csv,
            sep=r"\s+" if separator == " " else separator,
            names=range(width),
            skiprows=comments,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
        # Short cells are read as bytes of a fixed width, so that a long file makes no string for each.
        sizes = [(max(map(len, cells)) + 9) // 8 * 8 for cells in zip_longest(*rows, fillvalue="")]
        kinds = {
            place: np.dtype(f"S{size}" if size <= _SHORT else object) for place, size in enumerate(sizes)
        }
        frame = parse(io.BytesIO(file.content), dtype=kinds)
        arrays = {place: np.asarray(frame.pop(place), kind) for place, kind in kinds.items()}
        if cut := [place for place, cells in arrays.items() if _may_be_cut(cells)]:
            frame = parse(io.BytesIO(file.content), dtype=kinds | dict.fromkeys(cut, object))
            arrays |= {place: frame.pop(place).to_numpy() for place in cut}
    return [Column.of(np.insert(arrays.pop(place), [0] * comments, "")) for place in kinds]


def _may_be_cut(cells: Array) -> bool:
    return cells.dtype.kind == "S" and bool(cells.view(np.uint8)[cells.itemsize - 1 :: cells.itemsize].any())


def _separator(lines: list[str]) -> tuple[str, list[list[str]]]:
    """The one that cuts the most lines into equally many cells, and those lines so cut."""

    def cut(separator: str) -> list[list[str]]:
        split = [line.strip() for line in lines] if separator == " " else lines
        rows = csv.reader(split, delimiter=separator, skipinitialspace=True)
        return [row for row in rows if "".join(row).strip() or len(row) > 1]

    def evenness(separator: str) -> int:
        counts = [len(row) for row in cut(separator)]
        usual, times = max(Counter(counts).items(), key=lambda item: (item[1], item[0]), default=(1, 0))
        return 0 if usual == 1 else 2 * times - len(counts[counts.index(usual) :]) + len(lines)

    best = max(_SEPARATORS, key=evenness)
    if not evenness(best):
        best = " " if evenness(" ") else ","
    return best, cut(best)


def _sheet(file: File, heading: re.Pattern[str], notes: list[str]) -> list[Column]:
    import openpyxl

    def has_heading(rows: list[list[Any]]) -> bool:
        return any(heading.fullmatch(folded(str(cell))) for row in rows for cell in row)

    file.archive()
    failures = (*ARCHIVE_FAULTS, LookupError, TypeError, ParseError)
    with file.read_as("an Excel workbook", *failures), warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(io.BytesIO(file.content), read_only=True, data_only=True)
        tops = {sheet.title: _cells(file, sheet, _TITLE_ROWS) for sheet in book.worksheets}
        filled = [title for title, rows in tops.items() if any(any(row) for row in rows)]
        if not filled:
            return []
        title = next((title for title in filled if has_heading(tops[title])), filled[0])
        if len(filled) > 1:
            others = some(quoted(other) for other in filled if other != title)
            notes.append(f"The sheet {quoted(title)} of {file.name} was read, and not {others}.")
        return [Column.of(cells) for cells in zip_longest(*_cells(file, book[title]))]


def _cells(file: File, sheet: Any, most_rows: int | None = None) -> list[list[str | None]]:
    # The size that a sheet declares is often wrong.
    sheet.reset_dimensions()
    rows, width = [], 1
    for row in islice(sheet.iter_rows(values_only=True), most_rows):
        width = max(width, len(row))
        rows.append([None if cell is None else _cell_text(cell) for cell in row])
        check_size(file.name, width * len(rows), "spreadsheet cells")
    return rows


def _cell_text(cell: Any) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
