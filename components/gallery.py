"""The gallery page: a picture and a sentence for each case. No case is opened to show it."""

from pathlib import Path
from typing import Any

from dash import Dash, Output, html

from ..errors import GlassgraphError
from ..service.cases import Offer
from ..service.keeping import picture_of
from ..service.service import Service
from .navigation import link, shown
from .sent import Shown
from .widgets import note, picture


def layout() -> list[Any]:
    words = "Each case is a trained model with its data. Each picture is an explanation of one prediction."
    return [html.H2("Gallery", className="verdict"), note(words), html.Div(id="tiles", className="tiles")]


def picture_name(source: object) -> str:
    """Of a built-in case's picture among the assets. docs/screenshots.py draws them."""
    return f"thumb-{source}.svg"


def connect(app: Dash, service: Service) -> None:
    drawn = {path.name for path in Path(app.config.assets_folder).glob(picture_name("*"))}

    def picture_for(name: str, offer: Offer) -> html.Img:
        if picture_name(offer.source) in drawn:
            return html.Img(
                src=app.get_asset_url(picture_name(offer.source)), alt="", className="tile-picture"
            )
        try:
            if offer.case is not None:
                return picture(picture_of(service, name), "", "tile-picture")
        except GlassgraphError:
            pass
        return html.Img(
            src=app.get_asset_url("logo.svg"), alt="", className="tile-picture", style={"padding": 70}
        )

    def tile(name: str, offer: Offer) -> html.Button:
        download = (
            None if offer.case or offer.at_hand() else html.Span("Downloads its data", className="fact")
        )
        words = [html.Strong(offer.title), html.Span(offer.description, className="muted"), download]
        return link([picture_for(name, offer), *words], "tile", page="explain", case=name)

    @app.callback(Output("tiles", "children"), shown("gallery"))
    def show(_page: Shown) -> list[html.Button]:
        return [tile(name, offer) for name, offer in service.cases.offers.items()]
