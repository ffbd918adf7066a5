"""The top features of any drawn node."""

from typing import Any

from dash import Dash, Input, Output, ctx, html

from ..explainers.method import find
from ..service.evidence import Evidence
from ..service.jobs import message_for
from ..service.service import Service
from .sent import Number, Painted
from .widgets import bars, card, evidence_for, note, small_select


def layout() -> html.Section:
    picker = small_select("feature-node", "Node whose features are shown", 200, searchable=True)
    return card("Top features", html.Div(id="features", className="columns"), tools=picker)


def connect(app: Dash, service: Service) -> None:
    @app.callback(
        Output("features", "children"),
        Output("feature-node", "data"),
        Output("feature-node", "value"),
        Input("painted", "data"),
        Input("feature-node", "value"),
    )
    def show(painted: Painted, chosen: Number | None) -> tuple[Any, list[dict[str, str]], str | None]:
        try:
            evidence = evidence_for(service, painted)
            drawn = evidence.directory.among(painted.nodes)
            stays = chosen in drawn and "painted.data" not in ctx.triggered_prop_ids
            node = chosen if stays else evidence.leading_node()
            if node is None:
                return note("No pane has finished."), [], None
            options = [{"value": str(id), "label": evidence.directory.title(id)} for id in drawn]
            return _columns(evidence, node), options, str(node)
        except Exception as error:
            return html.P(message_for(error), className="refusal"), [], None


def _columns(evidence: Evidence, node: int) -> Any:
    columns = [
        html.Div(
            [
                html.P(find(method).title, className="muted clip"),
                bars(top) if top else note("Every feature scores 0."),
            ]
        )
        for method, top in evidence.top_features(node).items()
    ]
    return columns or note("None of these methods scores features.")
