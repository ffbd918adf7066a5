"""A method's help and its settings form, both made from its declaration."""

from typing import Any

import dash_mantine_components as dmc
from dash import ALL, ClientsideFunction, Dash, Input, Output, State, ctx, dcc, html, no_update

from ..errors import GlassgraphError
from ..explainers.method import find
from ..service.methods import Setting, changed_settings, declared_settings, traits
from ..service.service import Service
from ..service.view import View, setting_text
from .widgets import note


def layout() -> html.Div:
    buttons = [
        dmc.Button("Defaults", id="settings-reset", variant="subtle"),
        dmc.Button("Apply", id="settings-apply"),
    ]
    body = [
        html.Div(id="settings-body", className="stack"),
        html.P(id="settings-error", className="refusal", role="alert"),
        dmc.Group(buttons, id="settings-buttons", justify="flex-end", gap="xs"),
    ]
    return html.Div(
        [
            dmc.Modal(
                html.Div(body, className="stack"),
                id="settings",
                size="lg",
                styles={"title": {"fontWeight": 650}},
            ),
            dcc.Store(id="settings-asked"),
            dcc.Store(id="settings-chosen"),
        ]
    )


def connect(app: Dash, service: Service) -> None:
    app.clientside_callback(
        ClientsideFunction("glassgraph", "applySettings"),
        Input("settings-chosen", "data"),
        prevent_initial_call=True,
    )

    @app.callback(
        Output("settings", "opened"),
        Output("settings", "title"),
        Output("settings-body", "children"),
        Output("settings-error", "children"),
        Output("settings-buttons", "display"),
        Input("settings-asked", "data"),
        prevent_initial_call=True,
    )
    def show(asked: dict[str, Any]) -> tuple[bool, str, list[Any], str, str]:
        method = find(asked["method"])
        current = View.read(asked["view"]).settings.get(method.name, {})
        fields = [
            _field(setting, current.get(setting.name, setting.default))
            for setting in declared_settings(method)
        ]
        badges = [dmc.Badge(trait, variant="light", color="gray", size="sm") for trait in traits(method)]
        about = [
            html.P(method.meaning),
            note(" · ".join(filter(None, [method.paper, f"unit: {method.unit}"]))),
            dmc.Group(badges, gap=6),
            dmc.Divider(),
        ]
        return (
            True,
            method.title,
            about + (fields or [note("This method has no settings.")]),
            "",
            "flex" if fields else "none",
        )

    @app.callback(
        Output("settings-chosen", "data"),
        Output("settings", "opened", allow_duplicate=True),
        Output("settings-error", "children", allow_duplicate=True),
        Input("settings-apply", "n_clicks"),
        Input("settings-reset", "n_clicks"),
        State("settings-asked", "data"),
        State({"setting": ALL}, "id"),
        State({"setting": ALL}, "value"),
        prevent_initial_call=True,
    )
    def apply(
        _apply: int, _reset: int, asked: dict[str, Any], ids: list[dict[str, str]], values: list[Any]
    ) -> tuple[Any, bool, str]:
        # An emptied field means the default.
        given = {
            id["setting"]: value for id, value in zip(ids, values, strict=True) if value not in ("", None)
        }
        try:
            settings = changed_settings(
                asked["method"], given if ctx.triggered_id == "settings-apply" else {}
            )
        except GlassgraphError as error:
            return no_update, True, str(error)
        return {"method": asked["method"], "settings": settings, "sent": asked["sent"]}, False, ""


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
