"""One graph from a table of edges and a table of nodes. Every network format ends here."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from ..errors import GlassgraphError
from .contents import NAME_COLUMN, Contents
from .file import File, check_size, quoted, some
from .graph_set import GraphSet
from .table import Array, Column, Table, folded
from .table_files import first_cells, named, read_grid

_END = r"(# ?)?(?:{})(?:[ _.-]?(?:node)?[ _.-]?(?:id|name)?)"
_SOURCE = re.compile(_END.format("source|src|from|head|sender|u|(?:node|id)[ _]?[1a]"))
_DESTINATION = re.compile(_END.format("target|dst|dest|destination|to|tail|receiver|v|(?:node|id)[ _]?[2b]"))
EDGE_COLUMN = re.compile(f"{_SOURCE.pattern}|{_DESTINATION.pattern}")
_ID_COLUMN = re.compile(r"id|node|node[ _.-]?id")
_LIKELY_ID = re.compile(r".*id|.*name|key|label|node|vertex|unnamed")
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?")
_WHOLE = re.compile(r"(-?\d+)[.,]0+")


def read_node_table(file: File) -> Table:
    grid = read_grid(file, _LIKELY_ID)
    if sum(bool(re.fullmatch(r"-?[\d.,]+", cell)) for cell in first_cells(grid)) == len(grid.columns):
        raise GlassgraphError(f"{file.name} has no header. Add a first row that names its columns.")
    return named(grid)


def from_tables(grid: Table, nodes: Table | None) -> Contents:
    """`grid` is an edge table whose header has yet to be found."""
    if len(grid.columns) < 2:
        raise GlassgraphError(
            f"{grid.name} has one column, and it holds no SMILES. Give molecules a column named “smiles”, or "
            "edges two named “source” and “target”."
        )
    edges = named(grid, _has_header(grid, nodes))
    ends = [*edges.matching(_SOURCE)[:1], *edges.matching(_DESTINATION)[:1]]
    if len(ends) < 2:
        ends = [name for name in edges.columns if name != "unnamed"][:2]
        if len(ends) < 2 or not (
            nodes or np.any(pd.Index(edges.columns[ends[0]].texts).isin(_ids(edges, ends[1])))
        ):
            raise _neither(grid)
        edges = replace(
            edges, notes=[*edges.notes, f"Edges run from {quoted(ends[0])} to {quoted(ends[1])}."]
        )
    return network(edges, ends, nodes, None if nodes is None else _id_column(nodes, edges, ends))


def network(
    edges: Table, ends: list[str], nodes: Table | None, id_column: str | None, directed: bool | None = None
) -> Contents:
    """Nodes are in the node table's order, then in the order in which the edges name them."""
    check_size(edges.name, len(edges), "edges")
    notes = [*edges.notes, *(nodes.notes if nodes else [])]
    edges, skipped = _filled(edges, ends, "it lacks a source or a target")
    if not len(edges):
        raise GlassgraphError(f"{edges.name} has no edges. Give a graph with some.")
    source, destination = (edges.columns[name] for name in ends)
    positions, mentioned = pd.factorize(np.concatenate([source.texts, destination.texts]))
    if nodes is None or id_column is None:
        numbers, ids = np.arange(len(mentioned)), mentioned
        table = Table(edges.name, {}, np.arange(1, len(ids) + 1), "node")
        notes += _near_twins(ids)
    else:
        nodes, nameless = _filled(nodes, [id_column], "it has no id")
        nodes, totals = _without_totals(nodes, id_column, mentioned)
        skipped += [f"{nodes.name}, {entry}" for entry in nameless + totals]
        ids = _unique_ids(nodes, id_column)
        numbers = _look_up(mentioned, ids)
        strangers = mentioned[numbers < 0]
        numbers[numbers < 0] = np.arange(len(ids), len(ids) + len(strangers))
        ids, table = np.concatenate([ids, strangers]), _padded(nodes.without(id_column), len(strangers))
        if len(strangers):
            notes.append(
                f"{len(strangers):,} nodes have edges but are not listed in {nodes.name}, so they have no "
                f"attributes: {some(map(quoted, strangers))}."
            )
        if len(alone := ids[np.bincount(numbers, minlength=len(ids)) == 0]):
            notes.append(f"Nodes with no edge ({len(alone):,}): {some(map(quoted, alone), 3)}.")
    check_size(edges.name, len(ids), "nodes")
    of_source, of_destination = np.split(numbers[positions], [len(source.texts)])
    edge_index = np.stack([of_source[source.codes], of_destination[destination.codes]])
    data = Data(edge_index=torch.from_numpy(edge_index), num_nodes=len(ids))
    graphs = GraphSet(data, node_names=_names(table, ids))
    return Contents(edges.name, "node", graphs, table, edges.without(*ends), None, directed, notes, skipped)


def names_edges(grid: Table) -> bool:
    return sum(bool(EDGE_COLUMN.fullmatch(folded(cell))) for cell in first_cells(grid)) >= 2


def _ids(table: Table, name: str) -> Array:
    return table.columns[name].texts


