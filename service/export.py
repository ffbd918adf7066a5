"""Explanations as JSON or CSV, with the user's own numbers and names."""

import csv
import io
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import orjson
from torch import Tensor

from ..engine.graph import Level
from ..explanation import Explanation, HeteroExplanation
from ..studies.report import as_text
from .directory import Directory
from .indices import format_index
from .subject import Subject

COLUMNS = ["kind", "type", "node", "edge", "source", "target", "feature", "name", "score"]
PANE_COLUMNS = ["pane", "case", "index", "method", "explains", "stage"]

Row = dict[str, Any]
Shown = tuple[Subject, Explanation, str]
"""A pane: whose numbers and names it uses, its result, and whether it is "before" or "after" the edits."""


def to_json(subject: Subject, whole: Explanation | HeteroExplanation) -> str:
    return _json(_record(subject, whole.flat))


def to_csv(subject: Subject, whole: Explanation | HeteroExplanation) -> str:
    """A row for each score."""
    return _csv(COLUMNS, _rows(subject, whole.flat))


def panes_to_json(subject: Subject, panes: Sequence[Shown]) -> str:
    records = [
        _record(drawn, explanation) | {"edits": subject.view.edits if stage == "after" else []}
        for drawn, explanation, stage in panes
    ]
    return _json({"address": subject.view.address(), "panes": records})


def panes_to_csv(panes: Sequence[Shown]) -> str:
    rows = []
    for at, (drawn, explanation, stage) in enumerate(panes, 1):
        explained = drawn.case.class_names_of(drawn.index)[explanation.target]
        values = (at, drawn.case.name, format_index(drawn.index), explanation.method, explained, stage)
        about = dict(zip(PANE_COLUMNS, values, strict=True))
        rows += [about | row for row in _rows(drawn, explanation)]
    return _csv(PANE_COLUMNS + COLUMNS, rows)


def _record(subject: Subject, explanation: Explanation) -> dict[str, Any]:
    return {
        "case": subject.case.name,
        "index": format_index(subject.index),
        "method": explanation.method,
        "settings": dict(explanation.settings),
        "target": explanation.target,
        "target_name": subject.case.class_names_of(subject.index)[explanation.target],
        "versus": explanation.versus,
        "output": explanation.output,
        "ledger": None if explanation.ledger is None else dict(explanation.ledger),
        "details": dict(explanation.details),
        **{f"{kind}s": rows for kind, rows in _tables(subject, explanation).items()},
    }


def _json(content: object) -> str:
    return orjson.dumps(content, default=Tensor.tolist, option=orjson.OPT_APPEND_NEWLINE).decode()


def _rows(subject: Subject, explanation: Explanation) -> list[Row]:
    tables = _tables(subject, explanation)
    return [{"kind": kind} | row for kind, rows in tables.items() for row in rows if row["score"] is not None]


def _csv(columns: list[str], rows: list[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: as_text(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def _tables(subject: Subject, explanation: Explanation) -> dict[str, list[Row]]:
    directory = Directory(subject.case, subject.index)
    ids, pairs = explanation.nodes.tolist(), explanation.edge_index.T.tolist()
    nodes = [_node(directory, node) for node in ids]
    edges = [_edge(directory, *edge) for edge in zip(explanation.edges.tolist(), pairs, strict=True)]
    name_of, columns = cache(directory.name), cache(subject.case.feature_columns)
    symbol_of = directory.depiction.symbols.__getitem__ if directory.depiction else name_of
    edge_types = [directory.locate_edge(max(edge, 0))[0] for edge in explanation.edges.tolist()]

    def feature(level: Level, key: Any, column: int, score: float) -> Row:
        names = columns(level, key)
        return {"feature": column, "name": names[column] if column < len(names) else None, "score": score}

    def edge_name(pair: list[int]) -> str | None:
        source, target = map(name_of, pair)
        return None if source is None or target is None else f"{source} → {target}"

    return {
        "node": [
            {**row, "name": symbol_of(node), "score": score}
            for row, node, score in zip(nodes, ids, _listed(explanation.node_scores, len(ids)), strict=True)
        ],
        "edge": [
            {**row, "name": edge_name(pair), "score": score}
            for row, pair, score in zip(
                edges, pairs, _listed(explanation.edge_scores, len(pairs)), strict=True
            )
        ],
        "self_loop": [
            {**row, "name": symbol_of(node), "score": score}
            for row, node, score in zip(nodes, ids, _listed(explanation.self_scores, len(ids)), strict=True)
            if score
        ],
        "feature": [
            nodes[at] | feature("node", nodes[at].get("type"), column, score)
            for at, column, score in _entries(explanation.feature_scores)
        ],
        "edge_feature": [
            edges[at] | feature("edge", edge_types[at], column, score)
            for at, column, score in _entries(explanation.edge_feature_scores)
        ],
        "graph_feature": [
            feature("graph", None, column, score)
            for column, score in enumerate(_listed(explanation.graph_feature_scores, 0))
            if score is not None
        ],
    }


def _node(directory: Directory, node: int) -> Row:
    kind, number = directory.locate(node)
    return ({"type": directory.node_types[kind]} if directory.node_types else {}) | {"node": number}


def _edge(directory: Directory, flat_column: int, pair: list[int]) -> Row:
    # An edge that an edit added has no column in the user's graph.
    kind, column = directory.locate_edge(flat_column) if flat_column >= 0 else (None, None)
    source, target = (directory.locate(node)[1] for node in pair)
    return ({"type": "__".join(kind)} if kind else {}) | {"edge": column, "source": source, "target": target}


def _listed(scores: Tensor | None, count: int) -> list[float | None]:
    return [None] * count if scores is None else list(scores.tolist())


def _entries(scores: Tensor | None) -> Iterator[tuple[int, int, float]]:
    """Row, column and value of each score that is not zero."""
    if scores is None:
        return iter(())
    sparse = scores.to_sparse().coalesce()
    kept = sparse.values() != 0
    return zip(*sparse.indices()[:, kept].tolist(), sparse.values()[kept].tolist(), strict=True)
