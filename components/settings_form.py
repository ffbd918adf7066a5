"""A pane's own question, and its method's help and settings, both made from the method's declaration."""

from typing import Any

import dash_mantine_components as dmc
from dash import ALL, ClientsideFunction, Dash, Input, Output, State, ctx, dcc, html, no_update
from pydantic import Field

from ..engine.indexing import whole_number
from ..errors import GlassgraphError
from ..explainers.method import find
from ..service.comparison import other_models, pane_ask, slots_of
from ..service.indices import class_choices
from ..service.methods import Setting, changed_settings, declared_settings, traits
from ..service.service import Service
from ..service.subject import Subject
from ..service.view import MOST_PANES, PaneView, View, setting_text
from .sent import Clicks, Ids, Sent, Values, filled
from .widgets import note


class Asked(Sent):
    view: View
    entry: int = Field(ge=1, le=MOST_PANES)


def layout() -> html.Div:
    buttons = [
        dmc.Button("Defaults", id="settings-reset", variant="subtle"),
        dmc.Button("Apply", id="settings-apply"),
    ]
    body = [
        html.Div(id="settings-body", className="stack"),
        html.P(id="settings-error", className="refusal", role="alert"),
        dmc.Group(buttons, justify="flex-end", gap="xs"),
    ]
    return html.Div(
        [
            dmc.Modal(
                html.Div(body, className="stack"),
                id="settings",
                size="lg",
                closeButtonProps={"aria-label": "Close"},
            ),
            dcc.Store(id="settings-asked"),
            dcc.Store(id="settings-chosen"),
        ]
    )


def connect(app: Dash, service: Service) -> None:
    app.clientside_callback(
        ClientsideFunction("glassgraph", "applySettings"), Input("settings-chosen", "data")
    )

    @app.callback(
        Output("settings", "opened"),
        Output("settings", "title"),
        Output("settings-body", "children"),
        Output("settings-error", "children"),
        Input("settings-asked", "data"),
    )
    def show(asked: Asked) -> tuple[bool, str, list[Any], str]:
        subject, name, own = _pane(service, asked)
        method, current = find(name), pane_ask(subject, name, subject.view, own).settings
        fields = [
            _field(setting, current.get(setting.name, setting.default))
            for setting in declared_settings(method)
        ]
        badges = [html.Span(trait, className="fact") for trait in traits(method)]
        about = [
            html.P(method.meaning),
            note(" · ".join(filter(None, [method.paper, f"unit: {method.unit}"]))),
            dmc.Group(badges, gap=6),
            dmc.Divider(),
        ]
        settings = html.Div(fields, className="form") if fields else note("This method has no settings.")
        return True, method.title, [*about, *_question(service, subject, own), dmc.Divider(), settings], ""

    @app.callback(
        Output("settings-chosen", "data"),
        Output("settings", "opened", allow_duplicate=True),
        Output("settings-error", "children", allow_duplicate=True),
        Input("settings-apply", "n_clicks"),
        Input("settings-reset", "n_clicks"),
        State("settings-asked", "data"),
        State({"setting": ALL}, "id"),
        State({"setting": ALL}, "value"),
        State({"own": ALL}, "id"),
        State({"own": ALL}, "value"),
    )
    def apply(
        _apply: Clicks,
        _reset: Clicks,
        asked: Asked,
        ids: Ids,
        values: Values,
        own_ids: Ids,
        own_values: Values,
    ) -> tuple[Any, bool, str]:
        given, own = filled("setting", ids, values), filled("own", own_ids, own_values)
        if ctx.triggered_id == "settings-reset":
            given, own = {}, {}
        try:
            subject, method, _ = _pane(service, asked)
            settings = changed_settings(method, given)
            alone = subject.view.model_dump() | {"methods": [method], "panes": {1: own}, "edits": []}
            slots_of(service.subject(alone), service.subject)
        except GlassgraphError as error:
            return no_update, True, str(error)
        return {"entry": asked.entry, "own": own, "settings": settings, "sent": asked.sent}, False, ""


def _pane(service: Service, asked: Asked) -> tuple[Subject, str, PaneView]:
    subject = service.subject(asked.view)
    position = whole_number(asked.entry - 1, len(subject.view.methods), "pane")
    return subject, subject.view.methods[position], subject.view.panes.get(position + 1, PaneView())


def _question(service: Service, subject: Subject, own: PaneView) -> list[Any]:
    """The ways in which one pane can ask another question than the rest."""
    classes = {str(at): name for at, name in class_choices(subject.case, subject.index).items()}
    task = subject.case.task
    lists = [
        ("case", "Model", other_models(service.cases, subject)),
        ("target", task.target_noun.capitalize(), classes if len(classes) > 1 else {}),
        ("versus", "Rather than", classes if len(classes) > 1 and (task.picks_class or own.versus) else {}),
    ]
    common = {"size": "xs", "placeholder": "As the other panes"}
    fields = [
        dmc.Select(
            id={"own": name},
            label=label,
            data=[{"value": value, "label": title} for value, title in options.items()],
            value=getattr(own, name),
            **common,
        )
        for name, label, options in lists
        if options
    ]
    example = dmc.TextInput(id={"own": "index"}, label="Pinned example", value=own.index or "", **common)
    return [html.Div([*fields, example], className="form")]


def _field(setting: Setting, value: Any) -> Any:
    common = {
        "id": {"setting": setting.name},
        "label": setting.name,
        "description": setting.description,
        "size": "xs",
    }
    text = setting_text(value)
    if setting.kind == "boolean":
        return dmc.Select(data=["true", "false"], value=text.lower(), allowDeselect=False, **common)
    if setting.choices:
        return dmc.Select(
            data=list(map(str, setting.choices)), value=text, allowDeselect=setting.default is None, **common
        )
    # Numbers are typed as text too: a number field cannot hold 1e-6, and the declaration does the checking.
    return dmc.TextInput(value=text, placeholder=setting_text(setting.default), **common)
