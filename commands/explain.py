"""`glassgraph explain`."""

import sys
from typing import Annotated

import typer

from .arguments import CaseName, DataFile, Format, read_flags
from .waiting import importing


def explain(
    context: typer.Context,
    case: CaseName,
    index: Annotated[
        str, typer.Argument(metavar="INDEX", help="10; numbers such as 3,5 or dish,7; a name; or a SMILES.")
    ],
    method: Annotated[str | None, typer.Option(help="Default: the case's first default method.")] = None,
    target: Annotated[
        str | None, typer.Option(help="A class, label or output, by number or name. Default: the likeliest.")
    ] = None,
    versus: Annotated[str | None, typer.Option(help="Explain the target rather than this class.")] = None,
    format: Annotated[Format, typer.Option(help="The form of the output.")] = Format.json,
    data: DataFile = None,
) -> None:
    """Print one explanation.

    The method's own settings follow as flags, such as --rule gamma or --samples 500.
    """
    with importing():
        from ..intake.opening import load
        from ..service import export
        from ..service.subject import Subject
        from ..service.view import View

    settings = read_flags(context.args)
    opened = load(case, data=data)
    if method is None:
        method = opened.default_methods[0]
        settings = opened.default_settings[method] | settings
    view = {
        "index": index,
        "methods": [method],
        "target": target,
        "versus": versus,
        "settings": {method: settings},
    }
    subject = Subject.of(opened, View.read(view))
    explanation = subject.explain(method, subject.view.settings[method])
    sys.stdout.write((export.to_json if format is Format.json else export.to_csv)(subject, explanation))
