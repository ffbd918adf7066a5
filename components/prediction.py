"""The prediction beside the true label."""

from typing import Any

from dash import Dash, Input, Output, html

from ..service.predictions import predict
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
    case = subject.case
    prediction, names = predict(case, subject.index), case.class_names_of(subject.index)
    unit = f" {case.unit}" if case.unit and not case.is_classification else ""
    head: list[Any] = [html.H2("Prediction", className="eyebrow")]
    if prediction.correct is not None:
        verdict, tone = ("correct", "good") if prediction.correct else ("wrong", "bad")
        head.append(html.Span(verdict, className=f"fact {tone}"))
    noun = "label" if case.is_classification else "value"
    truth = "No true label" if prediction.label is None else f"True {noun}: {prediction.label}{unit}"
    parts: list[Any] = [
        html.Div(
            [
                html.Div(head, className="spread"),
                html.P(prediction.answer + unit, className="verdict"),
                note(truth),
            ]
        )
    ]
    entries = list(zip(names, prediction.values, strict=True))
    if case.is_classification:
        likeliest = sorted(entries, key=lambda entry: -entry[1])[:MOST_CLASSES]
        marks = [{"className": "bar-row marked"}, *({} for _ in likeliest[1:])]
        parts.append(bars(likeliest, kind="share", extras=marks))
        if prediction.correct is False and subject.versus is None:
            wrong, right = str(prediction.predicted), str(names.index(str(prediction.label)))
            parts.append(link(f"Why not {prediction.label}?", "toggle", target=wrong, versus=right))
    elif len(entries) > 1:
        parts.append(bars(entries))
    return parts
