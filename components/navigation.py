"""The pages, and how a view follows the address or leads to another. assets/address.js does the moving."""

import json
from typing import Any

from dash import Input, dcc, html, set_props

from .widgets import action

TITLES = {
    "gallery": "Gallery",
    "explain": "Explain",
    "find": "Find",
    "studies": "Studies",
    "open": "Open your data",
}


def shown(page: str) -> Input:
    """Fires only while the page is open: on arrival, and when the view or the page's state changes."""
    return Input(f"shown-{page}", "data")


def link(label: Any, className: str = "quiet", **place: Any) -> html.Button:
    """A button that leads to a `page`, a `state` of that page, and any fields of the view."""
    return action(label, "go", className, place=json.dumps(place))


def go(**place: Any) -> None:
    """The same as a click on `link`, from inside a callback."""
    set_props("go", {"data": place})


def tabs(pages: list[str]) -> html.Nav:
    label: dict[str, Any] = {"aria-label": "Pages"}
    buttons = [action(TITLES[page], "page", "page-tab", page=page) for page in pages]
    return html.Nav(buttons, className="page-tabs", **label)


def stores() -> list[dcc.Store]:
    # The browser fills these once it has painted, so that the views that follow them never hold it up.
    names = ["opened", "painted", "go", *(f"shown-{page}" for page in TITLES)]
    return [dcc.Store(id=name) for name in names]
