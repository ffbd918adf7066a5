"""The names and values of the columns that a method scores, beside their scores."""

from typing import Any

from torch import Tensor

from ..engine.graph import Level
from ..explanation import Explanation
from .directory import Directory
from .predictions import number

MOST_FEATURES = 10

Entries = list[tuple[str, float]]


def top_features(directory: Directory, explanation: Explanation, node: int) -> Entries:
    if explanation.feature_scores is None:
        return []
    kind, row = directory.locate(node)
    scores = _row(explanation.feature_scores, explanation.nodes == node)
    return _largest(
        directory, scores, "node", directory.node_types[kind] if directory.node_types else None, row
    )


def top_edge_features(directory: Directory, explanation: Explanation) -> Entries:
    """Those of the explained edge."""
    column = directory.explained_edge
    if explanation.edge_feature_scores is None or column is None:
        return []
    scores = _row(explanation.edge_feature_scores, explanation.edges == column)
    return _largest(directory, scores, "edge", *directory.locate_edge(column))


def top_graph_features(directory: Directory, explanation: Explanation) -> Entries:
    scores = explanation.graph_feature_scores
    return [] if scores is None else _largest(directory, scores.flatten(), "graph", None, 0)


def graph_values(directory: Directory) -> dict[str, float]:
    """The inputs of the whole graph, by name."""
    names = directory.columns("graph", None)
    return {names[at]: value for at, value in sorted(_values(directory, "graph", None, 0).items())}


def graph_share(explanation: Explanation) -> float:
    """How much of all the features' scores, by size, the whole graph's features hold."""
    own = explanation.graph_feature_scores
    if own is None:
        return 0.0
    nodes = explanation.node_scores if explanation.feature_scores is None else explanation.feature_scores
    total = sum(float(s.abs().sum()) for s in (own, nodes, explanation.edge_feature_scores) if s is not None)
    return float(own.abs().sum()) / (total or 1)


def _row(scores: Tensor, chosen: Tensor) -> Tensor:
    return scores.index_select(0, chosen.nonzero()[:, 0]).to_dense().reshape(-1)


def _largest(directory: Directory, scores: Tensor, level: Level, key: Any, row: int) -> Entries:
    """A value of 1 goes without saying, as for a word that is present."""
    names, values = directory.columns(level, key), _values(directory, level, key, row)
    order = scores.abs().argsort(descending=True, stable=True)[:MOST_FEATURES].tolist()
    return [
        (names[at] if values.get(at, 1) == 1 else f"{names[at]} = {number(values[at])}", float(scores[at]))
        for at in order
        if scores[at]
    ]


def _values(directory: Directory, level: Level, key: Any, row: int) -> dict[int, float]:
    """By column. Whole numbers that the model looks up stand for words or categories, and are left out."""
    values: dict[int, float] = {}
    for source, start in directory.case.field(directory.index).trace.columns[0].items():
        attribute = source.attribute
        if (attribute.level, attribute.span.key) != (level, key) or source.columns is not None:
            continue
        table = directory.structure.store(key).get(attribute.name)
        if isinstance(table, Tensor) and (level == "graph" or row < len(table)):
            numbers = (table if level == "graph" else table[row]).to_dense().flatten().tolist()
            values |= enumerate(numbers, start) if len(numbers) == source.width else ()
    return values
