"""The frame: the bar at the top, and the pages under it. A page is a module with `layout` and `connect`."""

from typing import Any

import dash_mantine_components as dmc
from dash import ClientsideFunction, Dash, Input, html

from ..service.service import Service
from . import controls, explain, find, gallery, navigation, scripts, studies, upload
from .widgets import FONT_FAMILY, action

PAGES: dict[str, Any] = {
    "gallery": gallery,
    "explain": explain,
    "find": find,
    "studies": studies,
    "open": upload,
}
THEME = {
    "primaryColor": "indigo",
    "primaryShade": 8,
    "defaultRadius": "md",
    "fontFamily": FONT_FAMILY,
    "fontSizes": {"sm": "13px"},
}


def layout(app: Dash) -> Any:
    pages = [_page(name, module.layout()) for name, module in PAGES.items()]
    main = html.Main([html.Div(id="message", role="alert"), *pages])
    return dmc.MantineProvider(
        [_top(app), main, *navigation.stores()], id="provider", theme=THEME, forceColorScheme="light"
    )


def _page(name: str, content: Any) -> html.Div:
    # assets/address.js shows the one that the address names.
    marks: dict[str, Any] = {"data-holds": name}
    return html.Div(content, className="page", hidden=True, **marks)


def _top(app: Dash) -> html.Header:
    brand = [html.Img(src=app.get_asset_url("logo.svg"), width=24, height=24, alt=""), html.H1("Glassgraph")]
    return html.Header(
        [
            html.Div(brand, className="brand row"),
            controls.case_picker(),
            navigation.tabs(list(PAGES)),
            html.Span(id="device", className="fact", title="The device that the model runs on"),
            action("Light or dark", "theme"),
        ],
        className="top",
    )


def connect(app: Dash, service: Service) -> None:
    app.index_string = app.index_string.replace("<html>", '<html lang="en">')
    scripts.shrink(app)
    for module in PAGES.values():
        module.connect(app, service)
    app.clientside_callback(ClientsideFunction("glassgraph", "go"), Input("go", "data"))
