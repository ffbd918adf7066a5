"""The choice of case, methods, class, layer and head. Each control's id is a field of the view."""

from typing import Any

import dash_mantine_components as dmc
from dash import ClientsideFunction, Dash, Input

from ..service.methods import verdicts
from ..service.scene import Scene
from ..service.service import Service
from ..service.view import MOST_PANES
from .widgets import ANNOTATED_OPTION, small_select

DEFAULT = "default"
"""The value of a control whose field is left out of the view."""
FIELDS = ["case", "methods", "target", "versus", "layer", "head"]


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
        miw=440,
        **{"aria-label": "Methods"},
    )


def class_pickers() -> list[Any]:
    return [
        dmc.Select(
            id=id,
            label=label,
            size="xs",
            allowDeselect=False,
            comboboxProps={"width": 240, "position": "bottom-start"},
        )
        for id, label in [("target", "Explain"), ("versus", "rather than")]
    ]


def edge_pickers() -> list[Any]:
    return [
        small_select("layer", "Layer", 104, display="none"),
        small_select("head", "Attention head", 104, display="none"),
    ]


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
    classes = dict(enumerate(case.class_names))
    return {
        "case": {"data": cases, "value": view.case},
        "methods": {"data": methods, "value": view.methods},
        "target": _choice(
            "the prediction" if case.is_classification else "the first output", classes, view.target
        ),
        "versus": _choice("nothing", classes, view.versus),
        "layer": _choice("All layers", {n: f"Layer {n}" for n in range(1, scene.layers + 1)}, view.layer),
        "head": _choice("All heads", {n: f"Head {n}" for n in range(1, scene.heads + 1)}, view.head),
    }


def _choice(default: str, labels: dict[int, str], value: int | str | None) -> dict[str, Any]:
    options = {DEFAULT: default} | {str(key): label for key, label in labels.items()}
    return {
        "data": [{"value": key, "label": label} for key, label in options.items()],
        "value": str(value) if str(value) in options else DEFAULT,
        "display": "block" if len(labels) > 1 else "none",
    }


def connect(app: Dash, service: Service) -> None:
    app.clientside_callback(
        ClientsideFunction("glassgraph", "steer"),
        *(Input(id, "value") for id in FIELDS),
        prevent_initial_call=True,
    )
