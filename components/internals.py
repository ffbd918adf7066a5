"""Activation maps and weight maps, by layer."""

from collections.abc import Callable
from typing import Any

from dash import Dash, Input, Output, html
from dash.exceptions import PreventUpdate

from ..service.internals import Choice, Matrix, activation_map, weight_map
from ..service.jobs import message_for
from ..service.service import Service
from .figures import DIVERGING, Figure, axis_title, chart, figure, figure_of, named_ticks, notice, plain
from .sent import Painted
from .widgets import card, small_select


def layout() -> html.Div:
    return html.Div(
        [
            card(
                title,
                chart(id, 420),
                html.P(id=f"{id}-note", className="muted"),
                tools=small_select(f"{id}-layer", f"Layer of the {id}", 230),
            )
            for id, title in [("activations", "Activations"), ("weights", "Weights")]
        ],
        className="cards",
    )


def connect(app: Dash, service: Service) -> None:
    def activations(painted: Painted, layer: str | None) -> Choice:
        return activation_map(service.results.cache, service.subject(painted.view), layer, painted.nodes)

    def weights(painted: Painted, layer: str | None) -> Choice:
        return weight_map(service.subject(painted.view), layer)

    _connect(app, "activations", activations, "node", "channel")
    _connect(app, "weights", weights, "row", "column")


def _connect(
    app: Dash, id: str, choose: Callable[[Painted, str | None], Choice], row: str, column: str
) -> None:
    @app.callback(
        figure_of(app, id),
        Output(f"{id}-note", "children"),
        Output(f"{id}-layer", "data"),
        Output(f"{id}-layer", "value"),
        Input("painted", "data"),
        Input("tabs", "value"),
        Input(f"{id}-layer", "value"),
    )
    def show(
        painted: Painted | None, tab: str, layer: str | None
    ) -> tuple[Figure, str, list[str], str | None]:
        if tab != "internals" or painted is None:
            raise PreventUpdate
        try:
            choice = choose(painted, layer)
        except Exception as error:
            return notice(message_for(error)), "", [], None
        matrix = choice.matrix
        shown = len(matrix.rows), len(matrix.columns)
        size = " × ".join(map(_count, shown, matrix.shape, (row, column)))
        ending = "." if shown == matrix.shape else ". The weakest are left out."
        return (
            _figure(matrix, row, column),
            size + ending,
            choice.names,
            choice.name,
        )


def _count(shown: int, total: int, noun: str) -> str:
    return f"{f'{shown} of ' if shown < total else ''}{total:,} {noun}{'s' if total != 1 else ''}"


def _figure(matrix: Matrix, row: str, column: str) -> Figure:
    trace: dict[str, Any] = {
        "type": "heatmap",
        "z": matrix.values,
        "zmid": 0,
        "colorscale": DIVERGING,
        "colorbar": {"thickness": 8, "outlinewidth": 0},
        "xgap": 1,
        "ygap": 1,
        "text": [[plain(f"{a}, {column} {b}") for b in matrix.columns] for a in matrix.rows],
        "hovertemplate": "%{text}: %{z:.3~g}<extra></extra>",
    }
    small = {"tickfont": {"size": 9}, "ticks": ""}
    return figure(
        [trace],
        named_ticks(matrix.columns, every=1 + len(matrix.columns) // 17) | axis_title(column) | small,
        named_ticks(matrix.rows) | axis_title(row) | small | {"autorange": "reversed"},
    )
