"""The page on which one prediction is explained: where each view goes."""

import dash_mantine_components as dmc
from dash import Dash, Input, Output, html

from ..service.service import Service
from ..service.understanding import understood
from . import (
    accounts,
    contributions,
    controls,
    features,
    finder,
    internals,
    intrinsic,
    keep,
    occlusion,
    panes,
    prediction,
    report,
    settings_form,
    texts,
    verdicts,
    what_if,
)

VIEWS = [
    *(accounts, contributions, controls, features, finder, internals, intrinsic, keep),
    *(occlusion, panes, prediction, report, settings_form, texts, verdicts, what_if),
]


def layout() -> list[html.Div]:
    meanings = html.Details(
        [html.Summary("What was understood"), html.Div(id="understood")], className="understood muted"
    )
    about = html.Section(
        [html.P(id="description", className="muted"), meanings, *finder.layout()], className="stack"
    )
    sidebar = html.Div([about, prediction.layout(), what_if.layout(), accounts.layout()], className="sidebar")
    return [sidebar, _main(), settings_form.layout(), verdicts.layout(), keep.layout(), texts.layout()]


def _main() -> html.Div:
    subject = html.Div(
        [html.H2(id="subject-title", className="clip"), html.P(id="subject-detail", className="muted clip")],
        className="subject",
    )
    toolbar = html.Div([subject, controls.method_picker(), keep.button()], className="toolbar")
    evidence = html.Div([occlusion.layout(), contributions.layout(), features.layout()], className="cards")
    sections = {
        "evidence": ("Evidence", evidence),
        "internals": ("Inside the model", internals.layout()),
        "intrinsic": ("Simple models", intrinsic.layout()),
        "methods": ("Methods", report.layout()),
    }
    strip = [dmc.TabsTab(title, value=value) for value, (title, _) in sections.items()]
    panels = [dmc.TabsPanel(content, value=value) for value, (_, content) in sections.items()]
    tabs = dmc.Tabs(
        [dmc.TabsList(strip), *panels], id="tabs", value="evidence", keepMountedMode="display-none"
    )
    above = html.Div(id="above-panes", className="stack")
    return html.Div([toolbar, above, controls.tools(), panes.layout(), tabs], className="main stack")


def _sentence(text: str) -> html.P:
    """What stands between backticks is a name in the user's code."""
    return html.P([html.Code(part) if at % 2 else part for at, part in enumerate(text.split("`"))])


def connect(app: Dash, service: Service) -> None:
    for view in VIEWS:
        view.connect(app, service)

    @app.callback(
        Output("description", "children"),
        Output("device", "children"),
        Output("understood", "children"),
        Input("opened", "data"),
    )
    def describe(name: str) -> tuple[str, str, list[html.P]]:
        case = service.cases.open(name)
        return case.description, str(case.device).upper(), list(map(_sentence, understood(case)))
