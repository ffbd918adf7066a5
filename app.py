"""The dashboard. `python app.py` serves it, as `glassgraph serve` does."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from dash import Dash, _dash_renderer

from glassgraph.case import Case
from glassgraph.components import page
from glassgraph.components.checking import CheckedDash
from glassgraph.errors import GlassgraphError
from glassgraph.service.service import Service
from glassgraph.web.api import Api
from glassgraph.web.protection import protect
from glassgraph.web.server import Server


def create_app(cases: Sequence[Case | str] | Service = (), token: str | None = None) -> Dash:
    """The dashboard for cases, gallery names or bundle folders; with none, for the whole gallery.

    With no token, here or in the settings, it answers only its own machine.
    """
    service = cases if isinstance(cases, Service) else Service(cases, deployed=True)
    # Dash loads React 18 by default, on which the Mantine components draw a blank page.
    _dash_renderer._set_react_version("19.2.4")
    app = CheckedDash(
        __name__,
        title="Glassgraph",
        update_title="",
        assets_folder=str(Path(__file__).with_name("assets")),
        compress=True,
        url_base_pathname=service.settings.prefix,
        prevent_initial_callbacks=True,
        enable_mcp=False,
    )
    app.index_string = app.index_string.replace(
        "{%favicon%}", f'<link rel="icon" href="{app.get_asset_url("logo.svg")}">'
    )
    app.layout = page.layout(app)
    page.connect(app, service)
    Api(service).mount(app.server)
    protect(app, service.settings, token or service.settings.token)
    return app


def serve(*cases: Case | str, host: str = "127.0.0.1", port: int = 8050, block: bool | None = None) -> Server:
    """Serve the dashboard for the given cases, or for the gallery.

    In a script this runs until interrupted. In a notebook, or with `block=False`, it returns a running
    `Server`, which a notebook shows inline.
    """
    server = Server(Service(cases, deployed=True), create_app, host, port)
    if "ipykernel" not in sys.modules if block is None else block:
        server.run()
    else:
        server.start()
    return server


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve the gallery. `glassgraph serve` has more options.")
    parser.add_argument("--port", type=int, default=8050)
    try:
        serve(port=parser.parse_args().port, block=True)
    except GlassgraphError as error:
        parser.exit(2, f"Error: {error}\n")
