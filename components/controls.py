"""The choice of case, methods and class, and of how to draw. Each control's id is a field of the view."""

from collections.abc import Mapping
from typing import Any

import dash_mantine_components as dmc
from dash import ClientsideFunction, Dash, Input, html

from ..service.indices import class_choices
from ..service.methods import verdicts
from ..service.scene import Scene
from ..service.service import Service
from ..service.view import MOST_PANES
from .widgets import ANNOTATED_OPTION, action, small_select

DEFAULT = "default"
"""The value of a control whose field is left out of the view."""
SCALES = {"pane": "A scale per pane", "shared": "One scale for all"}
MOST_TOP = 30
MOST_UNSEARCHED = 12
USUAL_TARGETS = {"class": "the prediction", "label": "the likeliest label", "output": "the first output"}
FIELDS = ["case", "methods", "target", "versus", "find-target", "head", "scale", "top"]


def case_picker() -> Any:
    return dmc.Select(
        id="case",
        allowDeselect=False,
        renderOption=ANNOTATED_OPTION,
        maxDropdownHeight=640,
        size="xs",
        w=230,
        **{"aria-label": "Case"},
    )


def method_picker() -> Any:
    return dmc.MultiSelect(
        id="methods",
        maxValues=MOST_PANES,
        searchable=True,
        placeholder="Add a method",
        nothingFoundMessage="No such method",
        renderOption=ANNOTATED_OPTION,
        maxDropdownHeight=460,
        comboboxProps={"width": 440, "position": "bottom-end"},
        miw=330,
        maw=640,
        **{"aria-label": "Methods"},
    )


def class_pickers() -> list[Any]:
    return [
        dmc.Select(
            id=id,
            label=label,
            size="xs",
            allowDeselect=False,
            flex=1,
            comboboxProps={"width": 240, "position": "bottom-start"},
        )
        for id, label in [("target", "Explain"), ("versus", "rather than")]
    ]


def tools() -> html.Div:
    """How the panes are drawn. assets/view.js fills in the layer stepper and the key."""
    layers: dict[str, Any] = {"aria-label": "Layer"}
    slider = dmc.Slider(
        id="top", min=1, w=110, size="sm", updatemode="drag", label=None, thumbLabel="Top items"
    )
    return html.Div(
        [
            html.Div(id="layer", className="toggles", role="group", **layers),
            small_select("head", "Attention head", 104, display="none"),
            html.Div([html.Span(id="top-label", className="muted"), slider], className="row"),
            small_select("scale", "Colour scale", 148, display="none"),
            action(
                "Difference", "difference", "toggle", "Subtract the first pane, or the one before the edits"
            ),
            action("Bonds", "bonds", "toggle", "Colour the bonds as well as the atoms"),
            action("Lasso", "lasso", "toggle", "Choose nodes, for their joint relevance"),
            action("Fit", "fit", "toggle"),
            html.Span(id="hint", role="status"),
            html.Div(id="drawing-key", className="muted"),
        ],
        className="toolbar",
    )


def properties(service: Service, scene: Scene) -> dict[str, dict[str, Any]]:
    """Each control's options and value, together: a control drops a value that it does not list."""
    case, view = scene.subject.case, scene.subject.view
    cases = [
        {
            "value": name,
            "label": offer.title,
            "note": None if offer.case or offer.at_hand() else "Downloads its data",
        }
        for name, offer in service.cases.offers.items()
    ]
    methods = [
        {
            "value": verdict.method.name,
            "label": verdict.method.title,
            "note": verdict.reason,
            "disabled": verdict.reason is not None,
        }
        for verdict in sorted(verdicts(case), key=lambda verdict: verdict.reason is not None)
    ]
    classes = class_choices(case, scene.subject.index)
    columns = {} if case.task.picks_class else classes
    searched = {"searchable": len(classes) > MOST_UNSEARCHED}
    return {
        "case": {"data": cases, "value": view.case},
        "methods": {"data": methods, "value": list(dict.fromkeys(view.methods))},
        "target": _choice(USUAL_TARGETS[case.task.target_noun], classes, view.target) | searched,
        # Labels and outputs do not compete, so there is no "rather than" unless the address asks for one.
        "versus": _choice("nothing", classes if case.task.picks_class or view.versus else {}, view.versus)
        | searched,
        "find-target": {
            "data": [{"value": str(at), "label": name} for at, name in columns.items()],
            "value": view.target or "0" if columns else None,
            "display": "block" if len(columns) > 1 else "none",
            **searched,
        },
        "scale": _choice("A scale per method", SCALES if len(scene.panes) > 1 else {}, view.scale),
        "top": {"max": min(max(len(scene.drawings[0]["nodes"]), view.top or 1), MOST_TOP) + 1},
        "head": _choice("All heads", {n: f"Head {n}" for n in range(1, scene.heads + 1)}, view.head),
    }


def _choice(default: str, labels: Mapping[Any, str], value: int | str | None) -> dict[str, Any]:
    options = {DEFAULT: default} | {str(key): label for key, label in labels.items()}
    return {
        "data": [{"value": key, "label": label} for key, label in options.items()],
        "value": str(value) if str(value) in options else DEFAULT,
        "display": "block" if len(labels) > 1 else "none",
    }


def connect(app: Dash, service: Service) -> None:
    app.clientside_callback(ClientsideFunction("glassgraph", "steer"), *(Input(id, "value") for id in FIELDS))
