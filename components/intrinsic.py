"""Two models that explain themselves, fitted to the same data: a linear model and a decision tree."""

from collections.abc import Callable
from typing import Any

from dash import Dash, Input, Output, dcc, html
from dash.exceptions import PreventUpdate

from ..service.intrinsic import Step, linear_account, tree_account
from ..service.service import Service
from ..service.subject import Subject
from .sent import Painted
from .widgets import bars, card, guarded, note, number

TITLES = {"linear-model": "Linear model on propagated features", "decision-tree": "Decision tree"}


def layout() -> html.Div:
    # The first look at a case fits the model, which can take seconds.
    cards = [
        card(title, dcc.Loading(html.Div(id=id, className="stack"), type="dot", delay_show=300))
        for id, title in TITLES.items()
    ]
    return html.Div(cards, className="cards")


def connect(app: Dash, service: Service) -> None:
    _connect(app, service, "linear-model", _linear)
    _connect(app, service, "decision-tree", _tree)


def _connect(app: Dash, service: Service, id: str, render: Callable[[Subject], list[Any]]) -> None:
    @app.callback(Output(id, "children"), Input("painted", "data"), Input("tabs", "value"))
    def show(painted: Painted | None, tab: str) -> Any:
        if tab != "intrinsic" or painted is None:
            raise PreventUpdate
        return guarded(lambda: render(service.subject(painted.view)))


def _head(answer: str, agreement: str) -> html.Div:
    return html.Div([html.P(answer, className="verdict"), note(agreement)])


def _linear(subject: Subject) -> list[Any]:
    account = linear_account(subject)
    parts = {"By node": account.nodes, "By feature": account.features}
    return [
        _head(account.answer, account.agreement),
        html.Div([html.Div([note(title), bars(top)]) for title, top in parts.items()], className="columns"),
        note(f"{account.explained} scores {number(account.output)}, with a bias of {number(account.bias)}."),
    ]


def _tree(subject: Subject) -> list[Any]:
    account = tree_account(subject)
    return [
        _head(account.answer, account.agreement),
        html.Ol([_step(step) for step in account.steps], className="steps"),
        note(f"This path ends in a leaf of {account.leaf_size:,} training examples."),
    ]


def _step(step: Step) -> html.Li:
    comparison = (
        f"{number(step.value)} {'>' if step.value > step.threshold else '≤'} {number(step.threshold)}"
    )
    name = html.Span([html.Strong(step.feature), html.Span(f" ({step.place})", className="muted")])
    return html.Li(html.Div([name, html.Span(comparison, className="number")], className="spread"))
