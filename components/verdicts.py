"""Under each pane, whether it can be believed; and one click away, the numbers."""

from contextlib import suppress
from typing import Any, Literal, get_args

import dash_mantine_components as dmc
from dash import ALL, Dash, Input, Output, State, ctx, dcc, html
from dash.exceptions import PreventUpdate

from ..engine.masking import Over
from ..engine.removal import Removal
from ..errors import GlassgraphError
from ..evaluation import Verdict
from ..evaluation.verdict import Comparison
from ..explainers.method import find
from ..service.jobs import UnknownJob
from ..service.results import Ask
from ..service.service import Service
from ..service.subject import Subject
from ..service.verdicts import Hearing, Judged
from ..service.view import MOST_PANES
from .figures import CONTROL_COLOUR, PANE_COLOURS, Figure, axis_title, figure, plain
from .job_panel import JobPanel, Started
from .sent import Clicks, Painted, Pane, Sent
from .widgets import asks_for, gesture, note, number, refusal, small_select

PATIENCE_SECONDS = 0.3
GRADES = {"faithful": "good", "doubtful": "warn", "unfaithful": "bad", "undecided": ""}
BASELINE_STYLES = {
    "random": {"color": CONTROL_COLOUR, "width": 2, "dash": "dot"},
    "structure": {"color": CONTROL_COLOUR, "width": 1.5, "dash": "dash"},
}
NUMBERS = JobPanel("judged")

OwnItems = Literal["what it scores"]
OwnRemoval = Literal["its own"]


class Chosen(Sent):
    pane: Pane


def layout() -> html.Div:
    items = [*get_args(OwnItems), *get_args(Over)]
    removals = [*get_args(OwnRemoval), *get_args(Removal)]
    choices = [
        small_select("judged-over", "Items to remove", 130, data=items, value=items[0]),
        small_select("judged-removal", "Removal", 90, data=removals, value=removals[0]),
        note("Masking zeroes features or messages and keeps degrees. Deleting edits the graph."),
    ]
    body = html.Div([html.Div(choices, className="row"), NUMBERS.layout()], className="stack")
    modal = dmc.Modal(
        body,
        id="judged-modal",
        size=820,
        keepMounted=True,
        styles={"title": {"fontWeight": 650}},
        closeButtonProps={"aria-label": "Close"},
    )
    stores = [dcc.Store(id="judged-pane"), dcc.Store(id="verdict-job")]
    return html.Div([modal, *stores, dcc.Interval(id="verdict-clock", interval=200, max_intervals=0)])


def connect(app: Dash, service: Service) -> None:
    @app.callback(
        *(Output(f"verdict-{pane}", "children") for pane in range(MOST_PANES)),
        Output("verdict-job", "data"),
        Output("verdict-clock", "max_intervals"),
        Input("painted", "data"),
        Input("verdict-clock", "n_intervals"),
        State("verdict-job", "data"),
    )
    def show(painted: Painted, ticks: Clicks, earlier: str | None) -> list[Any]:
        try:
            asks = asks_for(service, painted)
            judged, waiting = _so_far(service, Hearing(service.results, asks))
        except GlassgraphError:
            # The page says what is wrong with the view.
            asks, judged, waiting = [], {}, None
        # Only now, so that a run which is still wanted goes on.
        with suppress(UnknownJob):
            service.jobs.find(earlier).cancel()
        lines = [_line(pane, asks, judged.get(pane)) if ask else None for pane, ask in enumerate(asks)]
        # The clock ticks once for each answer, so that answers cannot overtake each other.
        return [*lines, *[None] * (MOST_PANES - len(lines)), waiting, (ticks or 0) + 1 if waiting else 0]

    @app.callback(
        Output("judged-modal", "opened"),
        Output("judged-modal", "title"),
        Output("judged-pane", "data"),
        Input({"judged": ALL}, "n_clicks"),
    )
    def open_numbers(_: list[Clicks]) -> tuple[bool, str, dict[str, Any]]:
        gesture()
        return True, "Can this explanation be believed?", {"pane": ctx.triggered_id["judged"]}

    def start(
        chosen: Chosen | None, over: Over | OwnItems, removal: Removal | OwnRemoval, painted: Painted
    ) -> Started:
        asks = asks_for(service, painted)
        if chosen is None or (pane := chosen.pane) >= len(asks) or not asks[pane]:
            raise PreventUpdate
        hearing = Hearing(
            service.results,
            asks,
            None if over == "what it scores" else over,
            None if removal == "its own" else removal,
        )
        job = service.jobs.submit(hearing.task())
        return Started(job, lambda judged: _numbers(pane, asks, judged[pane]), "Judging")

    choices = Input("judged-pane", "data"), Input("judged-over", "value"), Input("judged-removal", "value")
    NUMBERS.connect(app, service, start, *choices, State("painted", "data"))


def _so_far(service: Service, whole: Hearing) -> tuple[Judged, str | None]:
    """The verdicts that are ready, and the job to wait for."""
    judged: Judged = {}
    for hearing in whole.stages:
        job = service.jobs.submit(hearing.task())
        progress = job.wait(0.02 if judged else PATIENCE_SECONDS)
        if not progress.finished:
            # Only to be cancelled. Kept for longer, the crowd's clicks would push out finished studies.
            service.jobs.keep(job, seconds=0)
            return judged, job.id
        if progress.state != "done":
            return judged or dict.fromkeys(range(MOST_PANES), progress.message or ""), None
        judged = job.result()
    return judged, None


