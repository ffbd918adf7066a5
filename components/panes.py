"""The heat maps, side by side. The server sends a scene, and assets/panes.js paints it."""

from typing import Any

import dash_cytoscape
from dash import ClientsideFunction, Dash, Input, Output, dcc, html

from ..explainers.method import find
from ..service.jobs import message_for
from ..service.scene import Pane, Request, Scene
from ..service.service import Service
from ..service.view import MOST_PANES
from . import controls
from .widgets import FONT_FAMILY, action

INK = "#1d2433"
STYLES: dict[str, dict[str, Any]] = {
    "core": {"active-bg-opacity": 0},
    "node": {
        "background-color": "data(colour)",
        "label": "data(label)",
        "color": INK,
        "font-family": FONT_FAMILY,
        "overlay-opacity": 0,
    },
    "edge": {"curve-style": "straight", "overlay-opacity": 0},
    "node.network": {
        "shape": "data(shape)",
        "width": "data(size)",
        "height": "data(size)",
        "border-width": 1,
        "border-color": "#8792a4",
        "font-size": "data(font)",
        "text-halign": "data(halign)",
        "text-valign": "data(valign)",
        "text-margin-x": "data(gapX)",
        "text-margin-y": "data(gapY)",
        "text-outline-color": "white",
        "text-outline-width": 2,
    },
    "node.focus": {"border-width": 4, "border-color": INK, "font-weight": "bold", "z-index": 2},
    "edge.network": {
        "line-color": "data(colour)",
        "target-arrow-color": "data(colour)",
        "width": "data(size)",
        "z-index": "data(size)",
    },
    "edge.network.faint": {"line-color": "#ccd2dc", "target-arrow-color": "#ccd2dc"},
    "edge.curved": {"curve-style": "bezier", "target-arrow-shape": "triangle", "control-point-step-size": 24},
    # A molecule's heat lies under its line drawing: a band for each bond, then a disc for each atom.
    "edge.molecule": {
        "line-color": "data(colour)",
        "width": 11,
        "source-endpoint": "inside-to-node",
        "target-endpoint": "inside-to-node",
        "z-index-compare": "manual",
        "z-index": 0,
    },
    "node.molecule": {
        "width": 27,
        "height": 27,
        "font-size": 14,
        "text-valign": "center",
        "z-index-compare": "manual",
        "z-index": 1,
    },
    "node.molecule.dark": {"color": "white", "text-outline-color": "data(colour)", "text-outline-width": 2},
    "edge.stroke": {
        "line-color": INK,
        "line-cap": "round",
        "width": 1.7,
        "source-endpoint": "data(from)",
        "target-endpoint": "data(to)",
        "z-index-compare": "manual",
        "z-index": 2,
        "events": "no",
    },
    "edge.link": {
        "line-color": INK,
        "line-style": "dashed",
        "width": 2,
        "curve-style": "unbundled-bezier",
        "events": "no",
    },
    ".dimmed": {"opacity": 0.2},
    "node.traced": {"border-width": 3, "border-color": INK},
    "edge.network.traced": {"line-color": INK, "target-arrow-color": INK, "width": 5},
}


def layout() -> html.Div:
    return html.Div(
        [
            html.Div([_pane(number) for number in range(MOST_PANES)], id="panes"),
            html.Div(id="beside-panes", className="stack", tabIndex=0),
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
        stylesheet=[{"selector": selector, "style": style} for selector, style in STYLES.items()],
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
        action("Settings", "settings"),
    ]
    stage = [
        graph,
        html.Div(className="pane-ring"),
        html.Div(className="pane-readout"),
        html.Div(status, className="pane-status"),
    ]
    foot = [
        html.Div(className="pane-legend"),
        html.P(className="pane-meaning muted"),
        html.Div(className="pane-facts"),
        html.Div(id=f"verdict-{number}", className="pane-verdict"),
    ]
    return html.Section(
        [
            html.Div(head, className="pane-head spread"),
            html.Div(stage, className="pane-stage"),
            html.Div(foot, className="pane-foot stack"),
        ],
        className="pane",
    )


def connect(app: Dash, service: Service) -> None:
    app.clientside_callback(ClientsideFunction("glassgraph", "start"), Input("panes", "id"))
    app.clientside_callback(
        ClientsideFunction("glassgraph", "receive"), Input("answer", "data"), prevent_initial_call=True
    )

    @app.callback(Output("answer", "data"), Input("request", "data"), prevent_initial_call=True)
    def answer(sent: dict[str, Any]) -> dict[str, Any]:
        try:
            request = Request(str(sent["tab"])[:64], int(sent["serial"]), sent.get("cancel"))
            content: dict[str, Any] = {"scene": _scene(service, service.scene(sent["view"], request))}
        except Exception as error:
            content = {"error": message_for(error)}
        return content | {"serial": sent.get("serial"), "sent": sent.get("sent")}


def _scene(service: Service, scene: Scene) -> dict[str, Any]:
    view = scene.subject.view
    return {
        "view": view.model_dump(mode="json"),
        "address": view.address(),
        "title": scene.title,
        "detail": scene.detail,
        "drawing": scene.drawing,
        "panes": [_content(pane, view.settings.get(pane.method, {})) for pane in scene.panes],
        "controls": controls.properties(service, scene),
    }


def _content(pane: Pane, changed: dict[str, Any]) -> dict[str, Any]:
    method, progress = find(pane.method), pane.progress
    waiting = {"queued": "Waiting for its turn…", "running": f"Working… {progress.fraction:.0%}"}
    return {
        "method": pane.method,
        "title": method.title,
        "meaning": method.meaning,
        "changed": ", ".join(f"{name} = {value}" for name, value in changed.items()),
        "state": progress.state,
        "fraction": progress.fraction,
        "message": progress.message or waiting.get(progress.state),
        # One node often outweighs all its neighbours, so colours follow the root. A mask is evenly spread.
        "heat": pane.heat and {**pane.heat, "power": 1 if method.unit == "mask" else 2},
    }
