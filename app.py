"""The dashboard. `python app.py` serves it, as `glassgraph serve` does."""

import argparse
import logging
import socket
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import waitress
from dash import Dash, _dash_renderer
from waitress import wasyncore

from glassgraph.case import Case
from glassgraph.components import page
from glassgraph.errors import GlassgraphError
from glassgraph.service.service import Service

SERVER_THREADS = 8


def create_app(cases: Sequence[Case | str] | Service = ()) -> Dash:
    """The dashboard for cases, gallery names or bundle folders; with none, for the whole gallery."""
    service = cases if isinstance(cases, Service) else Service(cases)
    # Dash loads React 18 by default, on which the Mantine components draw a blank page.
    _dash_renderer._set_react_version("19.2.4")
    app = Dash(
        __name__,
        title="Glassgraph",
        update_title="",
        assets_folder=str(Path(__file__).with_name("assets")),
        compress=True,
        health_endpoint="healthz",
    )
    app.index_string = app.index_string.replace(
        "{%favicon%}", f'<link rel="icon" href="{app.get_asset_url("logo.svg")}">'
    )
    app.layout = page.layout(app)
    page.connect(app, service)
    return app


class Server:
    """The dashboard on waitress. It listens from the start, and answers once `run` or `start` is called."""

    def __init__(self, cases: Sequence[Case | str], host: str, port: int) -> None:
        if not 0 <= port <= 65535:
            raise GlassgraphError(
                f"There is no port {port}. Choose one from 1 to 65535, or 0 for any free one."
            )
        self.service = Service(cases)
        application = create_app(self.service).server
        # One click sends a burst of requests, and waitress warns whenever one has to wait.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self._sockets: dict[int, Any] = {}
        try:
            listener = socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except OSError as error:
            raise GlassgraphError(
                f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another host or port."
            ) from None
        self._waitress = waitress.create_server(
            application, map=self._sockets, sockets=[listener], threads=SERVER_THREADS
        )
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        self._thread = threading.Thread(target=self.run, name="glassgraph-server", daemon=True)

    def run(self) -> None:
        """Serve until interrupted."""
        try:
            self._waitress.run()
        finally:
            self.service.close()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Stop a server that `start` began, and free its port."""
        if self._thread.is_alive():
            self._waitress.task_dispatcher.shutdown()
            # Only the serving thread may close the sockets that it waits on.
            self._waitress.trigger.pull_trigger(lambda: wasyncore.close_all(self._sockets))
            self._thread.join()

    def _repr_html_(self) -> str:
        return f'<iframe src="{self.url}" width="100%" height="960" style="border: 0"></iframe>'


def serve(*cases: Case | str, host: str = "127.0.0.1", port: int = 8050, block: bool | None = None) -> Server:
    """Serve the dashboard for the given cases, or for the gallery.

    In a script this runs until interrupted. In a notebook, or with `block=False`, it returns a running
    `Server`, which a notebook shows inline.
    """
    server = Server(cases, host, port)
    print(f"Glassgraph is at {server.url}", flush=True)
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
