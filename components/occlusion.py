"""The occlusion chart: the output as each pane's top-ranked items are removed, against both baselines."""

from dash import Dash, Input, html

from ..engine.masking import Over
from ..engine.removal import Removal
from ..evaluation import Verdict
from ..service.results import Ask
from ..service.service import Service
from ..service.verdicts import Hearing
from .figures import PANE_COLOURS, Figure, chart, figure_of, guarded_figure, notice
from .sent import Painted
from .verdicts import curves_figure, pane_title
from .widgets import asks_for, card, note, small_select


def layout() -> html.Section:
    tools = [
        small_select("occlusion-removal", "Removal", 82, data=["mask", "delete"], value="mask"),
        small_select("occlusion-over", "Items to remove", 82, data=["nodes", "edges"], value="nodes"),
    ]
    return card(
        "Occlusion",
        chart("occlusion", 214),
        note("A faithful ranking moves the output sooner than both baselines."),
        tools=tools,
    )


def connect(app: Dash, service: Service) -> None:
    @app.callback(
        figure_of(app, "occlusion"),
        Input("painted", "data"),
        Input("occlusion-over", "value"),
        Input("occlusion-removal", "value"),
    )
    def show(painted: Painted, over: Over, removal: Removal) -> Figure:
        return guarded_figure(lambda: _figure(service, asks_for(service, painted), over, removal))


def _figure(service: Service, asks: list[Ask | None], over: Over, removal: Removal) -> Figure:
    first = next((ask.subject for ask in asks if ask), None)
    if first is None:
        return notice("No pane has finished.")

    def is_alike(ask: Ask) -> bool:
        """Only explanations of one prediction share an axis and baselines."""
        return all(
            getattr(ask.subject, part) == getattr(first, part)
            for part in ("case", "index", "target", "versus")
        )

    alike = [ask if ask and is_alike(ask) else None for ask in asks]
    hearing = Hearing(service.results, alike, over, removal, seeds=1, both_removals=False)
    judged = service.jobs.submit(hearing.task()).result()
    lines = [
        (pane_title(pane, asks), PANE_COLOURS[pane], verdict)
        for pane, verdict in judged.items()
        if isinstance(verdict, Verdict)
    ]
    return curves_figure(lines, "deletion", first) if lines else notice(str(next(iter(judged.values()))))
