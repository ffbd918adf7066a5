"""A job on the page: its progress, a button that cancels it, and in the end its result."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from dash import ClientsideFunction, Dash, Input, Output, State, ctx, dcc, html, no_update
from dash.exceptions import PreventUpdate

from ..service.jobs import Job, UnknownJob, message_for
from ..service.service import Service
from .checking import checked
from .sent import Clicks, Sent
from .widgets import guarded, note, refusal

POLL_MS = 300
PATIENCE_SECONDS = 0.25


@dataclass(frozen=True)
class Started:
    job: Job[Any]
    show: Callable[[Any], Any]
    """Turns the job's result into what the panel shows. It lasts an hour: let it hold no edited graph."""
    label: str = "Working"


class Begun(Sent):
    ticket: str


class JobPanel:
    """Starting again cancels the job before, and a late answer never replaces a newer one."""

    def __init__(self, id: str) -> None:
        self.id = id

    def layout(self) -> html.Div:
        id = self.id
        running = [
            html.Span(id=f"{id}-label", className="muted", role="status"),
            html.Progress(id=f"{id}-bar", max=1, title="Progress"),
            html.Button("Cancel", id=f"{id}-cancel", className="quiet"),
        ]
        return html.Div(
            [
                html.Div(running, id=f"{id}-running", className="job row", hidden=True),
                html.Div(id=id, className="stack"),
                dcc.Interval(id=f"{id}-clock", interval=POLL_MS, disabled=True),
                *(dcc.Store(id=f"{id}-{name}") for name in ("begun", "polled")),
            ],
            className="job-panel",
        )

    def connect(self, app: Dash, service: Service, start: Callable[..., Any], *values: Input | State) -> None:
        """`start(*values)` returns `Started`, or else what to show at once. It may raise."""
        id, start = self.id, checked(start)
        shows: WeakKeyDictionary[Job[Any], tuple[str, Callable[[Any], Any]]] = WeakKeyDictionary()

        def answer(ticket: str) -> dict[str, Any]:
            try:
                label, show = shows[job := service.jobs.find(ticket)]
            except (UnknownJob, KeyError):
                return {
                    "ticket": ticket,
                    "content": refusal("The server no longer has this job. Run it again."),
                }
            progress = job.wait(PATIENCE_SECONDS)
            if not progress.finished:
                words = (
                    "Waiting for its turn…"
                    if progress.state == "queued"
                    else f"{label}… {progress.fraction:.0%}"
                )
                return {"ticket": ticket, "label": words, "fraction": progress.fraction}
            if progress.state == "done":
                return {"ticket": ticket, "content": guarded(lambda: show(job.result()))}
            say = note if progress.state == "cancelled" else refusal
            return {"ticket": ticket, "content": say(progress.message or "")}

        @checked
        def cancel(begun: Begun | None) -> None:
            with suppress(UnknownJob):
                service.jobs.find(begun and begun.ticket).cancel()

        @app.callback(Output(f"{id}-begun", "data"), *values, State(f"{id}-begun", "data"))
        def begin(*given: object) -> dict[str, Any]:
            try:
                outcome = start(*given[:-1])
            except PreventUpdate:
                raise
            except Exception as error:
                outcome = refusal(message_for(error))
            # Only now, so that a run which both jobs share goes on.
            cancel(given[-1])
            if not isinstance(outcome, Started):
                return {"ticket": secrets.token_urlsafe(), "content": outcome}
            service.jobs.keep(outcome.job)
            shows[outcome.job] = outcome.label, outcome.show
            return answer(outcome.job.id)

        @app.callback(
            Output(f"{id}-polled", "data"),
            Input(f"{id}-clock", "n_intervals"),
            Input(f"{id}-cancel", "n_clicks"),
            State(f"{id}-begun", "data"),
        )
        def poll(_ticks: Clicks, _clicks: Clicks, begun: Begun | None) -> Any:
            if f"{id}-cancel.n_clicks" in ctx.triggered_prop_ids:
                cancel(begun)
            return answer(begun.ticket) if begun else no_update

        app.clientside_callback(
            ClientsideFunction("glassgraph", "showJob"),
            Output(id, "children"),
            Output(f"{id}-running", "hidden"),
            Output(f"{id}-label", "children"),
            Output(f"{id}-bar", "value"),
            Output(f"{id}-clock", "max_intervals"),
            Output(f"{id}-clock", "disabled"),
            Input(f"{id}-begun", "data"),
            Input(f"{id}-polled", "data"),
            State(f"{id}-clock", "n_intervals"),
        )
