"""Find what to explain: search the case's nodes or graphs, or type an index or a SMILES."""

from typing import Annotated, Any

import dash_mantine_components as dmc
from dash import ClientsideFunction, Dash, Input, Output, State, html
from pydantic import Field

from ..case import Case
from ..service.indices import format_index, noun_of, parse_class
from ..service.predictions import LONGEST_SEARCH, suggestions
from ..service.service import Service
from .controls import DEFAULT
from .navigation import link
from .sent import LONGEST_ADDRESS
from .widgets import action, guarded, note


def layout() -> list[Any]:
    label: dict[str, Any] = {"aria-label": "Search"}
    search = dmc.TextInput(id="search", size="xs", value="", debounce=200, spellCheck=False, **label)
    return [search, html.Div(id="listing", className="stack")]


def connect(app: Dash, service: Service) -> None:
    app.clientside_callback(ClientsideFunction("glassgraph", "submit"), Input("search", "n_submit"))

    @app.callback(Output("search", "placeholder"), Output("search", "value"), Input("opened", "data"))
    def invite(name: str) -> tuple[str, str]:
        case = service.cases.open(name)
        if case.featurize is not None:
            return "A name, or a SMILES and Enter", ""
        return f"Search, or type {format_index(case.default_index)} and Enter", ""

    @app.callback(
        Output("listing", "children"),
        Input("search", "value"),
        State("opened", "data"),
        Input("target", "value"),
    )
    def suggest(
        search: Annotated[str, Field(max_length=LONGEST_ADDRESS)], name: str | None, target: str | None
    ) -> Any:
        if name is None or not search.strip():
            return None
        chosen = None if target == DEFAULT else target
        return guarded(lambda: _table(service.cases.open(name), search[:LONGEST_SEARCH], chosen))


def _table(case: Case, search: str, target: str | None) -> Any:
    rows, more = suggestions(case, search, parse_class(case, target))
    if not rows:
        return note("No match. Press Enter to explain it as a SMILES." if case.featurize else "No match.")
    labelled = any(row.prediction.label for row in rows)
    titles = [
        noun_of(case).capitalize(),
        "Predicted",
        "True" if labelled else "",
    ]
    lines: list[Any] = [html.Div([html.Span(title) for title in titles], className="muted")]
    for row in rows:
        prediction = row.prediction
        texts = [row.name or row.index, prediction.answer, prediction.label or ""]
        cells = [html.Span(text, className="clip", title=text) for text in texts]
        lines.append(action(cells, "open", "wrong" if prediction.correct is False else "", index=row.index))
    rest = link("All matches", page="find", state={"search": search}) if more else None
    return [html.Div(lines, className="listing"), rest]
