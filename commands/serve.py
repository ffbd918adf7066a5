"""`glassgraph serve`."""

from typing import Annotated

import typer


def serve(
    cases: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CASE]...", help="Gallery names or bundle folders. Default: the gallery."),
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 takes any free port.")] = 8050,
) -> None:
    """Serve the dashboard."""
    from .. import app

    app.serve(*cases or (), host=host, port=port, block=True)
