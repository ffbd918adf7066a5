"""Small pieces that several views share."""

from collections.abc import Callable, Sequence
from typing import Any, Literal
from urllib.parse import quote

import dash_mantine_components as dmc
from dash import ctx, html
from dash.exceptions import PreventUpdate

from ..service.comparison import slots_of
from ..service.evidence import Evidence
from ..service.jobs import message_for
from ..service.predictions import number as number
from ..service.results import Ask
from ..service.service import Service
from .sent import Painted

FONT_FAMILY = "Inter, -apple-system, Segoe UI, Roboto, Helvetica Neue, Arial, sans-serif"
ANNOTATED_OPTION = {"function": "annotatedOption"}


def gesture() -> Any:
    """The value of the one input that the user changed. A callback also fires when inputs are mounted."""
    if len(ctx.triggered) != 1 or not ctx.triggered[0]["value"]:
        raise PreventUpdate
    return ctx.triggered[0]["value"]


def evidence_for(service: Service, painted: Painted) -> Evidence:
    return Evidence(service.results, service.subject(painted.view), painted.ready)


def asks_for(service: Service, painted: Painted) -> list[Ask | None]:
    """What each pane explains, or None while it has no result."""
    slots = slots_of(service.subject(painted.view), service.subject)
    return [slot.ask if done else None for slot, done in zip(slots, painted.done, strict=False)]


def guarded(render: Callable[[], Any]) -> Any:
    """What `render` returns, or in its place the reason why it could not."""
    try:
        return render()
    except Exception as error:
        return refusal(message_for(error))


def refusal(message: str) -> html.P:
    return html.P(message, className="refusal")


def card(title: str, *children: Any, tools: Any = None, **properties: Any) -> html.Section:
    head = html.Div([html.H3(title, className="clip"), html.Div(tools, className="row")], className="spread")
    return html.Section([head, *children], className="card", **properties)


def note(text: str, **properties: Any) -> html.P:
    return html.P(text, className="muted", **properties)


def action(
    label: Any, name: str, className: str = "quiet", title: str | None = None, **data: str
) -> html.Button:
    """A button that assets/view.js answers, with no trip through Dash."""
    attributes: dict[str, Any] = {f"data-{key}": value for key, value in {"action": name, **data}.items()}
    return html.Button(label, className=className, title=title, **attributes)


def picture(svg: str, description: str, className: str) -> html.Img:
    return html.Img(
        src=f"data:image/svg+xml,{quote(svg, safe=' =/:,')}", alt=description, className=className
    )


def small_select(id: str, label: str, width: int | str, **properties: Any) -> Any:
    return dmc.Select(id=id, size="xs", w=width, allowDeselect=False, **{"aria-label": label}, **properties)


def bars(
    entries: Sequence[tuple[str, float]],
    *,
    kind: Literal["score", "share"] = "score",
    extras: Sequence[dict[str, Any]] = (),
) -> html.Div:
    """A labelled bar for each entry. `extras` holds further properties for the rows, in order."""
    limit = 1.0 if kind == "share" else max((abs(value) for _, value in entries), default=0) or 1.0
    rows = []
    for at, (name, value) in enumerate(entries):
        cells = [
            html.Div(
                className="bar negative" if value < 0 else "bar", style={"width": f"{abs(value) / limit:.1%}"}
            ),
            html.Span(name, className="clip", title=name),
            html.Span(f"{value:.0%}" if kind == "share" else number(value), className="number"),
        ]
        properties: dict[str, Any] = {"className": "bar-row"} | (extras[at] if extras else {})
        rows.append(html.Div(cells, **properties))
    return html.Div(rows, className="bars")