def pane_title(pane: int, asks: list[Ask | None]) -> str:
    titles = [ask and find(ask.method).title for ask in asks]
    return f"{titles[pane]}" + (f" (pane {pane + 1})" if titles.count(titles[pane]) > 1 else "")


def _grade(verdict: Verdict) -> html.Span:
    return html.Span(verdict.grade.capitalize(), className=f"fact {GRADES[verdict.grade]}")


def _line(pane: int, asks: list[Ask | None], verdict: Verdict | str | None) -> html.P:
    if not isinstance(verdict, Verdict):
        return note(f"No verdict. {verdict}" if verdict else "Judging…")
    words = [verdict.headline, *(check.words for check in verdict.checks if not check.passed)]
    if verdict.disagreement:
        words.append(verdict.disagreement)
    if verdict.agreement:
        other = min(verdict.agreement, key=verdict.agreement.__getitem__)
        rho = verdict.agreement[other]
        verb = "Agrees with" if rho >= 0.7 else "Partly agrees with" if rho >= 0.3 else "Disagrees with"
        whom = "the other panes" if rho >= 0.7 and len(verdict.agreement) > 1 else pane_title(other, asks)
        words.append(f"{verb} {whom}.")
    button = html.Button("Numbers", id={"judged": pane}, className="quiet")
    return html.P([_grade(verdict), html.Span(" ".join(words)), button], className="judgement")


def _numbers(pane: int, asks: list[Ask | None], verdict: Verdict | str) -> Any:
    ask = asks[pane]
    if isinstance(verdict, str) or not ask:
        return refusal(str(verdict))
    title = pane_title(pane, asks)
    curves = [
        dcc.Graph(
            id=f"judged-{kind}",
            figure=curves_figure([(title, PANE_COLOURS[pane], verdict)], kind, ask.subject),
            config={"displayModeBar": False},
            responsive=True,
            style={"height": 230},
        )
        for kind in ("deletion", "insertion")
    ]
    head = html.Tr([html.Th(words) for words in (f"{title}, against", "Deletion", "Insertion", "Both")])
    rows = [
        html.Tr(
            [html.Td(baseline), *(html.Td(_outcome(found, verdict.orders)) for found in by_curve.values())]
        )
        for baseline, by_curve in verdict.against.items()
    ]
    facts = [check.words for check in verdict.checks]
    if (opposite := verdict.other) and not opposite.undecided:
        facts.append(verdict.disagreement or f"With {opposite.how}, it also {opposite.result}.")
    facts += [
        f"Rank agreement with {pane_title(other, asks)}: ρ {rho:.2f}.".replace("ρ -", "ρ −")
        for other, rho in verdict.agreement.items()
    ]
    move = "raise" if verdict.rises else "lower"
    return [
        html.P([_grade(verdict), " ", html.B(verdict.headline)]),
        html.Div(curves, className="columns"),
        html.Table([html.Thead(head), html.Tbody(rows)], className="report"),
        html.Ul([html.Li(fact) for fact in facts], className="findings") if facts else None,
        note(
            f"Of {verdict.items:,} {verdict.over}, taking the top ones away should {move} the output "
            "soonest, and putting them back should restore it soonest. Each number is the mean distance "
            "between two curves, in the output's unit. Structure ranks by the graph alone, and knows nothing "
            "that the model learned."
        ),
    ]


def _outcome(found: Comparison, orders: int) -> list[Any]:
    luck = "" if found.outdone_by is None else f"; {found.outdone_by} of {orders} orders do better"
    return [
        found.outcome.split()[0].capitalize(),
        note(f"{'+' * (found.gain > 0)}{number(found.gain)}{luck}"),
    ]


def curves_figure(lines: list[tuple[str, str, Verdict]], kind: str, subject: Subject) -> Figure:
    """A deletion or insertion curve for each title, colour and verdict, and the baselines that they share."""
    first, deletes = lines[0][2], kind == "deletion"
    # Methods often agree exactly, so each line is thinner than the one under it.
    drawn = [
        (title, getattr(verdict, kind)["method"], {"color": colour, "width": 0.7 + 1.5 * (len(lines) - at)})
        for at, (title, colour, verdict) in enumerate(lines)
    ]
    drawn += [(name, getattr(first, kind)[name], BASELINE_STYLES[name]) for name in first.against]
    common = {
        "type": "scatter",
        "mode": "lines",
        "x": (first.deleted if deletes else first.inserted).tolist(),
    }
    output = subject.case.task.output_noun
    if not subject.case.task.has_probabilities:
        output = subject.case.unit or output
    return figure(
        [
            common | {"name": plain(name), "y": outputs.tolist(), "line": style}
            for name, outputs, style in drawn
        ],
        axis_title(f"top {first.how}" if deletes else f"top {first.over} put back")
        | {"tickformat": ".0%", "showgrid": False, "zeroline": False},
        axis_title(output if subject.versus is None else f"{output} difference") | {"hoverformat": ".3~g"},
        hovermode="x unified",
    )
