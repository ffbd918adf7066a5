"""One explanation as JSON or CSV, with the user's own numbers and names."""

import csv
import io
from collections.abc import Iterator
from typing import Any

import orjson
from torch import Tensor

from ..explanation import Explanation, HeteroExplanation
from .directory import Directory
from .indices import format_index
from .subject import Subject

COLUMNS = ["kind", "type", "node", "edge", "source", "target", "feature", "name", "score"]
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Row = dict[str, Any]


def flat(explanation: Explanation | HeteroExplanation) -> Explanation:
    """In one numbering for all node types."""
    return explanation.flat if isinstance(explanation, HeteroExplanation) else explanation


def to_json(subject: Subject, whole: Explanation | HeteroExplanation) -> str:
    case, explanation = subject.case, flat(whole)
    content = {
        "case": case.name,
        "index": format_index(subject.index),
        "method": explanation.method,
        "settings": dict(explanation.settings),
        "target": explanation.target,
        "target_name": case.class_names[explanation.target],
        "versus": explanation.versus,
        "output": explanation.output,
        "ledger": None if explanation.ledger is None else dict(explanation.ledger),
        "details": dict(explanation.details),
        **{f"{kind}s": rows for kind, rows in _tables(subject, explanation).items()},
    }
    return orjson.dumps(content, default=Tensor.tolist, option=orjson.OPT_APPEND_NEWLINE).decode()


def to_csv(subject: Subject, whole: Explanation | HeteroExplanation) -> str:
    """A row for each score."""
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS, lineterminator="\n")
    writer.writeheader()
    for kind, rows in _tables(subject, flat(whole)).items():
        for row in rows:
            if row["score"] is not None:
                writer.writerow({"kind": kind} | {name: _cell(value) for name, value in row.items()})
    return text.getvalue()


def _cell(value: object) -> object:
    """A spreadsheet would run a name such as `=1+1`. After an apostrophe, it is text."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def _tables(subject: Subject, explanation: Explanation) -> dict[str, list[Row]]:
    directory = Directory(subject.case, subject.index)
    makers = {"node": _nodes, "edge": _edges, "feature": _features, "edge_feature": _edge_features}
    return {kind: list(rows(directory, explanation)) for kind, rows in makers.items()}


def _nodes(directory: Directory, explanation: Explanation) -> Iterator[Row]:
    nodes = explanation.nodes.tolist()
    for node, score in zip(nodes, _listed(explanation.node_scores, len(nodes)), strict=True):
        name = directory.depiction.symbols[node] if directory.depiction else directory.name(node)
        yield _node(directory, node) | {"name": name, "score": score}


def _edges(directory: Directory, explanation: Explanation) -> Iterator[Row]:
    count = len(explanation.edges)
    for at, score in enumerate(_listed(explanation.edge_scores, count)):
        yield _edge(directory, explanation, at) | {"score": score}


def _features(directory: Directory, explanation: Explanation) -> Iterator[Row]:
    nodes = explanation.nodes.tolist()
    for at, feature, score in _entries(explanation.feature_scores):
        name = directory.feature_name(nodes[at], feature)
        yield _node(directory, nodes[at]) | {"feature": feature, "name": name, "score": score}


def _edge_features(directory: Directory, explanation: Explanation) -> Iterator[Row]:
    names = directory.case.edge_feature_names
    for at, feature, score in _entries(explanation.edge_feature_scores):
        name = names[feature] if isinstance(names, list | tuple) and feature < len(names) else None
        yield _edge(directory, explanation, at) | {"feature": feature, "name": name, "score": score}


def _node(directory: Directory, node: int) -> Row:
    kind, number = directory.locate(node)
    return ({"type": directory.node_types[kind]} if directory.node_types else {}) | {"node": number}


def _edge(directory: Directory, explanation: Explanation, at: int) -> Row:
    kind, column = directory.locate_edge(int(explanation.edges[at]))
    source, target = (directory.locate(node)[1] for node in explanation.edge_index[:, at].tolist())
    return ({"type": "__".join(kind)} if kind else {}) | {"edge": column, "source": source, "target": target}


def _listed(scores: Tensor | None, count: int) -> list[float | None]:
    return [None] * count if scores is None else list(scores.tolist())


def _entries(scores: Tensor | None) -> Iterator[tuple[int, int, float]]:
    """Row, column and value of each score that is not zero."""
    if scores is not None:
        sparse = scores.to_sparse().coalesce()
        for (row, column), score in zip(sparse.indices().T.tolist(), sparse.values().tolist(), strict=True):
            if score:
                yield row, column, score
