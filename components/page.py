"""The page: where each view goes."""

from typing import Any

import dash_mantine_components as dmc
from dash import Dash, Input, Output, dcc, html

from ..service.service import Service
from . import (
    accounts,
    contributions,
    controls,
    features,
    finder,
    internals,
    intrinsic,
    occlusion,
    panes,
    prediction,
    report,
    settings_form,
)
from .widgets import FONT_FAMILY, action

VIEWS = [
    accounts,
    contributions,
    controls,
    features,
    finder,
    internals,
    intrinsic,
    occlusion,
    panes,
    prediction,
    report,
    settings_form,
]
THEME = {
    "primaryColor": "indigo",
    "defaultRadius": "md",
    "fontFamily": FONT_FAMILY,
    "fontSizes": {"sm": "13px"},
}


def layout(app: Dash) -> Any:
    # The browser fills these two once it has painted, so that the views that follow them never hold it up.
    stores = [dcc.Store(id="opened"), dcc.Store(id="painted")]
    page = html.Div([_sidebar(app), _main(), settings_form.layout(), *stores], className="page")
    return dmc.MantineProvider(page, theme=THEME, forceColorScheme="light")


def _sidebar(app: Dash) -> html.Aside:
    brand = [
        html.Img(src=app.get_asset_url("logo.svg"), width=26, height=26, alt=""),
        html.H1("Glassgraph"),
        html.Span(id="device", className="fact", title="The device that the model runs on"),
    ]
    case = [
        html.Div(brand, className="brand row"),
        controls.case_picker(),
        html.P(id="description", className="muted"),
    ]
    return html.Aside(
        [html.Header(case, className="stack"), prediction.layout(), finder.layout(), accounts.layout()],
        className="sidebar",
    )


def _main() -> html.Main:
    subject = html.Div(
        [html.H2(id="subject-title", className="clip"), html.P(id="subject-detail", className="muted clip")],
        className="subject",
    )
    toolbar = html.Div([subject, *controls.edge_pickers(), controls.method_picker()], className="toolbar")
    evidence = html.Div([occlusion.layout(), contributions.layout(), features.layout()], className="cards")
    sections = {
        "evidence": ("Evidence", evidence),
        "internals": ("Inside the model", internals.layout()),
        "intrinsic": ("Simple models", intrinsic.layout()),
        "methods": ("Methods", report.layout()),
    }
    strip = [
        *(dmc.TabsTab(title, value=value) for value, (title, _) in sections.items()),
        html.Div(id="drawing-key", className="muted"),
        action("Fit", "fit"),
    ]
    panels = [dmc.TabsPanel(content, value=value) for value, (_, content) in sections.items()]
    tabs = dmc.Tabs(
        [dmc.TabsList(strip), *panels], id="tabs", value="evidence", keepMountedMode="display-none"
    )
    return html.Main(
        [toolbar, html.Div(id="message", role="alert"), panes.layout(), tabs], className="main stack"
    )


def connect(app: Dash, service: Service) -> None:
    for view in VIEWS:
        view.connect(app, service)

    @app.callback(
        Output("description", "children"),
        Output("device", "children"),
        Input("opened", "data"),
        prevent_initial_call=True,
    )
    def describe(name: str) -> tuple[str, str]:
        case = service.cases.open(name)
        return case.description, str(case.device).upper()
