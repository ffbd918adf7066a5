"""The occlusion chart: the output as each method's top-ranked items are removed, against a random order."""

from typing import Any

from dash import Dash, Input, Output, html

from ..engine.masking import Over
from ..engine.removal import Removal
from ..explainers.method import find
from ..service.evidence import Evidence, Line
from ..service.service import Service
from .figures import (
    CONTROL_COLOUR,
    PANE_COLOURS,
    Figure,
    axis_title,
    chart,
    figure,
    guarded_figure,
    notice,
    plain,
)
from .widgets import Painted, card, evidence_for, note, small_select


def layout() -> html.Section:
    tools = [
        small_select("occlusion-removal", "Removal", 82, data=["mask", "delete"], value="mask"),
        small_select("occlusion-over", "Items to remove", 82, data=["nodes", "edges"], value="nodes"),
    ]
    return card(
        "Occlusion",
        chart("occlusion", 214),
        note("A faithful ranking falls faster than random."),
        tools=tools,
    )


def connect(app: Dash, service: Service) -> None:
    @app.callback(
        Output("occlusion", "figure"),
        Input("painted", "data"),
        Input("occlusion-over", "value"),
        Input("occlusion-removal", "value"),
        prevent_initial_call=True,
    )
    def show(painted: Painted, over: Over, removal: Removal) -> Figure:
        return guarded_figure(lambda: _figure(evidence_for(service, painted), over, removal))


def _figure(evidence: Evidence, over: Over, removal: Removal) -> Figure:
    lines, control = evidence.occlusion(over, removal)
    if control is None:
        return notice("No finished pane scores nodes or edges.")
    case, methods = evidence.subject.case, evidence.subject.view.methods
    # Methods often agree exactly, so each line is thinner than the one under it.
    traces = [
        _trace(
            find(method).title,
            line,
            color=PANE_COLOURS[methods.index(method)],
            width=0.3 + 1.5 * (len(lines) - at),
        )
        for at, (method, line) in enumerate(lines.items())
    ]
    traces.append(_trace("random", control, width=2, color=CONTROL_COLOUR, dash="dot"))
    output = "logit" if case.is_classification else case.unit or "output"
    return figure(
        traces,
        axis_title(f"top {over} {'masked' if removal == 'mask' else 'deleted'}")
        | {"tickformat": ".0%", "showgrid": False, "zeroline": False},
        axis_title(output if evidence.subject.versus is None else f"{output} difference")
        | {"hoverformat": ".3~g"},
        hovermode="x unified",
    )


def _trace(name: str, line: Line, **style: str | float) -> dict[str, Any]:
    mode = "lines" if len(line.outputs) > 1 else "markers"
    return {
        "type": "scatter",
        "mode": mode,
        "name": plain(name),
        "x": line.fractions,
        "y": line.outputs,
        "line": style,
    }
