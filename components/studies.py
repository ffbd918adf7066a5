"""The Studies page. Its list and its forms come from the studies' declarations."""

from typing import Annotated, Any

import dash_mantine_components as dmc
from dash import ALL, Dash, Input, Output, State, ctx, dcc, html
from dash.exceptions import PreventUpdate
from pydantic import BaseModel, Field

from ..engine.indexing import whole_number
from ..errors import GlassgraphError
from ..service import studies
from ..service.methods import Setting, declared_settings
from ..service.service import Service
from ..service.view import setting_text
from ..studies import STUDIES, Report, Study, applicable, find
from . import navigation, study_report
from .job_panel import JobPanel, Started
from .sent import MOST_FIELDS, Clicks, Ids, Sent, Shown, Values, filled
from .widgets import gesture, guarded, note

PANEL = JobPanel("study")
# Choosing a study clears the address of the settings of the one before.
CLEARED = dict.fromkeys(name for study in STUDIES.values() for name in study.settings.model_fields)


class Asked(Sent):
    """The study whose report is on the page."""

    case: str
    name: str
    given: Annotated[dict[str, Any], Field(max_length=MOST_FIELDS)]

    def report(self, service: Service) -> Report:
        return studies.finished(service, self.case, self.name, self.given)


class Point(BaseModel):
    customdata: object = None
    """The row of the chart's table."""


class Click(BaseModel):
    points: Annotated[list[Point], Field(min_length=1)]


OneAsked = Annotated[list[Asked], Field(max_length=1)]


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
    )
    def show(shown: Shown) -> tuple[Any, ...]:
        try:
            case = service.cases.open(shown.case)
        except GlassgraphError:
            raise PreventUpdate from None
        obstacles, name = applicable(case), shown.state.get("name")
        ordered = sorted(STUDIES.values(), key=lambda study: bool(obstacles[study.name]))
        entries = [_entry(study, obstacles[study.name], study.name == name) for study in ordered]
        if name not in STUDIES:
            words = f"Choose a study. Each is computed from {case.name}'s own model and data."
            return entries, [html.H2("Studies"), note(words)], [], True, False
        study = STUDIES[name]
        fields = [_field(setting, shown.state, case.splits) for setting in declared_settings(study)]
        about = [html.H2(study.title), note(" · ".join(filter(None, [study.question, study.paper])))]
        return entries, about, fields, bool(obstacles[name]), False

    def start(shown: Shown, _clicks: Clicks, ids: Ids, values: Values) -> Started | None:
        if not (name := shown.state.get("name")):
            return None
        study, given = find(name), _given(shown)
        if ctx.triggered_id == "study-run":
            typed = filled("study-setting", ids, values)
            given = study.configure(typed).model_dump(mode="json", exclude_defaults=True)
            navigation.go(state=CLEARED | {key: setting_text(value) for key, value in given.items()})
        asked = dcc.Store(id={"study-asked": 0}, data={"case": shown.case, "name": name, "given": given})
        job = studies.start(service, shown.case, name, given)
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
    )
    def open_behind(_clicks: list[Click | None], asked: OneAsked) -> tuple[Any, ...]:
        row = Click.model_validate(_gesture(asked)).points[0].customdata
        content = guarded(lambda: _behind(service, asked[0], ctx.triggered_id["study-chart"], row))
        # Forgetting the click lets the same mark be clicked again.
        return content is not None, "Behind this mark", content, [None] * len(ctx.outputs_list[-1])

    @app.callback(Output("study-behind", "opened", allow_duplicate=True), Input("study-listed", "n_clicks"))
    def leave(_clicks: Clicks) -> bool:
        return False

    @app.callback(
        Output("study-file", "data"),
        Output("study-behind", "opened", allow_duplicate=True),
        Output("study-listed", "children", allow_duplicate=True),
        Input({"study-save": ALL}, "n_clicks"),
        State({"study-asked": ALL}, "data"),
    )
    def save(_clicks: list[Clicks], asked: OneAsked) -> tuple[Any, ...]:
        _gesture(asked)
        file = guarded(lambda: _file(asked[0].report(service), ctx.triggered_id["study-save"]))
        return (file, False, None) if isinstance(file, dict) else (None, True, file)


def _gesture(asked: list[Asked]) -> Any:
    """What the user did to a report."""
    if not asked:
        raise PreventUpdate
    return gesture()


def _given(shown: Shown) -> dict[str, Any]:
    return {key: value for key, value in shown.state.items() if key != "name"}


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


def _behind(service: Service, asked: Asked, chart: int, row: Any) -> Any:
    report = asked.report(service)
    table = report.charts[whole_number(chart, len(report.charts), "chart")].table
    if table not in report.behind:
        return None
    case = service.cases.open(asked.case)
    listed, count = studies.behind(case, report, table, row)
    if not listed:
        return note("No prediction stands behind this mark.")
    values = report[table].iloc[row]
    target = studies.target_behind(case, report, values.to_dict())
    place: dict[str, Any] = {"page": "explain", "target": target, "versus": None}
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
