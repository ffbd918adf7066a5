"""A graph's text: a sentence above the panes, or documents beside them. assets/texts.js colours both."""

import json
from typing import Any

import dash_mantine_components as dmc
from dash import ClientsideFunction, Dash, Input, Output, State, html, set_props

from ..service import texts
from ..service.service import Service
from ..service.subject import Subject
from . import navigation
from .job_panel import JobPanel, Started
from .sent import Clicks, Painted
from .widgets import action, card, note

READING = JobPanel("text-reading")
_FORMATS = {
    "sentence": "CoNLL-U, as a Universal Dependencies parser writes it: one word a line, in ten columns. "
    "Every verb is a predicate, unless column 11 marks them and a column of roles follows for each.",
    "documents": 'WikiHop records in JSON, such as {"query": "birthplace_province Ada", "supports": '
    '["Ada was born in Elm.", "Elm is a town in Norland."], "candidates": ["Elm", "Norland"]}.',
}


def layout() -> Any:
    box = dmc.Textarea(
        id="text-own",
        label="Paste it here",
        autosize=False,
        spellCheck=False,
        debounce=False,
        classNames={"input": "text-own"},
    )
    choose = action("Choose a file…", "chooseText", "toggle", most=str(texts.MOST_CHARACTERS))
    submit = html.Button("Explain", id="text-submit", className="toggle")
    body = [
        note("", id="text-format"),
        box,
        html.Div([choose, submit], className="spread"),
        html.P(id="text-refused", className="refusal", role="alert"),
        READING.layout(),
    ]
    return dmc.Modal(
        html.Div(body, className="stack"),
        id="text-modal",
        title="Explain your own text",
        size=820,
        keepMounted=True,
        styles={"title": {"fontWeight": 650}},
        closeButtonProps={"aria-label": "Close"},
    )


def connect(app: Dash, service: Service) -> None:
    @app.callback(
        Output("above-panes", "children"), Output("beside-panes", "children"), Input("painted", "data")
    )
    def show(painted: Painted) -> tuple[Any, Any]:
        subject = service.subject(painted.view)
        kind, writable = texts.kind_of(subject.case), not service.settings.read_only
        return (
            _sentence(subject, writable) if kind == "sentence" else None,
            _documents(subject, writable) if kind == "documents" else None,
        )

    def start(_: Clicks, text: object, painted: Painted) -> Started:
        job = texts.open_text(service, service.subject(painted.view), text or "")
        return Started(job, _arrive, "Reading")

    values = Input("text-submit", "n_clicks"), State("text-own", "value"), State("painted", "data")
    READING.connect(app, service, start, *values)
    app.clientside_callback(ClientsideFunction("glassgraph", "followTexts"), Input("opened", "data"))


def _arrive(view: dict[str, Any]) -> None:
    set_props("text-modal", {"opened": False})
    navigation.go(**view)


def _data(**attributes: object) -> dict[str, Any]:
    return {f"data-{name}": json.dumps(value) for name, value in attributes.items()}


def _frame(
    kind: texts.Kind, subject: Subject, text: texts.Tree | texts.Documents, writable: bool, *body: Any
) -> Any:
    steps = [
        action(words, "open", index=index)
        for words, index in zip(("Previous", "Next"), text.neighbours, strict=True)
        if index
    ]
    own = [action("Your own…", "ownText", format=_FORMATS[kind])] if writable else []
    return card(
        kind.capitalize(),
        html.Div(className="toggles text-panes"),
        *body,
        tools=[*steps, *own],
        **_data(text=[subject.view.case, text.graph]),
    )


def _sentence(subject: Subject, writable: bool) -> Any:
    """Each word has two columns of a grid, so that arcs can end at its middle."""
    tree = texts.tree_of(subject)
    floor = max((arc.level for arc in tree.arcs), default=0) + 1
    arcs = [
        html.Div(
            html.Span(arc.label),
            className="arc leftward" if arc.dependent < arc.head else "arc",
            style={
                "gridRow": f"{floor - arc.level} / {floor}",
                "gridColumn": " / ".join(str(2 * end + 2) for end in sorted((arc.head, arc.dependent))),
                "--inset": f"{max(16 - 3 * arc.level, 4)}px",
            },
            **_data(walk=[arc.head, arc.dependent]),
        )
        for arc in tree.arcs
    ]
    words = [
        html.Div(
            _word(word, at, tree),
            className="word",
            style={"gridRow": floor, "gridColumn": f"{2 * at + 1} / span 2"},
        )
        for at, word in enumerate(tree.words)
    ]
    rows = f"repeat({floor - 1}, 19px) auto" if tree.arcs else "auto"
    line = html.Div([*arcs, *words], className="sentence", style={"gridTemplateRows": rows})
    hint = note("Click a word to explain its role. Arcs point from head to dependent.")
    return _frame("sentence", subject, tree, writable, line, hint)


def _word(word: texts.Word, position: int, tree: texts.Tree) -> list[Any]:
    def pressed(chosen: int, **data: object) -> dict[str, Any]:
        return {"aria-pressed": json.dumps(position == chosen), "data-action": "open"} | data

    marks = _data(walk=[position], nodes=[position]) | {"data-index": word.index}
    parts: list[Any] = [html.Button(word.text, className="token", **pressed(tree.argument, **marks))]
    if word.as_predicate:
        marks = {"data-index": word.as_predicate, "aria-label": f"Predicate: {word.text}"}
        parts.append(html.Button("predicate", className="predicate", **pressed(tree.predicate, **marks)))
    if word.role:
        parts.append(html.Span(word.role, className="role"))
    if word.labelled:
        parts.append(html.Span(f"labelled {word.labelled}", className="fact bad"))
    return parts


def _documents(subject: Subject, writable: bool) -> Any:
    documents = texts.documents_of(subject)
    listed = [
        html.Li([*map(_passage, passages)], value=str(number))
        for number, passages in enumerate(documents.passages, start=1)
    ]
    key = note("The subject is bold, and the model's answer is framed. The strongest documents come first.")
    return _frame("documents", subject, documents, writable, key, html.Ol(listed, className="documents"))


def _passage(passage: texts.Passage) -> Any:
    if not passage.mentions:
        return passage.text
    classes = "mention" + " asked" * passage.is_subject + " answer" * passage.is_answer
    return html.Mark(
        passage.text, className=classes, **_data(walk=passage.mentions[:1], nodes=passage.mentions)
    )
