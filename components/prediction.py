"""The prediction beside the true label."""

from typing import Any

from dash import Dash, Input, Output, html

from ..service.predictions import Prediction, percent, predict, predict_each, values_of
from ..service.service import Service
from ..service.subject import Subject
from . import controls
from .navigation import link
from .sent import Painted
from .widgets import bars, guarded, note

MOST_CLASSES = 4


def layout() -> html.Section:
    return html.Section(
        [html.Div(id="prediction", className="stack"), html.Div(controls.class_pickers(), className="row")],
        className="stack",
    )


def connect(app: Dash, service: Service) -> None:
    @app.callback(Output("prediction", "children"), Input("painted", "data"))
    def show(painted: Painted) -> Any:
        return guarded(lambda: _summary(service.subject(painted.view)))


def _summary(subject: Subject) -> list[Any]:
    case, task = subject.case, subject.case.task
    prediction = predict(case, subject.index, subject.target)
    several = not task.picks_class and len(case.class_names) > 1
    unit = f" {case.unit}" if case.unit and not task.has_probabilities else ""
    head: list[Any] = [html.H2("Prediction", className="eyebrow")]
    if prediction.correct is not None:
        verdict, tone = ("correct", "good") if prediction.correct else ("wrong", "bad")
        head.append(html.Span(verdict, className=f"fact {tone}"))
    noun = "label" if task.has_probabilities else "value"
    truth = f"True {noun}: {prediction.label}{unit}"
    if prediction.label is None:
        truth = f"No true {noun} for {prediction.name}" if several else "No true label"
    answer = prediction.answer if task.has_probabilities else prediction.summary(case)
    parts = [html.Div([html.Div(head, className="spread"), html.P(answer, className="verdict"), note(truth)])]
    if task.picks_class:
        return [*parts, *_classes(subject, prediction)]
    return [*parts, *_columns(subject, prediction)] if several or task.has_probabilities else parts


def _classes(subject: Subject, prediction: Prediction) -> list[Any]:
    names = subject.case.class_names_of(subject.index)
    entries = zip(names, values_of(subject.case, subject.index), strict=True)
    likeliest = sorted(entries, key=lambda entry: -entry[1])[:MOST_CLASSES]
    marks = [{"className": "bar-row marked"}, *({} for _ in likeliest[1:])]
    parts: list[Any] = [bars(likeliest, kind="share", extras=marks)]
    if prediction.correct is False and subject.versus is None:
        wrong, right = str(prediction.predicted), str(names.index(str(prediction.label)))
        parts.append(link(f"Why not {prediction.label}?", "toggle", target=wrong, versus=right))
    return parts


def _columns(subject: Subject, chosen: Prediction) -> list[Any]:
    """Every label, the likeliest first, or every regression output. A click on one explains it."""
    case, labels = subject.case, subject.case.task.has_probabilities
    each = predict_each(case, subject.index, range(len(case.class_names)))
    known = [one for one in each if one.label is not None]
    titles = [
        case.task.target_noun.capitalize(),
        "Probability" if labels else "Predicted",
        "True" * bool(known),
    ]
    rows: list[Any] = [html.Div([html.Span(title) for title in titles], className="muted")]
    for one in sorted(each, key=lambda one: -one.value) if labels else each:
        truth = "–" * bool(known) if one.label is None else one.label
        if labels and one.label is not None:
            truth = "yes" if one.label == one.name else "no"
        bar = {"--filled": percent(one.value)} if labels else None
        cells = [
            html.Span(one.name, className="clip", title=one.name, style=bar),
            html.Span(percent(one.value) if labels else one.answer, className="number"),
            html.Span(truth, className="wrong" if one.correct is False else None),
        ]
        rows.append(
            link(cells, "marked" * (one.target == chosen.target), target=str(one.target), versus=None)
        )
    listing = html.Div(rows, className="listing outputs")
    if not labels:
        return [listing]
    words = f"{sum(one.predicted or 0 for one in each)} of {len(each)} independent labels are above 50%."
    right = f" Right on {sum(bool(one.correct) for one in known)} of {len(known)} known." * bool(known)
    return [listing, note(words + right)]
