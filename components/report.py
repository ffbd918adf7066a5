"""Every method, and for those that do not apply to the case, the reason."""

from typing import Any

from dash import Dash, Input, Output, html

from ..service.methods import Verdict, traits, verdicts
from ..service.service import Service
from .widgets import card, guarded


def layout() -> html.Div:
    return html.Div(card("Methods on this model", html.Div(id="report")), className="cards")


def connect(app: Dash, service: Service) -> None:
    @app.callback(Output("report", "children"), Input("opened", "data"), Input("tabs", "value"))
    def show(name: str | None, tab: str) -> Any:
        if name is None or tab != "methods":
            return None
        return guarded(lambda: _table(verdicts(service.cases.open(name))))


def _table(found: list[Verdict]) -> html.Table:
    rows = [
        html.Tr(
            [
                html.Td(verdict.method.title),
                html.Td(html.Code(verdict.method.name)),
                html.Td(
                    html.Span(verdict.reason, className="refusal")
                    if verdict.reason
                    else verdict.method.meaning
                ),
                html.Td(", ".join(traits(verdict.method)[:3]), className="muted"),
            ]
        )
        for verdict in found
    ]
    head = html.Tr(
        [html.Th(title) for title in ("Method", "Name", "What it scores, or why it does not apply", "Kind")]
    )
    return html.Table([html.Thead(head), html.Tbody(rows)], className="report")
