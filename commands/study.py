"""`glassgraph study`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import unknown
from .arguments import CaseName, DataFile, Format, read_flags
from .waiting import importing, progress_bar

if TYPE_CHECKING:
    from ..studies import Study


def study(
    context: typer.Context,
    case: CaseName,
    name: Annotated[
        str | None,
        typer.Argument(metavar="[STUDY]", help="Leave it out to list the studies and their settings."),
    ] = None,
    format: Annotated[Format, typer.Option(help="JSON holds every table, and CSV one.")] = Format.json,
    table: Annotated[str | None, typer.Option(help="For CSV: which table. Default: the first.")] = None,
    data: DataFile = None,
) -> None:
    """Print a study of a whole data set, such as the scoreboard of all methods.

    The study's own settings follow as flags, such as --split val or --count 200.
    """
    with importing():
        from .. import studies
        from ..intake.opening import load

    if name is None:
        for known, obstacle in studies.applicable(load(case, data=data)).items():
            print(_description(studies.find(known), obstacle))
        return
    # Mistakes are caught before the case is opened, and before minutes of work.
    chosen = studies.find(name)
    settings = dict(chosen.configure(read_flags(context.args)))
    if table is not None and table not in chosen.tables:
        raise unknown("table", table, chosen.tables)
    opened = load(case, data=data)
    with progress_bar(chosen.title) as progress:
        report = studies.run(opened, name, progress=progress, **settings)
    if format is Format.json:
        sys.stdout.write(report.to_json())
    else:
        sys.stdout.write(report.to_csv(table))
        print(*report.findings, sep="\n", file=sys.stderr)


def _description(study: "Study", obstacle: str | None) -> str:
    if obstacle:
        return f"{study.name}: does not apply. It {obstacle}.\n"
    flags = [
        f"  --{name:<9} {field.description}" + ("" if field.default in (None, ()) else f" [{field.default}]")
        for name, field in study.settings.model_fields.items()
    ]
    return "\n".join([f"{study.name}: {study.question}", *flags, f"  Tables: {', '.join(study.tables)}", ""])
