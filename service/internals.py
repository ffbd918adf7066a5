"""Activation maps and weight maps, cut to a size that a heat map can show."""

from dataclasses import dataclass

from torch import Tensor

from ..errors import GlassgraphError
from .cache import ResultCache, cache_key
from .directory import Directory
from .subject import Subject

MOST_ROWS = 40
MOST_COLUMNS = 64


@dataclass(frozen=True)
class Matrix:
    values: list[list[float]]
    rows: list[str]
    columns: list[str]
    shape: tuple[int, int]
    """Before it was cut."""


@dataclass(frozen=True)
class Choice:
    """The maps that there are, and the chosen one."""

    names: list[str]
    name: str
    matrix: Matrix


def activation_map(cache: ResultCache, subject: Subject, name: str | None, drawn: list[int]) -> Choice:
    """One layer's states on the subject's field: nodes × channels, the `drawn` nodes first."""
    case, directory = subject.case, Directory(subject.case, subject.index)
    key = cache_key(case.fingerprint, "activations", index=subject.index)
    maps = {
        f"Layer {found.layer}" + (f", {found.node_type}" if found.node_type else ""): found
        for found in cache.fetch(key, lambda: case.activations(subject.index))
    }
    name = _chosen(name, list(maps), "node states")
    nodes = [directory.flat(maps[name].node_type, node) for node in maps[name].nodes.tolist()]
    values = maps[name].values
    rows = sorted(sorted(range(len(nodes)), key=lambda row: nodes[row] not in drawn)[:MOST_ROWS])
    columns = _largest(values[rows].T, MOST_COLUMNS)
    titles = [directory.short_title(nodes[row]) for row in rows]
    return Choice(list(maps), name, _matrix(values, rows, columns, titles, list(map(str, columns))))


def weight_map(subject: Subject, name: str | None) -> Choice:
    """One weight matrix as it is stored, which for a linear layer is outputs × inputs."""
    weights = subject.case.weights()
    name = _chosen(name, list(weights), "weight matrices")
    values = weights[name]
    rows, columns = _largest(values, MOST_ROWS), _largest(values.T, MOST_COLUMNS)
    return Choice(
        list(weights), name, _matrix(values, rows, columns, list(map(str, rows)), list(map(str, columns)))
    )


def _chosen(name: str | None, names: list[str], what: str) -> str:
    if not names:
        raise GlassgraphError(f"This model has no {what} to show.")
    return name if name is not None and name in names else names[0]


def _largest(values: Tensor, count: int) -> list[int]:
    """The rows of largest norm, in their own order."""
    return sorted(values.double().norm(dim=1).topk(min(count, len(values))).indices.tolist())


def _matrix(
    values: Tensor, rows: list[int], columns: list[int], row_names: list[str], column_names: list[str]
) -> Matrix:
    return Matrix(
        values[rows][:, columns].tolist(), row_names, column_names, (values.size(0), values.size(1))
    )
