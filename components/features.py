"""The top features of any drawn node, of the explained edge, and of the whole graph."""

from collections.abc import Callable
from functools import partial
from typing import Any

from dash import Dash, Input, Output, ctx, html

from ..explainers.method import find
from ..service.evidence import Evidence
from ..service.inputs import Entries
from ..service.jobs import message_for
from ..service.service import Service
from .sent import Number, Painted
from .widgets import bars, card, evidence_for, guarded, note, small_select

OTHERS = {
    "edge-features": ("Features of this edge", Evidence.edge_features),
    "graph-features": ("Graph features", Evidence.graph_features),
}


def layout() -> list[html.Section]:
    picker = small_select("feature-node", "Node whose features are shown", 200, searchable=True)
    return [
        card("Top features", html.Div(id="features", className="columns"), tools=picker),
        *(
            card(title, html.Div(id=id, className="columns"), id=f"{id}-card", hidden=True)
            for id, (title, _) in OTHERS.items()
        ),
    ]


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
            return (
                _columns(evidence.top_features(node)) or note("None of these methods scores features."),
                options,
                str(node),
            )
        except Exception as error:
            return html.P(message_for(error), className="refusal"), [], None

    @app.callback(
        *(output for id in OTHERS for output in (Output(id, "children"), Output(f"{id}-card", "hidden"))),
        Input("painted", "data"),
    )
    def show_others(painted: Painted) -> list[Any]:
        """A card shows only where there are such scores."""

        def columns_of(scores: Callable[[Evidence], dict[str, Entries]]) -> list[html.Div]:
            return _columns(scores(evidence_for(service, painted)))

        cards: list[Any] = []
        for _, scores in OTHERS.values():
            content = guarded(partial(columns_of, scores))
            cards += [content, content == []]
        return cards


def _columns(by_method: dict[str, Entries]) -> list[html.Div]:
    return [
        html.Div(
            [
                html.P(find(method).title, className="muted clip"),
                bars(top) if top else note("Every feature scores 0."),
            ]
        )
        for method, top in by_method.items()
    ]