def _has_header(grid: Table, nodes: Table | None) -> bool:
    cells = first_cells(grid)
    if names_edges(grid) or not cells[0]:
        return True
    pair = list(grid.columns.values())[:2]
    if all(cell.lstrip("-").isdigit() for cell in cells[:2]):
        return False
    # A name that comes back, or that the node table has, is a node's.
    counts = [column.counts()[column.texts == cell].sum() for column in pair for cell in cells[:2]]
    if sum(counts) > 2 or (nodes and any(cells[0] in column.texts for column in nodes.columns.values())):
        return False
    if nodes or all(text.lstrip("-").isdigit() for text in pair[0].texts[1:20] if text):
        return True
    raise _neither(grid)


def _neither(grid: Table) -> GlassgraphError:
    return GlassgraphError(
        f"{grid.name} starts with {some(map(quoted, first_cells(grid)))}, which names neither molecules nor "
        "edges. Give molecules a column named “smiles”, or edges two named “source” and “target”. "
        "A table of nodes needs its edges beside it."
    )


def _id_column(nodes: Table, edges: Table, ends: list[str]) -> str:
    """The column that knows most of the edges' ends. One that is called an id need only know half."""
    wanted = np.concatenate([_ids(edges, name)[:1000] for name in ends])
    shares = {}
    for name in dict.fromkeys([*nodes.matching(_ID_COLUMN), *nodes.matching(_LIKELY_ID), *nodes.columns]):
        if 2 * len(_ids(nodes, name)) >= len(nodes) or _ID_COLUMN.fullmatch(folded(name)):
            shares[name] = (_look_up(wanted, _ids(nodes, name)) >= 0).mean()
            if shares[name] == 1 or (shares[name] > 0.5 and _ID_COLUMN.fullmatch(folded(name))):
                return name
    best = max(shares, key=shares.__getitem__, default=None)
    if best is None or shares[best] < 0.1:
        raise GlassgraphError(
            f"No column of {nodes.name} holds the ids that {edges.name} uses, such as "
            f"{some(map(quoted, wanted[:3]))}. Give the node table a column “id” with those."
        )
    return best


def _loose(text: str) -> str:
    """A spreadsheet changes 7 into 7.0, and people change letter case."""
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else folded(text)


def _look_up(wanted: Array, ids: Array) -> Array:
    """Each wanted id's position, or -1. A loose match counts only if there is exactly one."""
    numbers: Array = pd.Index(ids, dtype=object).get_indexer(pd.Index(wanted, dtype=object))
    if (lost := np.flatnonzero(numbers < 0)).size:
        loose: dict[str, int] = {}
        for position, key in enumerate(map(_loose, ids)):
            loose[key] = -1 if key in loose else position
        numbers[lost] = [loose.get(_loose(text), -1) for text in wanted[lost]]
    return numbers


def _near_twins(ids: Array) -> list[str]:
    seen: dict[str, str] = {}
    twins = [
        f"{quoted(twin)} and {quoted(text)}"
        for text in ids
        if not text.isdigit() and (twin := seen.setdefault(text.casefold(), text)) != text
    ]
    return [f"Ids that differ only in letter case are separate nodes: {some(twins, 3)}."] if twins else []


def _filled(table: Table, names: list[str], fault: str) -> tuple[Table, list[str]]:
    if not any("" in _ids(table, name) for name in names):
        return table, []
    empty = np.logical_or.reduce([(_ids(table, name) == "")[table.columns[name].codes] for name in names])
    return table.take(~empty), [f"{table.place(row)}: {fault}." for row in np.flatnonzero(empty)]


def _without_totals(nodes: Table, name: str, mentioned: Array) -> tuple[Table, list[str]]:
    """As a node, a spreadsheet's row of totals would distort the scale of every feature."""
    column, count = nodes.columns[name], len(nodes)
    while (
        count
        and _TOTAL.fullmatch(folded(text := column.texts[column.codes[count - 1]]))
        and text not in mentioned
    ):
        count -= 1
    totals = [f"{nodes.place(row)}: it sums up the table." for row in range(count, len(nodes))]
    return nodes.take(slice(count)) if totals else nodes, totals


def _unique_ids(nodes: Table, name: str) -> Array:
    column = nodes.columns[name]
    if len(column.texts) < len(nodes):
        rows = np.flatnonzero(column.codes == column.counts().argmax())
        raise GlassgraphError(
            f"{nodes.name} has the id {quoted(column.cells()[rows[0]])} twice, in {nodes.place(rows[0])} and "
            f"{nodes.place(rows[1])}. Keep one, or give each its own id."
        )
    ids: Array = column.texts[column.codes]
    return ids


def _padded(table: Table, count: int) -> Table:
    if not count:
        return table
    columns = {name: Column.of([*column.cells(), *[""] * count]) for name, column in table.columns.items()}
    return replace(table, columns=columns, rows=np.concatenate([table.rows, np.zeros(count, int)]))


def _names(table: Table, ids: Array) -> list[str]:
    for name in table.matching(NAME_COLUMN) + table.matching(re.compile("label")):
        column = table.columns[name]
        if 2 * len(column.texts) > len(table) and len(table) > 1:
            return [cell or own for cell, own in zip(column.cells(), ids, strict=True)]
    names: list[str] = ids.tolist()
    return names
