"""The Studies page. Its list and its forms come from the studies' declarations."""

from typing import Any

import dash_mantine_components as dmc
from dash import ALL, Dash, Input, Output, State, ctx, dcc, html
from dash.exceptions import PreventUpdate

from ..errors import GlassgraphError
from ..service import studies
from ..service.methods import Setting, declared_settings
from ..service.service import Service
from ..service.view import setting_text
from ..studies import STUDIES, Report, Study, applicable, find
from . import navigation, study_report
from .job_panel import JobPanel, Started
from .navigation import Shown
from .widgets import guarded, note

PANEL = JobPanel("study")
# Choosing a study clears the address of the settings of the one before.
CLEARED = dict.fromkeys(name for study in STUDIES.values() for name in study.settings.model_fields)


def layout() -> html.Div:
    label: dict[str, Any] = {"aria-label": "Studies"}
    form = [
        html.Div(id="study-fields", className="study-fields"),
        dmc.Button("Run", id="study-run", size="xs"),
    ]
    main = [
        html.Div(id="study-about"),
        html.Div(form, id="study-form", className="card", hidden=True),
        PANEL.layout(),
    ]
    behind = dmc.Modal(
        html.Div(id="study-listed"),
        id="study-behind",
        size="lg",
        styles={"title": {"fontWeight": 650}},
        closeButtonProps={"aria-label": "Close"},
    )
    parts = [html.Nav(id="study-list", **label), html.Div(main, className="stack")]
    return html.Div([*parts, behind, dcc.Download(id="study-file")], className="studies")


def connect(app: Dash, service: Service) -> None:
    @app.callback(
        Output("study-list", "children"),
        Output("study-about", "children"),
        Output("study-fields", "children"),
        Output("study-form", "hidden"),
        Output("study-behind", "opened"),
        navigation.shown("studies"),
        prevent_initial_call=True,
    )
    def show(shown: Shown) -> tuple[Any, ...]:
        try:
            case = service.cases.open(shown["case"])
        except GlassgraphError:
            raise PreventUpdate from None
        obstacles, name = applicable(case), shown["state"].get("name")
        ordered = sorted(STUDIES.values(), key=lambda study: bool(obstacles[study.name]))
        entries = [_entry(study, obstacles[study.name], study.name == name) for study in ordered]
        if name not in STUDIES:
            words = f"Choose a study. Each is computed from {case.name}'s own model and data."
            return entries, [html.H2("Studies"), note(words)], [], True, False
        study = STUDIES[name]
        fields = [_field(setting, shown["state"], case.splits) for setting in declared_settings(study)]
        about = [html.H2(study.title), note(" · ".join(filter(None, [study.question, study.paper])))]
        return entries, about, fields, bool(obstacles[name]), False

    def start(shown: Shown, _clicks: int, ids: list[dict[str, str]], values: list[Any]) -> Started | None:
        if not (name := shown["state"].get("name")):
            return None
        study, given = find(name), _given(shown)
        if ctx.triggered_id == "study-run":
            # An emptied field means the default.
            typed = {id["study-setting"]: value for id, value in zip(ids, values, strict=True) if value}
            given = study.configure(typed).model_dump(mode="json", exclude_defaults=True)
            navigation.go(state=CLEARED | {key: setting_text(value) for key, value in given.items()})
        asked = dcc.Store(id={"study-asked": 0}, data=[shown["case"], name, given])
        job = studies.start(service, shown["case"], name, given)
        return Started(job, lambda report: [*study_report.render(report), asked], "Studying")

    form = State({"study-setting": ALL}, "id"), State({"study-setting": ALL}, "value")
    PANEL.connect(app, service, start, navigation.shown("studies"), Input("study-run", "n_clicks"), *form)

    @app.callback(
        Output("study-behind", "opened", allow_duplicate=True),
        Output("study-behind", "title"),
        Output("study-listed", "children"),
        Output({"study-chart": ALL}, "clickData"),
        Input({"study-chart": ALL}, "clickData"),
        State({"study-asked": ALL}, "data"),
        prevent_initial_call=True,
    )
    def open_behind(clicks: list[Any], asked: list[Any]) -> tuple[Any, ...]:
        row = _gesture()["points"][0].get("customdata")
        content = guarded(lambda: _behind(service, asked[0], ctx.triggered_id["study-chart"], row))
        # Forgetting the click lets the same mark be clicked again.
        return content is not None, "Behind this mark", content, [None] * len(clicks)

    @app.callback(
        Output("study-behind", "opened", allow_duplicate=True),
        Input("study-listed", "n_clicks"),
        prevent_initial_call=True,
    )
    def leave(_clicks: int) -> bool:
        return False

    @app.callback(
        Output("study-file", "data"),
        Output("study-behind", "opened", allow_duplicate=True),
        Output("study-listed", "children", allow_duplicate=True),
        Input({"study-save": ALL}, "n_clicks"),
        State({"study-asked": ALL}, "data"),
        prevent_initial_call=True,
    )
    def save(_clicks: list[Any], asked: list[Any]) -> tuple[Any, ...]:
        _gesture()
        file = guarded(lambda: _file(studies.finished(service, *asked[0]), ctx.triggered_id["study-save"]))
        return (file, False, None) if isinstance(file, dict) else (None, True, file)


