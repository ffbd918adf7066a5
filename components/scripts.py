"""Keeps the first load small. Nearly all of it is the libraries' scripts, so each is compressed once."""

import threading
from functools import lru_cache
from importlib.resources import files
from pathlib import Path

import brotli
from dash import Dash
from flask import Response, request

SLOW_ABOVE_BYTES = 2**21
"""Quality 10 saves 6% over 9 and takes eight times as long, which for Plotly would be many seconds."""
LARGEST_WINDOW = 24
FIRST_NEEDED = {
    "dash_mantine_components": ["dash_mantine_components.js"],
    "dash_cytoscape": ["dash_cytoscape.min.js"],
    "dash": [
        "dash-renderer/build/dash_renderer.min.js",
        "dcc/dash_core_components.js",
        "deps/react-dom@19*.min.js",
    ],
    "plotly": ["package_data/plotly.min.js"],
}


@lru_cache(maxsize=32)
def _squeezed(script: bytes) -> bytes:
    quality = 9 if len(script) > SLOW_ABOVE_BYTES else 10
    return bytes(brotli.compress(script, quality=quality, lgwin=LARGEST_WINDOW))


def compress_ahead() -> None:
    """On another core, while this one imports torch. Other scripts are compressed when asked for."""
    paths = [
        path
        for package, names in FIRST_NEEDED.items()
        for name in names
        for path in Path(str(files(package))).glob(name)
    ]
    threading.Thread(target=lambda: [_squeezed(path.read_bytes()) for path in paths], daemon=True).start()


def shrink(app: Dash) -> None:
    @app.server.after_request  # type: ignore[untyped-decorator]
    def squeeze(response: Response) -> Response:
        is_library = "/_dash-component-suites/" in request.path and response.status_code == 200
        if is_library and request.accept_encodings["br"]:
            response.set_data(_squeezed(response.get_data()))
            response.content_encoding = "br"
            response.vary.add("Accept-Encoding")
        return response
