"""What a method returns, and how numbers on a program's rows become scores on nodes and edges."""

from collections.abc import Iterable
from dataclasses import dataclass
from dataclasses import field as default
from typing import Any

import numpy as np

from .arrays import Array
from .field import Field
from .plan import Step
from .program import Feed, Program
from .taps import Tap


@dataclass(frozen=True)
class SparseRows:
    """The non-zeros of a matrix, sorted by row and then by column."""

    rows: Array
    columns: Array
    values: Array
    width: int


@dataclass
class Scores:
    """Arrays or tensors aligned with `field.nodes` and `field.edges`. A method may leave any out."""

    node_scores: Any = None
    feature_scores: Any = None
    edge_scores: Any = None
    layer_edge_scores: Any = None
    self_scores: Any = None
    edge_feature_scores: Any = None
    graph_feature_scores: Any = None
    """Targets × the features of the whole graph."""
    ledger: dict[str, Array] | None = None
    """Each entry has a number for each target."""
    details: list[dict[str, Any]] = default(default_factory=list)
    """A dictionary for each target."""
    field: Field | None = None
    """The field that the scores belong to, if the method had to widen the one that it was given."""


def add_inputs(
    scores: Scores, field: Field, program: Program, numbers: Iterable[Array], *, squared: bool = False
) -> Array:
    """Sets feature and node scores from an array for each feed. Returns each target's graph-level total.

    A node's score is the sum of its features' scores, or of their squares.
    """
    blocks: dict[str, list[tuple[Feed, Array]]] = {"node": [], "edge": [], "graph": []}
    for feed, values in zip(program.feeds, numbers, strict=True):
        blocks[feed.source.attribute.level].append((feed, values))
    if blocks["node"]:
        sparse = not squared and any(feed.source.nonzeros for feed, _ in blocks["node"])
        matrix = scores.feature_scores = (_sparse if sparse else _dense)(
            field, field.nodes, blocks["node"], squared
        )
        if isinstance(matrix, SparseRows):
            scores.node_scores = np.bincount(matrix.rows, matrix.values, minlength=len(field.nodes))
        else:
            scores.node_scores = np.einsum("ij,ij->i", matrix, matrix) if squared else matrix.sum(1)
    if blocks["edge"]:
        scores.edge_feature_scores = _dense(field, field.edges, blocks["edge"], squared)
    if not blocks["graph"]:
        return np.zeros(field.count)
    scores.graph_feature_scores = _dense(field, field.graphs, blocks["graph"], squared)
    total: Array = scores.graph_feature_scores.sum(1)
    return total


def _by_column(field: Field, feed: Feed, values: Array, squared: bool) -> tuple[Array, Array]:
    """A dense feed's numbers as rows × columns, and those columns' positions among the level's features."""
    source, first = feed.source, field.trace.columns[0][feed.source]
    if source.columns is None:
        return values.reshape(len(values), source.width), np.arange(first, first + source.width)
    count = len(source.columns)
    embedded = values.reshape(len(values), count, source.tensor.shape[1:].numel() // count)
    has_direction = squared and embedded.shape[2] > 1
    return np.linalg.norm(embedded, axis=2) if has_direction else embedded.sum(2), first + source.columns


def _dense(field: Field, keys: Array, blocks: list[tuple[Feed, Array]], squared: bool) -> Array:
    width = field.trace.columns[1][blocks[0][0].source.attribute.level]
    feed, values = blocks[0]
    if len(blocks) == 1 and feed.source.columns is None and values.shape == (len(keys), width):
        return values
    matrix = np.zeros((len(keys), width), dtype=values.dtype)
    for feed, values in blocks:
        rows, first = keys.searchsorted(feed.owners), field.trace.columns[0][feed.source]
        if feed.entry_rows is not None and feed.entry_columns is not None:
            matrix[rows[feed.entry_rows], first + feed.entry_columns] += values
            continue
        block, columns = _by_column(field, feed, values, squared)
        if feed.source.columns is None:
            matrix[rows, first : first + feed.source.width] += block
        else:
            np.add.at(matrix, (rows[:, None], columns), block)
    return matrix


def _sparse(field: Field, keys: Array, blocks: list[tuple[Feed, Array]], squared: bool) -> SparseRows:
    parts = []
    for feed, values in blocks:
        rows = keys.searchsorted(feed.owners)
        if feed.entry_rows is not None and feed.entry_columns is not None:
            parts.append(
                (rows[feed.entry_rows], field.trace.columns[0][feed.source] + feed.entry_columns, values)
            )
        else:
            block, columns = _by_column(field, feed, values, squared)
            at = block.nonzero()
            parts.append((rows[at[0]], columns[at[1]], block[at]))
    width = field.trace.columns[1]["node"]
    if len(parts) == 1:
        return SparseRows(*parts[0], width)
    rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
    cells, inverse = np.unique(rows * width + columns, return_inverse=True)
    return SparseRows(cells // width, cells % width, np.bincount(inverse, values), width)


def by_layer(field: Field, messages: Iterable[tuple[Tap, int, Step, Array]]) -> tuple[Array, Array]:
    """Sums a number for each message into layers × edges, and layers × nodes for added self-loops."""
    edges, size = len(field.edges), len(field.edges) + len(field.nodes) + 1
    table = np.zeros((field.trace.depth, size))
    for tap, layer, step, values in messages:
        table[layer] += np.bincount(field.places(tap, step), values, minlength=size)
    return table[:, :edges], table[:, edges:-1]


def add_messages(scores: Scores, field: Field, gates: Iterable[Step], numbers: Iterable[Array]) -> None:
    """Sets edge and self scores from each message gate's numbers: one for each row, or for each entry."""
    if field.trace.taps:
        pairs = zip(gates, numbers, strict=True)
        rows = ((step, row_sums(each, step.value.axis if each.ndim > 1 else 0)) for step, each in pairs)
        edges, loops = by_layer(field, ((s.value.site, s.value.depth - 1, s, sums) for s, sums in rows))
        scores.layer_edge_scores, scores.edge_scores, scores.self_scores = edges, edges.sum(0), loops.sum(0)


def add_scored(
    scores: Scores, field: Field, program: Program, numbers: list[Array], *, squared: bool = False
) -> Array:
    """`add_inputs` and `add_messages`, from an array for each slot of `plan.scored`."""
    count = len(program.feeds)
    messages = (each * each for each in numbers[count:]) if squared else numbers[count:]
    add_messages(scores, field, program.plan.message_gates, messages)
    return add_inputs(scores, field, program, numbers[:count], squared=squared)


def row_sums(values: Array, axis: int | None) -> Array:
    """One number for each row, or one in all where there are no rows."""
    sums: Array = np.einsum(values, range(values.ndim), [] if axis is None else [axis])
    return sums.reshape(-1)


def on_explained_node(field: Field, columns: Array, values: Array) -> Array:
    """Scores of whole feature columns as nodes × features: on the explained node, or spread over a graph."""
    matrix = np.zeros((len(field.nodes), field.trace.columns[1]["node"]))
    rows = np.unique(field.nodes.searchsorted(field.focus[0])) if field.focus.size else np.arange(len(matrix))
    matrix[rows[:, None], columns] = values / len(rows)
    return matrix
