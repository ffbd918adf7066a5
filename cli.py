"""The `glassgraph` command."""

import sys
from collections.abc import Sequence

import typer

from .commands.check import check
from .commands.explain import explain
from .commands.export import export
from .commands.serve import serve
from .commands.study import study
from .commands.train import train
from .commands.worker import worker
from .errors import GlassgraphError

BAD_INPUT = 2

application = typer.Typer(
    help="See why a graph neural network made a prediction.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (serve, check, export, train, worker):
    application.command()(command)
# These read a method's or a study's settings from further flags.
for open_ended in (explain, study):
    application.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(
        open_ended
    )


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        application(arguments, prog_name="glassgraph")
    except GlassgraphError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
