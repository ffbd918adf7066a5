"""What only some methods give: LRP's ledger, and relevant walks."""

import json
from typing import Any

from dash import Dash, Input, Output, html

from ..explainers.method import find
from ..service.evidence import Evidence
from ..service.service import Service
from .widgets import Painted, bars, evidence_for, guarded, note, number


def layout() -> html.Div:
    return html.Div(id="accounts")


def connect(app: Dash, service: Service) -> None:
    @app.callback(Output("accounts", "children"), Input("painted", "data"), prevent_initial_call=True)
    def show(painted: Painted) -> Any:
        return guarded(lambda: _sections(evidence_for(service, painted)))


def _sections(evidence: Evidence) -> list[html.Section]:
    sections = []
    for method, walks in evidence.walks().items():
        traced = [{"data-walk": json.dumps(walk.nodes), "tabIndex": 0} for walk in walks]
        listed = bars([(walk.words, walk.relevance) for walk in walks], extras=traced)
        hint = "Point at a walk to see it in the graph." if walks else "No walk carries relevance."
        sections.append(_section("Top walks", method, listed, hint))
    for method, entries in evidence.ledgers().items():
        total, output = sum(value for _, value in entries), evidence.explanations[method].output
        balance = f"Together {number(total)}, of an output of {number(output)}."
        sections.append(_section("Where relevance went", method, bars(entries), balance))
    return sections


def _section(title: str, method: str, content: html.Div, remark: str) -> html.Section:
    head = [html.H2(title, className="eyebrow"), html.Span(find(method).title, className="muted clip")]
    return html.Section([html.Div(head, className="spread"), content, note(remark)], className="stack")
