"""`glassgraph serve`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import GlassgraphError
from ..service.allocator import keep_memory_level
from .arguments import DataFile
from .waiting import importing

if TYPE_CHECKING:
    from ..case import Case

CaseNames = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[CASE]...",
        help="Gallery names, bundles, .py or .toml files, or folders of them. Default: the gallery.",
    ),
]


def serve(
    cases: CaseNames = None,
    data: DataFile = None,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 takes any free port.")] = 8050,
) -> None:
    """Serve the dashboard and the JSON API."""
    keep_memory_level()
    with importing():
        from ..components.scripts import compress_ahead

        compress_ahead()
        from .. import app
        from ..service.process import exit_if_stuck

    exit_if_stuck(app.serve(*opened(cases, data), host=host, port=port, block=True).service.jobs)


def opened(cases: list[str] | None, data: Path | None) -> "list[Case | str]":
    if data is None:
        return list(cases or ())
    if not cases:
        raise GlassgraphError("--data needs a case whose model is to open the file. Name one, such as esol.")
    from ..intake.opening import load

    return [load(case, data=data) for case in cases]