def _gesture() -> Any:
    """What the user did. A callback also fires when its inputs are only mounted."""
    if len(ctx.triggered) != 1 or not ctx.triggered[0]["value"]:
        raise PreventUpdate
    return ctx.triggered[0]["value"]


def _given(shown: Shown) -> dict[str, Any]:
    return {key: value for key, value in shown["state"].items() if key != "name"}


def _entry(study: Study, obstacle: str | None, is_chosen: bool) -> html.Button:
    words = [
        html.B(study.title),
        note(f"{obstacle[0].upper()}{obstacle[1:]}." if obstacle else study.question),
    ]
    marks = " chosen" * is_chosen + " unfit" * bool(obstacle)
    return navigation.link(words, f"study-entry{marks}", state=CLEARED | {"name": study.name})


def _field(setting: Setting, state: dict[str, str], splits: list[str]) -> Any:
    default = setting_text(setting.default)
    common: dict[str, Any] = {"id": {"study-setting": setting.name}, "label": setting.name, "size": "xs"}
    common |= {"description": setting.description, "inputWrapperOrder": ["label", "input", "description"]}
    choices = {"split": [*splits, "all"]}.get(setting.name, setting.choices)
    value = state.get(setting.name, default)
    if setting.kind == "boolean":
        choices, value = ["true", "false"], value.lower()
    if choices:
        field = dmc.Select(
            data=choices, value=value or None, placeholder="default", allowDeselect=not default, **common
        )
    else:
        field = dmc.TextInput(value=value, placeholder=default or "default", **common)
    return field


def _behind(service: Service, asked: list[Any], chart: int, row: Any) -> Any:
    case, name, given = asked
    report = studies.finished(service, case, name, given)
    table = report.charts[chart].table
    if table not in report.behind:
        return None
    listed, count = studies.behind(service.cases.open(case), report, table, row)
    if not listed:
        return note("No prediction stands behind this mark.")
    values = report[table].iloc[row]
    place: dict[str, Any] = {"page": "explain", "target": None, "versus": None}
    if "method" in values:
        method, *pairs = values["method"].split(":")
        place |= {"methods": [method], "settings": {method: dict(pair.split("=", 1) for pair in pairs)}}
    if count == 1:
        navigation.go(index=listed[0].index, **place)
        return None
    links = [
        navigation.link([entry.title, note(entry.name or "")], "study-entry", index=entry.index, **place)
        for entry in listed
    ]
    which = " · ".join(value for value in values if isinstance(value, str))
    extent = f"The first {len(links)} of {count:,}" if count > len(links) else f"All {count}"
    return [note(f"{which}. {extent}; choose one to explain it."), html.Div(links, className="study-behind")]


def _file(report: Report, table: str) -> dict[str, str]:
    if table:
        return {"content": report.to_csv(table), "filename": f"{report.study}-{table}.csv"}
    return {"content": report.to_json(), "filename": f"{report.study}.json"}
