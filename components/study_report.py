"""A finished study: its findings, charts and tables."""

from typing import Any

import pandas as pd
from dash import dcc, html

from ..service.indices import format_index
from ..studies import Chart, Report, find
from .study_charts import NETWORK_KEY, draw, heading
from .widgets import card, note, number

MOST_ROWS = 40


def render(report: Report) -> list[Any]:
    findings = html.Ul([html.Li(finding) for finding in report.findings], className="findings")
    save = html.Button("Save as JSON", id={"study-save": ""}, className="quiet")
    charts = html.Div(
        [_chart(report, at, chart) for at, chart in enumerate(report.charts)], className="study-charts"
    )
    tables = [_table(report, name, is_open=not at) for at, name in enumerate(report.tables)]
    hints = ["Click a bar or a point to see the predictions behind it."] * bool(report.behind)
    hints += [NETWORK_KEY] * any(chart.kind == "network" for chart in report.charts)
    # A ranking is read from its table, and the charts only illustrate that.
    leading = int(report.study == "scoreboard")
    return [
        card("Findings", findings, tools=save),
        *tables[:leading],
        note(" ".join(hints)),
        charts,
        *tables[leading:],
    ]


def _chart(report: Report, position: int, chart: Chart) -> html.Section:
    figure, height = draw(report, chart)
    graph = dcc.Graph(
        id={"study-chart": position},
        figure=figure,
        config={"displayModeBar": False},
        responsive=True,
        style={"height": height},
    )
    wide = {"gridColumn": "1 / -1"} if chart.kind == "grid" and height > 420 else {}
    return card(chart.title, graph, note(chart.note), style=wide)


def _table(report: Report, name: str, is_open: bool) -> html.Details:
    study, frame = find(report.study), report[name]
    columns = [column for column in frame if not column.endswith(("_low", "_high"))]
    head = html.Tr(
        [html.Th(heading(column), title=study.columns.get(column), scope="col") for column in columns]
    )
    rows = [
        html.Tr([_cell(row, column) for column in columns]) for row in frame[:MOST_ROWS].to_dict("records")
    ]
    table = html.Table([html.Thead(head), html.Tbody(rows)], className="report")
    extent = f"The first {MOST_ROWS} of {len(frame):,} rows." if len(frame) > MOST_ROWS else ""
    save = html.Button("Save as CSV", id={"study-save": name}, className="quiet")
    glossary = [
        html.Li([html.B(heading(column)), f": {study.columns[column]}"])
        for column in columns
        if is_open and column in study.columns
    ]
    return html.Details(
        [
            html.Summary(
                [html.B(heading(name).capitalize()), html.Span(study.tables[name], className="muted")]
            ),
            html.Div(table, className="study-table", tabIndex=0),
            html.Div([note(extent), save], className="spread"),
            html.Ul(glossary, className="study-glossary muted") if glossary else None,
        ],
        open=is_open and len(frame) <= MOST_ROWS,
        className="card",
    )


def _cell(row: dict[str, Any], column: str) -> html.Td:
    value, low, high = row[column], row.get(f"{column}_low"), row.get(f"{column}_high")
    if pd.isna(low):
        return html.Td(_text(value))
    return html.Td([_text(value), note(f"{_text(low)} to {_text(high)}")])


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return format_index(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else number(round(value, 3))
    return str(value)
