"""Molecules from a table with a SMILES column, a .smi file or an SDF file."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from torch_geometric.data import Data

from ..errors import GlassgraphError
from .catalog import FEATURIZERS
from .contents import NAME_COLUMN, Contents, Report
from .file import File, check_size, quoted, some
from .graph_set import GraphSet
from .molecules import ATOM_FEATURES, BOND_FEATURES, MAX_ATOMS, featurize, parse
from .ordered_smiles import readable, smiles_in_order
from .table import Column, Table, folded
from .table_files import first_cells, named, read_grid

Featurizer = Callable[[str], Any]

SMILES_COLUMN = re.compile(r".*smiles.*|smi")
_ID_COLUMN = re.compile(r".*id|cas.*|compound|molecule|drug")
_SAMPLE = 50
_PROPERTY = re.compile(r"^>[^<\n]*<([^>\n]*)>[^\n]*\n((?:[^\n]+\n)*)", re.MULTILINE)


def molecule_table(grid: Table) -> Table | None:
    """The table with its SMILES column named so, or None if it has no such column."""
    if any(SMILES_COLUMN.fullmatch(folded(cell)) for cell in first_cells(grid)):
        table = named(grid)
        found = table.matching(re.compile("smiles")) or table.matching(SMILES_COLUMN)
        if len(found) > 1:
            found = [name for name in found if _holds_smiles(table.columns[name])] or found
    else:
        places = [place for place, column in grid.columns.items() if _holds_smiles(column)]
        if not places:
            return None
        first = dict(zip(grid.columns, first_cells(grid), strict=True))
        table = named(grid, has_header=not _is_smiles(first[places[0]]))
        found = [name for place, name in zip(grid.columns, table.columns, strict=True) if place in places]
    if len(found) > 1:
        raise GlassgraphError(
            f"{grid.name} has several columns of SMILES: {some(map(quoted, found))}. "
            "Name the one that is meant “smiles”."
        )
    return replace(table, columns={"smiles" if n == found[0] else n: c for n, c in table.columns.items()})


def smi_table(file: File) -> Table:
    """A SMILES and a name on each line, or a table if there is a header."""
    lines = [(number, line.split(maxsplit=1)) for number, line in enumerate(file.text().splitlines(), 1)]
    lines = [(number, words) for number, words in lines if words and not words[0].startswith("#")]
    if any(SMILES_COLUMN.fullmatch(words[0].casefold()) for _, words in lines[:_SAMPLE]):
        table = molecule_table(read_grid(file, SMILES_COLUMN))
        if table is not None:
            return table
    columns = {
        "smiles": Column.of([words[0] for _, words in lines]),
        "name": Column.of(["".join(words[1:]) for _, words in lines]),
    }
    return Table(file.name, columns, np.array([number for number, _ in lines], dtype=int), "line")


def sdf_table(file: File, report: Report) -> tuple[Table, dict[int, str]]:
    """Each record's SMILES, title and properties, and by row what is wrong with those that have no SMILES."""
    from rdkit import Chem, rdBase

    text = file.text().replace("\r\n", "\n").replace("\r", "\n")
    records = re.split(r"^\$\$\$\$.*\n?", text, flags=re.MULTILINE)
    records = [record for record in records if record.strip()]
    check_size(file.name, len(records), "graphs")
    rows: list[dict[str, str]] = []
    faults = {}
    for row, record in enumerate(records):
        block, end, rest = record.partition("M  END")
        properties = dict(_PROPERTY.findall(rest + "\n"))
        smiles = ""
        # A line for each atom and bond, hydrogens included. Parsing a huge ring system is slow.
        if block.count("\n") > 8 * MAX_ATOMS:
            faults[row] = f"The molecule has more than {MAX_ATOMS} atoms, which is the limit."
        else:
            with rdBase.BlockLogs():
                molecule = Chem.MolFromMolBlock(block + end)
                smiles = "" if molecule is None else smiles_in_order(molecule)
            if not smiles:
                faults[row] = "RDKit cannot read its structure."
        rows.append({"name": block.partition("\n")[0], **properties, "smiles": smiles})
        if row % 64 == 0:
            report(row / len(records))
    names = dict.fromkeys(["smiles", *(name for row in rows for name in row)])
    check_size(file.name, len(names), "columns")
    check_size(file.name, len(names) * len(rows), "values")
    columns = {name: Column.of([row.get(name) for row in rows]) for name in names}
    return Table(file.name, columns, np.arange(1, len(rows) + 1), "record"), faults


def molecule_contents(
    table: Table, report: Report, featurizer: Featurizer | None = None, faults: dict[int, str] | None = None
) -> Contents:
    """Rows that give no molecule are listed in `skipped`, and leave the table."""
    check_size(table.name, len(table), "graphs")
    featurizer = featurizer or featurize
    naming = [n for n in table.matching(NAME_COLUMN) + table.matching(_ID_COLUMN) if _is_name(table, n)]
    names = table.columns[naming[0]].cells() if naming else None
    molecules, kept, skipped = [], [], []
    for row, smiles in enumerate(table.columns["smiles"].cells()):
        try:
            molecule = with_smiles(featurizer, smiles)
        except GlassgraphError as error:
            skipped.append(f"{table.place(row)}: {(faults or {}).get(row, error)}")
            continue
        finally:
            if row % 64 == 0:
                report(row / len(table))
        molecule.smiles = readable(smiles)
        if names is not None:
            molecule.name = names[row] or molecule.smiles
        molecules.append(molecule)
        kept.append(row)
    if not molecules:
        cause = f" In {skipped[0]}" if skipped else ""
        raise GlassgraphError(f"{table.name} has no molecule that can be read.{cause}")
    table = table.take(np.array(kept))
    spellings = table.columns["smiles"].cells()
    if any(molecule.smiles != smiles for molecule, smiles in zip(molecules, spellings, strict=True)):
        # Graphs that are batched together need the same attributes.
        for molecule, smiles in zip(molecules, spellings, strict=True):
            molecule.smiles_in_order = smiles
    graphs = GraphSet(molecules)
    ours = [name for name in ("atoms_and_bonds_2", "atoms_and_bonds") if FEATURIZERS[name] is featurizer]
    if ours:
        graphs = replace(
            graphs,
            feature_names=ATOM_FEATURES,
            edge_feature_names=BOND_FEATURES,
            featurizer=ours[0],
        )
    return Contents(table.name, "graph", graphs, table, notes=table.notes, skipped=skipped)


def with_smiles(featurizer: Featurizer, smiles: str) -> Data:
    """What a featuriser gives, behind our checks, and with the SMILES from which the page draws."""
    if featurizer is not featurize:
        parse(smiles)
    try:
        molecule = featurizer(smiles)
    except GlassgraphError:
        raise
    except Exception as error:
        raise GlassgraphError(f"The featuriser fails on {quoted(smiles)}: {error!r}. Correct it.") from error
    if not isinstance(molecule, Data):
        raise GlassgraphError(f"The featuriser gives no `Data` for {quoted(smiles)}. Correct it.")
    molecule.smiles = smiles
    return molecule


def _is_name(table: Table, name: str) -> bool:
    return 2 * len(table.columns[name].texts) > len(table)


def _is_smiles(text: str) -> bool:
    try:
        parse(text)
    except GlassgraphError:
        return False
    return True


def _holds_smiles(column: Column) -> bool:
    """Letters such as B, C and N are SMILES too, so most must be longer than that."""
    sample = [text for text in column.texts[:_SAMPLE] if text]
    return 2 * sum(len(text) > 1 and _is_smiles(text) for text in sample) > len(sample)
