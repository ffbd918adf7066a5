"""A study's charts, each drawn from the rows of a table. A mark's `customdata` is its row."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from ..studies import Chart, Report
from .figures import CONTROL_COLOUR, DIVERGING, PANE_COLOURS, Figure, axis_title, figure, named_ticks, plain

HEIGHT = 250
MOST_POINTS = 4000
HEADINGS = {
    "auroc": "AUROC",
    "node_auroc": "AUROC on nodes",
    "edge_auroc": "AUROC on edges",
    "f1": "F1",
    "kendall_tau": "Kendall's τ",
    "spearman": "Spearman's ρ",
    "fidelity_plus": "fidelity+",
    "fidelity_minus": "fidelity−",
    "milliseconds": "ms",
}
SHARES = {"share", "accuracy", "zeroed", "cause_first"}
CONTROLS = {"random", "structure", "predicted"}
SYMBOLS = {"sick": "diamond", "immune": "square"}
NETWORK_KEY = (
    "◆ sick, ■ immune; dotted edges are virtual. Black ring: explained. Green ring: a true cause. "
    "Red is high, and blue is negative."
)

Trace = dict[str, Any]


def heading(column: str) -> str:
    return HEADINGS.get(column, column.replace("_", " "))


def draw(report: Report, chart: Chart) -> tuple[Figure, int]:
    """The figure, and the height that it needs."""
    rows = report[chart.table]
    for column, value in chart.where.items():
        rows = rows[rows[column] == value]
    drawers = {"bars": _bars, "lines": _lines, "points": _points, "grid": _grid, "network": _network}
    return drawers[chart.kind](rows[: chart.most], chart)


def _values(column: pd.Series) -> list[Any]:
    return list(column.astype(object).where(column.notna(), None))


def _axis(column: str) -> dict[str, Any]:
    forms = {"tickformat": ".0%", "hoverformat": ".1%"} if column in SHARES else {"hoverformat": ".3~g"}
    return axis_title(heading(column)) | forms


def _series(rows: pd.DataFrame, chart: Chart) -> Iterator[tuple[pd.DataFrame, Trace, str]]:
    groups = rows.groupby(chart.series, sort=False) if chart.series else [("", rows)]
    for at, (name, part) in enumerate(groups):
        colour = CONTROL_COLOUR if name in CONTROLS else PANE_COLOURS[at % len(PANE_COLOURS)]
        yield part, {"name": plain(name), "showlegend": bool(name), "customdata": list(part.index)}, colour


def _bars(rows: pd.DataFrame, chart: Chart) -> tuple[Figure, int]:
    """Upright for numbered bars, and lying down for named ones."""
    upright = pd.api.types.is_numeric_dtype(rows[chart.x])
    place, length = ("x", "y") if upright else ("y", "x")
    traces = []
    for part, trace, colour in _series(rows, chart):
        values, names = part[chart.y], list(map(str, part[chart.x]))
        colours = [CONTROL_COLOUR if name in CONTROLS else colour for name in names]
        if chart.y == "relevance":
            colours = [str(DIVERGING[-1 if value > 0 else 0][1]) for value in values]
        trace |= {
            "type": "bar",
            "orientation": "v" if upright else "h",
            place: _values(part[chart.x]) if upright else list(range(len(part))),
            length: _values(values),
            "marker": {"color": colours},
            "hovertext": list(map(plain, names)),
            "hovertemplate": f"%{{hovertext}}: %{{{length}}}<extra>%{{fullData.name}}</extra>",
        }
        if f"{chart.y}_low" in part:
            trace[f"error_{length}"] = {
                "array": _values(part[f"{chart.y}_high"] - values),
                "arrayminus": _values(values - part[f"{chart.y}_low"]),
                "color": "#7c8698",
                "thickness": 1.2,
                "width": 2,
            }
        traces.append(trace)
    if upright:
        return figure(traces, _axis(chart.x) | {"dtick": 1, "showgrid": False}, _axis(chart.y)), HEIGHT
    ticks = named_ticks(list(map(str, rows[chart.x])), 26) | {"autorange": "reversed"}
    return figure(traces, _axis(chart.y), ticks, hovermode="y"), max(60 + 18 * len(rows), 160)


def _lines(rows: pd.DataFrame, chart: Chart) -> tuple[Figure, int]:
    traces = [
        trace
        | {
            "type": "scatter",
            "mode": "lines+markers",
            "x": _values(part[chart.x]),
            "y": _values(part[chart.y]),
        }
        | {"line": {"color": colour, "dash": "dot" if colour == CONTROL_COLOUR else "solid"}}
        for part, trace, colour in _series(rows, chart)
    ]
    y = _axis(chart.y) | ({"range": [-0.04, 1.04]} if chart.y in SHARES else {})
    return figure(traces, _axis(chart.x) | {"showgrid": False, "zeroline": False}, y), HEIGHT


def _points(rows: pd.DataFrame, chart: Chart) -> tuple[Figure, int]:
    step = -(-len(rows) // MOST_POINTS)
    shown = rows[::step]
    trace = {
        "type": "scatter",
        "mode": "markers",
        "x": _values(shown[chart.x]),
        "y": _values(shown[chart.y]),
        "customdata": list(shown.index),
        "hovertext": [plain(str(name)) for name in shown["name" if "name" in shown else "index"]],
        "hovertemplate": f"%{{hovertext}}<br>{chart.x} %{{x}}, {chart.y} %{{y}}<extra></extra>",
        "marker": {"color": PANE_COLOURS[0], "size": 6, "opacity": 0.5},
    }
    low, high = (float(end) for end in rows[[chart.x, chart.y]].stack().agg(["min", "max"]))
    diagonal = {"type": "line", "x0": low, "y0": low, "x1": high, "y1": high, "layer": "below"}
    shapes = [diagonal | {"line": {"color": CONTROL_COLOUR, "dash": "dot", "width": 1.5}}] * chart.diagonal
    x = _axis(chart.x) | (axis_title(f"{heading(chart.x)} (one point in {step})") if step > 1 else {})
    return figure([trace], x | {"zeroline": False}, _axis(chart.y) | {"zeroline": False}, shapes=shapes), 340


def _grid(rows: pd.DataFrame, chart: Chart) -> tuple[Figure, int]:
    (x, across), (y, down) = (pd.factorize(rows[column]) for column in (chart.x, chart.y))
    form = ".0%" if chart.value in SHARES else ",.2~f"
    places: list[list[int | None]] = [[None] * len(across) for _ in down]
    for column, line, row in zip(x, y, rows.index, strict=True):
        places[line][column] = row
    trace = {
        "type": "heatmap",
        "z": [[None if row is None else float(rows.at[row, chart.value]) for row in line] for line in places],
        "customdata": places,
        "colorscale": [[0, "#f3f3f1"], [1, PANE_COLOURS[0]]],
        "zmin": 0,
        "zmax": max(1.0, float(rows[chart.value].max())),
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
        "texttemplate": f"%{{z:{form}}}" if len(across) <= 26 else "",
        "hovertemplate": f"%{{y}}, %{{x}}: %{{z:{form}}}<extra></extra>",
    }
    axes = [
        named_ticks(list(map(str, names)), 18) | axis_title(heading(column)) | {"ticks": ""}
        for names, column in ((across, chart.x), (down, chart.y))
    ]
    return figure([trace], axes[0], axes[1] | {"autorange": "reversed"}), min(130 + 28 * len(down), 900)


def _network(rows: pd.DataFrame, chart: Chart) -> tuple[Figure, int]:
    nodes, edges = rows[rows["kind"] == "node"].set_index("id"), rows[rows["kind"] == "edge"]
    size, scores = 30 if len(nodes) < 10 else 19, nodes[chart.value]
    limit, edge_limit = (float(part[chart.value].abs().max()) or 1.0 for part in (nodes, edges))
    # Edges that look alike share a trace.
    looks = edges.assign(step=(edges[chart.value] / edge_limit * 2).round())
    traces: list[Trace] = []
    for (step, state), alike in looks.groupby(["step", "state"]):
        colour = DIVERGING[int(step) + 2][1] if step else "#aab2c0"
        path = {
            axis: [
                end
                for pair in zip(alike["source"], alike["destination"], strict=True)
                for end in (*nodes.loc[list(pair), column], None)
            ]
            for axis, column in (("x", chart.x), ("y", chart.y))
        }
        heads = {
            "symbol": "arrow",
            "angleref": "previous",
            "standoff": size * 0.6,
            "opacity": 1,
            "color": colour,
        }
        line = {
            "color": colour,
            "width": 1 + 1.2 * abs(step),
            "dash": "dot" if state == "virtual" else "solid",
        }
        marker = heads | {"size": [0, 8 + 2 * abs(step), 0] * len(alike), "line": {"width": 0}}
        traces.append(
            path
            | {
                "type": "scatter",
                "mode": "lines+markers",
                "line": line,
                "marker": marker,
                "hoverinfo": "skip",
            }
        )
    rims = [
        "#1d2433" if own else "#0f9d84" if cause else "#aab2c0"
        for own, cause in nodes[["is_explained", "is_cause"]].to_numpy()
    ]
    marker = {
        "size": size,
        "symbol": [SYMBOLS.get(state, "circle") for state in nodes["state"]],
        "color": _values(scores),
        "colorscale": DIVERGING,
        "cmin": -limit,
        "cmax": limit,
        "line": {"color": rims, "width": [1 if rim == "#aab2c0" else 3 for rim in rims]},
    }
    traces.append(
        {
            "type": "scatter",
            "mode": "markers+text",
            "x": _values(nodes[chart.x]),
            "y": _values(nodes[chart.y]),
            "text": list(map(str, nodes.index)),
            "textfont": {"color": "#1d2433", "size": 12 if size > 20 else 9},
            "hovertext": [
                f"Node {node}, {nodes.at[node, 'state']}: {score:.3g}" for node, score in scores.items()
            ],
            "hoverinfo": "text",
            "marker": marker,
        }
    )
    hidden = {"visible": False}
    return figure(traces, hidden, hidden, showlegend=False), HEIGHT if size > 20 else 400
