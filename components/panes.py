"""The heat maps, side by side. The server sends a scene, and assets/panes.js paints it."""

from typing import Any

import dash_cytoscape
from dash import ClientsideFunction, Dash, Input, Output, dcc, html

from ..service.jobs import message_for
from ..service.scales import KEPT_KEY, PALETTES
from ..service.scene import Pane, Request, Scene, fits_gates
from ..service.service import Service
from ..service.view import MOST_PANES, NODE_COUNTS
from . import controls
from .pane_styles import STYLESHEET
from .sent import SceneRequest
from .widgets import action


def layout() -> html.Div:
    return html.Div(
        [
            html.Div([_pane(number) for number in range(MOST_PANES)], id="panes"),
            html.Div(id="beside-panes", className="stack", tabIndex=0),
            html.Div(id="pane-menu", className="menu"),
            dcc.Store(id="request"),
            dcc.Store(id="answer"),
        ],
        className="stage",
    )


def _pane(number: int) -> html.Section:
    graph = dash_cytoscape.Cytoscape(
        id=f"graph-{number}",
        className="pane-graph",
        elements=[],
        stylesheet=STYLESHEET,
        layout={"name": "preset"},
        style={"width": "100%", "height": "100%"},
        autoRefreshLayout=False,
        autoungrabify=True,
        autounselectify=True,
        minZoom=0.02,
        maxZoom=5,
    )
    status = [
        html.Div(className="pane-message"),
        html.Div(html.Div(className="pane-bar"), className="pane-track"),
        action("Cancel", "cancel"),
        action("Run again", "retry"),
    ]
    head = [
        html.H3(className="pane-title clip"),
        html.Span(className="pane-changed muted clip"),
        action("Pin", "pin", title="Keep this example here while you look at others"),
        action(
            "Copy", "copy", title="Add a pane like this one, to give it other settings, a class or a model"
        ),
        action("Settings", "settings"),
        action("×", "close", title="Close this pane"),
    ]
    live: dict[str, Any] = {"aria-live": "polite"}
    stage = [
        html.Div(className="pane-under"),
        graph,
        html.Div(className="pane-cover"),
        html.Div(className="pane-ring"),
        html.Div(className="pane-readout", **live),
        html.Div(status, className="pane-status"),
    ]
    test = action("Test this explanation", "test", title="Delete what it ranks highest, and see what happens")
    foot = [
        html.Div([html.Div(className="pane-legend"), test], className="pane-key"),
        html.P(className="pane-meaning muted"),
        html.Div(className="pane-facts"),
        html.Div(id=f"verdict-{number}", className="pane-verdict"),
    ]
    return html.Section(
        [
            html.Div(head, className="pane-head"),
            html.P(className="pane-caption clip"),
            html.Div(stage, className="pane-stage", tabIndex=0, role="application"),
            html.Div(foot, className="pane-foot stack"),
        ],
        className="pane",
    )


def connect(app: Dash, service: Service) -> None:
    app.clientside_callback(
        ClientsideFunction("glassgraph", "start"), Input("panes", "id"), prevent_initial_call=False
    )
    app.clientside_callback(ClientsideFunction("glassgraph", "receive"), Input("answer", "data"))

    @app.callback(Output("answer", "data"), Input("request", "data"))
    def answer(sent: SceneRequest) -> dict[str, Any]:
        try:
            request = Request(sent.tab, sent.serial, sent.cancel)
            content: dict[str, Any] = {"scene": _scene(service, service.scene(sent.view, request))}
        except Exception as error:
            content = {"error": message_for(error)}
        return content | {"serial": sent.serial, "sent": sent.sent}


def _scene(service: Service, scene: Scene) -> dict[str, Any]:
    view = scene.subject.view
    first = {pane.method: pane for pane in reversed(scene.panes) if pane.slot.plain}
    larger = [count for count in NODE_COUNTS if count > (view.nodes or NODE_COUNTS[0])]
    return {
        "view": view.model_dump(mode="json"),
        "address": view.address(),
        "title": scene.title,
        "detail": scene.detail,
        "drawings": scene.drawings,
        "panes": [_content(pane, scene) for pane in scene.panes],
        "ready": [method for method, pane in first.items() if pane.heat],
        "layers": scene.layers,
        "more": larger[0]
        if larger and any(d["hidden_nodes"] or d["hidden_edges"] for d in scene.drawings)
        else None,
        "palettes": PALETTES,
        "kept_key": list(KEPT_KEY.items()),
        "controls": controls.properties(service, scene),
    }


def _content(pane: Pane, scene: Scene) -> dict[str, Any]:
    progress, slot = pane.progress, pane.slot
    doing = "Working" if pane.heat or not fits_gates(slot.ask) else "Fitting the gates, once for this model"
    waiting = {"queued": "Waiting for its turn…", "running": f"{doing}… {progress.fraction:.0%}"}
    changes = slot.variant and slot.variant.changes
    retyped = any(edit.startswith("smiles:") for edit in scene.subject.view.edits)
    return {
        "method": pane.method,
        "entry": slot.entry,
        "stage": slot.stage,
        "title": pane.title,
        "meaning": pane.meaning,
        "changed": pane.changed,
        "caption": pane.caption,
        "pinned": slot.own.index is not None,
        "grouped": pane.at_home,
        # Edits name the nodes of the latest molecule, which a pane from before it was typed does not show.
        "editable": slot.own.index is None and not (retyped and slot.stage == "before"),
        "state": progress.state,
        "fraction": progress.fraction,
        "message": progress.message or waiting.get(progress.state),
        "drawing": pane.drawing,
        "heat": pane.heat,
        "contours": pane.contours,
        "walks": pane.walks,
        "edited": changes
        and {
            "removed": sorted(changes.removed),
            "cut": sorted(changes.cut),
            "values": {f"{node},{feature}": value for (node, feature), value in changes.values.items()},
        },
    }
