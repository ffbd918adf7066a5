"""`glassgraph export`."""

import sys
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from ..errors import GlassgraphError, unknown
from .arguments import CaseName, DataFile
from .waiting import importing


def export(
    case: CaseName,
    index: Annotated[
        str | None,
        typer.Argument(metavar="[INDEX]", help="As for explain. Default: the one the case opens on."),
    ] = None,
    methods: Annotated[str | None, typer.Option(help="One for each pane, such as lrp,grad_cam.")] = None,
    view: Annotated[str, typer.Option(help="An address from the dashboard, whose whole view is meant.")] = "",
    out: Annotated[Path | None, typer.Option(help="The file to write. Default: standard output.")] = None,
    format: Annotated[
        str | None, typer.Option(help="html, svg, csv, json or py. Default: the file's suffix, or html.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    data: DataFile = None,
) -> None:
    """Write a view of the dashboard as a self-contained report, a figure or a table."""
    with importing():
        from .. import gallery
        from ..intake.opening import load
        from ..service.keeping import MEDIA_TYPES, keep
        from ..service.service import Service
        from ..service.view import View

    form = format or (out.suffix.removeprefix(".").lower() if out else "html")
    if form not in MEDIA_TYPES:
        raise unknown("format", form, MEDIA_TYPES)
    if out and out.exists() and not overwrite:
        raise GlassgraphError(f"{out} exists. Choose another file, or give --overwrite.")
    wanted = View.read(urlsplit(view).query or view)
    opened = load(case, data=data)
    others = {own.case for own in wanted.panes.values() if own.case in gallery.RECIPES} - {opened.name}
    service = Service([opened, *sorted(map(str, others))])
    given = {"index": index, "methods": methods and methods.split(",")}
    fields = wanted.model_dump() | {"case": None} | {name: value for name, value in given.items() if value}
    try:
        sources = {} if data else {service.cases.default: case}
        text = keep(service, service.subject(fields), form, lambda _: None, sources)
    finally:
        service.close()
    if out is None:
        sys.stdout.write(text)
        return
    try:
        # Without a byte-order mark, a spreadsheet reads a CSV file in a legacy encoding.
        out.write_text(text, encoding="utf-8-sig" if form == "csv" else "utf-8", newline="")
    except OSError as error:
        raise GlassgraphError(f"Cannot write {out}: {error.strerror}. Choose another file.") from None
