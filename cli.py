"""The `glassgraph` command. Imports are late, so that `--help` does not wait for torch."""

import sys
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from .errors import GlassgraphError

BAD_INPUT = 2

commands = typer.Typer(
    help="See why a graph neural network made a prediction.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

CaseName = Annotated[str, typer.Argument(metavar="CASE", help="A gallery case's name, or a bundle's folder.")]


class Format(StrEnum):
    json = "json"
    csv = "csv"


@commands.command()
def serve(
    cases: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CASE]...", help="Gallery names or bundle folders. Default: the gallery."),
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 takes any free port.")] = 8050,
) -> None:
    """Serve the dashboard."""
    from . import app

    app.serve(*cases or (), host=host, port=port, block=True)


@commands.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def explain(
    context: typer.Context,
    case: CaseName,
    index: Annotated[
        str, typer.Argument(metavar="INDEX", help="10; a pair such as 3,5 or dish,7; a name; or a SMILES.")
    ],
    method: Annotated[str | None, typer.Option(help="Default: the case's first default method.")] = None,
    target: Annotated[
        str | None, typer.Option(help="A class, by number or name. Default: the predicted.")
    ] = None,
    versus: Annotated[str | None, typer.Option(help="Explain the target rather than this class.")] = None,
    format: Annotated[Format, typer.Option(help="The form of the output.")] = Format.json,
) -> None:
    """Print one explanation.

    The method's own settings follow as flags, such as --rule gamma or --samples 500.
    """
    from . import gallery
    from .service import export
    from .service.subject import Subject
    from .service.view import View

    settings = _flags(context.args)
    opened = gallery.load(case)
    method = method or opened.default_methods[0]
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


@commands.command()
def check(case: CaseName) -> None:
    """Say which methods apply to a case, and why the others do not."""
    from . import gallery

    table = Table("Method", "Applies", "Why not", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for method, reason in gallery.load(case).methods().items():
        table.add_row(Text(method), Text("no", "red") if reason else Text("yes", "green"), Text(reason or ""))
    Console().print(table)


@commands.command()
def train(
    recipe: Annotated[str, typer.Option(help="The name of a gallery case.")],
    out: Annotated[
        Path | None, typer.Option(help="A folder for the bundle. Default: replace the shipped one.")
    ] = None,
) -> None:
    """Train a gallery case again from its recipe, and print its metrics."""
    from . import gallery

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Training", total=1)
        metrics = gallery.retrain(recipe, out, lambda fraction: bar.update(task, completed=fraction))
    for name, value in metrics.items():
        print(f"{name} {value:.4f}")


def _flags(words: Sequence[str]) -> dict[str, str]:
    """`--name value` and `--name=value`, by name."""
    settings, remaining = {}, iter(words)
    for word in remaining:
        name, equals, value = word.partition("=")
        given = value if equals else next(remaining, None)
        if not name.startswith("--") or given is None:
            raise GlassgraphError(
                f"Cannot read {word!r}. Give each setting as --name value, after the index."
            )
        settings[name[2:].replace("-", "_")] = given
    return settings


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        commands(arguments, prog_name="glassgraph")
    except GlassgraphError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
