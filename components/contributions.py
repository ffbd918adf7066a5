"""The contribution-ratio chart: the explained node against each neighbour, or a graph's nodes."""

from dash import Dash, Input, html

from ..explainers.method import find
from ..service.evidence import Evidence
from ..service.service import Service
from .figures import (
    PANE_COLOURS,
    Figure,
    chart,
    figure,
    figure_of,
    guarded_figure,
    named_ticks,
    notice,
    plain,
)
from .sent import Painted
from .widgets import card, evidence_for, note


def layout() -> html.Section:
    return card(
        "Contribution ratio",
        chart("contributions", 214),
        note("Each node's share of the total, whatever its sign."),
    )


def connect(app: Dash, service: Service) -> None:
    @app.callback(figure_of(app, "contributions"), Input("painted", "data"))
    def show(painted: Painted) -> Figure:
        return guarded_figure(lambda: _figure(evidence_for(service, painted)))


def _figure(evidence: Evidence) -> Figure:
    ratios, methods = evidence.ratios(), evidence.subject.view.methods
    if not ratios.shares:
        return notice("No finished pane scores nodes.")
    traces = [
        {
            "type": "bar",
            "name": plain(find(method).title),
            "orientation": "h",
            "x": shares,
            "hovertext": list(map(plain, ratios.names)),
            "hoverinfo": "x+text",
            "marker": {"color": PANE_COLOURS[methods.index(method)]},
        }
        for method, shares in ratios.shares.items()
    ]
    shares_axis = {"tickformat": ".0%", "hoverformat": ".1%"}
    return figure(
        traces, shares_axis, named_ticks(ratios.names, 18) | {"autorange": "reversed"}, showlegend=True
    )
