"""Scores that no pane draws: of a group, of a graph's or an edge's features, of walks, and LRP's ledger."""

import json
from typing import Any

from dash import Dash, Input, Output, html

from ..explainers.method import find
from ..service.evidence import Evidence
from ..service.service import Service
from .navigation import link
from .sent import Painted
from .widgets import bars, evidence_for, guarded, note, number

MOST_NAMED = 5


def layout() -> html.Div:
    return html.Div(id="accounts")


def connect(app: Dash, service: Service) -> None:
    @app.callback(Output("accounts", "children"), Input("painted", "data"))
    def show(painted: Painted) -> Any:
        return guarded(lambda: _sections(evidence_for(service, painted)))


def _sections(evidence: Evidence) -> list[html.Section]:
    sections = []
    if group := evidence.subject.view.group:
        joint = guarded(lambda: bars(evidence.joint_relevance()))
        names = ", ".join(map(evidence.directory.short_title, evidence.directory.among(group[:MOST_NAMED])))
        remark = f"{len(group)} chosen: {names}{'…' * (len(group) > MOST_NAMED)}"
        sections.append(_section("Joint relevance", link("Clear", group=[]), joint, remark))
    for method, paths in evidence.kept_paths().items():
        rows = [html.Div(words, className="path", **_traced(nodes)) for nodes, words in paths]
        hint = (
            "Point at a path to follow it. An arrow's number is its layer."
            if paths
            else "No kept message arrives."
        )
        sections.append(_section("Kept paths", _name(method), html.Div(rows, className="paths"), hint))
    for method, entries in evidence.sources().items():
        grouped = any(title.startswith("Neighbours:") for title, _ in entries)
        hint = f"Neighbours are grouped by their true {evidence.subject.case.task.target_noun}." * grouped
        sections.append(_section("Itself or its neighbours", _name(method), bars(entries), hint))
    beyond = {"Features of this edge": evidence.edge_features(), "Graph features": evidence.graph_features()}
    for title, by_method in beyond.items():
        for method, entries in by_method.items():
            sections.append(
                _section(title, _name(method), bars(entries), "Every feature scores 0." * (not entries))
            )
    for method, walks in evidence.walks().items():
        traced = [_traced(walk.nodes) for walk in walks]
        listed = bars([(walk.words, walk.relevance) for walk in walks], extras=traced)
        hint = "Point at a walk to see it in the graph." if walks else "No walk carries relevance."
        sections.append(_section("Top walks", _name(method), listed, hint))
    for method, entries in evidence.ledgers().items():
        total, output = sum(value for _, value in entries), evidence.explanations[method].output
        balance = f"Together {number(total)}, of an output of {number(output)}."
        sections.append(_section("Where relevance went", _name(method), bars(entries), balance))
    return sections


def _traced(nodes: list[int]) -> dict[str, Any]:
    return {"data-walk": json.dumps(nodes), "tabIndex": 0}


def _name(method: str) -> html.Span:
    return html.Span(find(method).title, className="muted clip")


def _section(title: str, aside: Any, content: Any, remark: str) -> html.Section:
    head = html.Div([html.H2(title, className="eyebrow"), aside], className="spread")
    return html.Section([head, content, note(remark) if remark else None], className="stack")
