"""Any supported file, folder or archive to `Contents`."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import GlassgraphError
from . import molecule_files, networks, table_files, tu_files
from .array_files import read_npz, read_saved
from .contents import Contents, Report
from .file import File, some
from .molecule_files import SMILES_COLUMN, Featurizer, molecule_contents
from .network_files import read_gml, read_markup
from .table import folded

_WHOLE_GRAPHS = {
    ".graphml": read_markup,
    ".gexf": read_markup,
    ".xml": read_markup,
    ".gml": read_gml,
    ".npz": read_npz,
    ".pt": read_saved,
    ".pth": read_saved,
}
_SMI, _SDF = (".smi", ".smiles", ".ism"), (".sdf", ".sd", ".mol")
SUFFIXES = (*table_files.SUFFIXES, *_SMI, *_SDF, *_WHOLE_GRAPHS)
_HEADING = re.compile(f"{SMILES_COLUMN.pattern}|{networks.EDGE_COLUMN.pattern}")


def read(
    path: str | Path,
    nodes: str | Path | None = None,
    report: Report | None = None,
    featurizer: Featurizer | None = None,
) -> Contents:
    """Read a data file, or a TU folder. `nodes` is a node table that goes with an edge table."""
    path = Path(path)
    files = _tu_folder(path) if path.is_dir() else [File.at(path)]
    return read_files(files, None if nodes is None else File.at(nodes), report, featurizer)


def read_files(
    files: Sequence[File],
    nodes: File | None = None,
    report: Report | None = None,
    featurizer: Featurizer | None = None,
) -> Contents:
    """One data file, the files of a TU data set, or an edge table and a node table."""
    # Many files are a TU data set. Unpacking them all would multiply the limit on an archive.
    members = list(files) if len(files) > 2 else [member for file in files for member in file.unpacked()]
    if nodes is None and any(member.name.endswith(tu_files.EDGES) for member in members):
        return tu_files.read_tu(members)
    if len(members) > 1:
        members = [file for file in members if file.suffix in SUFFIXES and "readme" not in file.name.lower()]
    if nodes is None and len(members) == 2 and len(found := _node_tables(members)) == 1:
        nodes, members = found[0], [file for file in members if file is not found[0]]
    if len(members) != 1:
        raise GlassgraphError(
            f"There are {len(members)} data files in {some(file.name for file in files)}. Give one, or an "
            "edge table and a node table that has “nodes” in its name."
        )
    return _read_one(members[0], nodes, report or (lambda share: None), featurizer)


def _read_one(file: File, nodes: File | None, report: Report, featurizer: Featurizer | None) -> Contents:
    if nodes is not None:
        tables = [file, *nodes.unpacked()]
        if len(tables) != 2 or any(table.suffix not in table_files.SUFFIXES for table in tables):
            raise GlassgraphError(
                f"{nodes.name} does not go with {file.name}. Give nodes and edges as CSV, TSV or Excel."
            )
        edges = table_files.read_grid(file, networks.EDGE_COLUMN)
        return networks.from_tables(edges, networks.read_node_table(tables[1]))
    if file.suffix in _WHOLE_GRAPHS:
        return _WHOLE_GRAPHS[file.suffix](file)
    if file.suffix in _SMI:
        return molecule_contents(molecule_files.smi_table(file), report, featurizer)
    if file.suffix in _SDF:
        records, faults = molecule_files.sdf_table(file, lambda share: report(share / 2))
        return molecule_contents(records, lambda share: report((1 + share) / 2), featurizer, faults)
    if file.suffix not in table_files.SUFFIXES:
        remedy = "Save it as .xlsx or CSV." if file.suffix in (".xls", ".ods", ".numbers") else ""
        raise GlassgraphError(
            f"{file.name} is not a kind of file that can be read. "
            + (remedy or f"Give one that ends in {', '.join(SUFFIXES)}, .gz or .zip.")
        )
    grid = table_files.read_grid(file, _HEADING)
    titles = [folded(cell) for cell in table_files.first_cells(grid)]
    if not networks.names_edges(grid) or any(map(SMILES_COLUMN.fullmatch, titles)):
        table = molecule_files.molecule_table(grid)
        if table is not None:
            return molecule_contents(table, report, featurizer)
    return networks.from_tables(grid, None)


def _node_tables(pair: list[File]) -> list[File]:
    """By name, or else by having no source and target."""
    if any(file.suffix not in table_files.SUFFIXES for file in pair):
        return []
    return [file for file in pair if re.search("node|vert", file.name.lower())] or [
        file for file in pair if not networks.names_edges(table_files.read_grid(file, networks.EDGE_COLUMN))
    ]


def _tu_folder(folder: Path) -> list[File]:
    """PyG keeps the files in raw/."""
    found = [*folder.glob(f"*{tu_files.EDGES}")] or [*folder.glob(f"raw/*{tu_files.EDGES}")]
    if not found:
        raise GlassgraphError(
            f"{folder} is not a TU data set: it has no file *{tu_files.EDGES}. Give a data file."
        )
    return [File.at(path) for part in tu_files.PARTS for path in found[0].parent.glob(f"*_{part}.txt")]
