"""Find what to explain: search the case's nodes or graphs, or type an index or a SMILES."""

from typing import Any

import dash_mantine_components as dmc
from dash import ClientsideFunction, Dash, Input, Output, State, ctx, dcc, html

from ..case import Case
from ..service.indices import format_index
from ..service.jobs import message_for
from ..service.predictions import Row, list_page
from ..service.service import Service
from .widgets import action, note


def layout() -> html.Section:
    pager = [
        html.Button(label, id=id, className="quiet", disabled=True)
        for id, label in [("previous", "Previous"), ("next", "Next")]
    ]
    return html.Section(
        [
            html.Div(
                [html.H2("Find", className="eyebrow"), html.Div(pager, className="row")], className="spread"
            ),
            dmc.TextInput(
                id="search", size="xs", value="", debounce=200, spellCheck=False, **{"aria-label": "Search"}
            ),
            html.Div(id="listing"),
            dcc.Store(id="listing-page", data=0),
        ],
        className="stack",
    )


def connect(app: Dash, service: Service) -> None:
    app.clientside_callback(
        ClientsideFunction("glassgraph", "submit"), Input("search", "n_submit"), prevent_initial_call=True
    )

    @app.callback(
        Output("search", "placeholder"),
        Output("search", "value"),
        Input("opened", "data"),
        prevent_initial_call=True,
    )
    def invite(name: str) -> tuple[str, str]:
        case = service.cases.open(name)
        if case.featurize is not None:
            return "A name, or a SMILES and Enter", ""
        return f"Search, or type {format_index(case.default_index)} and Enter", ""

    @app.callback(
        Output("listing", "children"),
        Output("listing-page", "data"),
        Output("previous", "disabled"),
        Output("next", "disabled"),
        Input("opened", "data"),
        Input("search", "value"),
        Input("previous", "n_clicks"),
        Input("next", "n_clicks"),
        State("listing-page", "data"),
        prevent_initial_call=True,
    )
    def turn(
        name: str | None, search: str, _previous: int, _next: int, page: int
    ) -> tuple[Any, int, bool, bool]:
        if name is None:
            return None, 0, True, True
        page = {"previous": max(page - 1, 0), "next": page + 1}.get(ctx.triggered_id, 0)
        try:
            case = service.cases.open(name)
            rows, more = list_page(case, search, page)
        except Exception as error:
            return html.P(message_for(error), className="refusal"), 0, True, True
        return _table(case, rows), page, page == 0, not more


def _table(case: Case, rows: list[Row]) -> Any:
    if not rows:
        return note("No match. Press Enter to explain it as a SMILES." if case.featurize else "No match.")
    labelled = any(row.prediction.label for row in rows)
    titles = [
        "Molecule" if case.featurize else case.level.capitalize(),
        "Predicted",
        "True" if labelled else "",
    ]
    lines: list[Any] = [html.Div([html.Span(title) for title in titles], className="muted")]
    for row in rows:
        prediction = row.prediction
        texts = [row.name or row.index, prediction.answer, prediction.label or ""]
        cells = [html.Span(text, className="clip", title=text) for text in texts]
        lines.append(action(cells, "open", "wrong" if prediction.correct is False else "", index=row.index))
    return html.Div(lines, className="listing")
