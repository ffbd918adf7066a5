"""Keep the view: its address, a figure, its numbers, a report, or the Python that reproduces it."""

import re
from functools import partial
from typing import Annotated, Any

import dash_mantine_components as dmc
from dash import ClientsideFunction, Dash, Input, dcc, html, set_props
from pydantic import Field

from ..service.jobs import Task
from ..service.keeping import MEDIA_TYPES, keep
from ..service.service import Service
from ..service.view import View
from .job_panel import JobPanel, Started
from .sent import Sent
from .widgets import action, note

PANEL = JobPanel("kept")
CHOICES = {
    "link": ("Copy the link", "The address holds the whole view"),
    "svg": ("SVG", "A figure of the panes, with their legends"),
    "png": ("PNG", "The same figure, at three times the size"),
    "csv": ("CSV", "A row for each score"),
    "json": ("JSON", "Scores, settings and each method's checks"),
    "html": ("HTML report", "One file, with the figure and the verdicts"),
    "py": ("Python", "The lines that reproduce the numbers"),
}


class Asked(Sent):
    view: View
    form: Annotated[str, Field(max_length=8)]


def button() -> html.Button:
    return action("Export", "export", "toggle large")


def layout() -> html.Div:
    choices = [
        action([html.Strong(title), html.Span(words, className="muted")], "keep", "choice", form=form)
        for form, (title, words) in CHOICES.items()
    ]
    body = [html.Div(choices, className="form"), html.P(id="keep-status", role="status"), PANEL.layout()]
    dialog = dmc.Modal(
        html.Div(body, className="stack"),
        id="keep",
        title="Keep this view",
        size="lg",
        closeButtonProps={"aria-label": "Close"},
    )
    return html.Div([dialog, dcc.Store(id="keep-asked"), dcc.Store(id="keep-made")])


def connect(app: Dash, service: Service) -> None:
    app.clientside_callback(ClientsideFunction("glassgraph", "save"), Input("keep-made", "data"))

    def start(asked: Asked) -> Started:
        subject, wanted = service.subject(asked.view), asked.form
        form = "svg" if wanted == "png" else wanted
        name = "-".join(re.findall(r"[a-z0-9]+", f"{subject.view.case} {subject.view.index}".lower()))[:60]

        def hand_over(text: str) -> Any:
            if form == "py":
                copy = action("Copy the code", "copyCode", "toggle")
                return [html.Pre(text, id="keep-code", className="code", tabIndex=0), html.Div(copy)]
            file = {"name": f"{name or 'view'}.{wanted}", "type": MEDIA_TYPES[form], "text": text}
            set_props("keep-made", {"data": file | {"sent": asked.sent}})
            return note(f"Saved {file['name']} with your downloads.")

        task = Task(partial(keep, service, subject, form), priority="slow", label=f"export as {form}")
        return Started(service.jobs.submit(task), hand_over, "Preparing")

    PANEL.connect(app, service, start, Input("keep-asked", "data"))
