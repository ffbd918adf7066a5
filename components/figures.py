"""Plotly figures as plain dictionaries, which cost the server a hundredth of what `go.Figure` does."""

import textwrap
from collections.abc import Callable, Sequence
from html import escape
from typing import Any

from dash import ClientsideFunction, Dash, Input, Output, State, dcc, html

from ..service.jobs import message_for
from .widgets import FONT_FAMILY

Figure = dict[str, Any]

# Safe for colour-blind readers, and apart from the heat maps' red and blue. One for each pane.
PANE_COLOURS = ["#7a5cd6", "#0f9d84", "#e0a100", "#d667a8", "#8a9a2b", "#a8744f"]
CONTROL_COLOUR = "#8792a4"
DIVERGING = [[0, "#3276b5"], [0.25, "#a3cbe4"], [0.5, "#f3f3f1"], [0.75, "#f6b493"], [1, "#cf4038"]]
FONT = {"family": FONT_FAMILY, "size": 11, "color": "#5f6b7e"}
AXIS = {"gridcolor": "#eef0f5", "zerolinecolor": "#cfd5e0", "automargin": True, "fixedrange": True}


def plain(text: str) -> str:
    """Plotly reads its labels as markup, and the user's are text."""
    return escape(text, quote=False)


def chart(id: str, height: int) -> html.Div:
    """Plotly takes a second to load, so a chart is mounted with its first figure, after the heat maps."""
    place = html.Div(id=f"{id}-place", style={"position": "absolute", "inset": 0})
    style = {"position": "relative", "height": height, "flex": "1 0 auto"}
    return html.Div([place, dcc.Store(id=f"{id}-figure")], style=style)


def figure_of(app: Dash, id: str) -> Output:
    """Where a callback sends a `chart`'s figure."""
    draw = ClientsideFunction("glassgraph", "drawChart")
    app.clientside_callback(draw, Input(f"{id}-figure", "data"), State(f"{id}-place", "id"))
    return Output(f"{id}-figure", "data")


def figure(traces: list[dict[str, Any]], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> Figure:
    return {
        "data": traces,
        "layout": {
            "font": FONT,
            "margin": {"l": 8, "r": 8, "t": 4, "b": 8},
            "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
            "xaxis": AXIS | x,
            "yaxis": AXIS | y,
            **layout,
        },
    }


def axis_title(text: str) -> dict[str, Any]:
    return {"title": {"text": plain(text), "standoff": 6, "font": {"size": 11}}}


def named_ticks(names: Sequence[str], longest: int = 14, every: int = 1) -> dict[str, Any]:
    """For an axis of positions 0, 1, 2…, since categories of one name would merge."""
    short = [name if len(name) <= longest else name[: longest - 1] + "…" for name in names]
    return {
        "tickvals": list(range(0, len(names), every)),
        "ticktext": list(map(plain, short[::every])),
        "showgrid": False,
        "zeroline": False,
        "ticklabelstandoff": 4,
    }


def notice(text: str) -> Figure:
    words = "<br>".join(map(plain, textwrap.wrap(text, 48)))
    annotation = {"text": words, "showarrow": False, "xref": "paper", "yref": "paper", "x": 0.5, "y": 0.5}
    return figure([], {"visible": False}, {"visible": False}, annotations=[annotation])


def guarded_figure(render: Callable[[], Figure]) -> Figure:
    try:
        return render()
    except Exception as error:
        return notice(message_for(error))
