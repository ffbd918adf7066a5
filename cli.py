"""The `glassgraph` command."""

import inspect
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

import typer

from . import commands
from .errors import GlassgraphError

BAD_INPUT = 2

application = typer.Typer(
    help="See why a graph neural network made a prediction.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

# A command is the function that has its module's name. One that takes `context` reads further flags itself.
for module in pkgutil.iter_modules(commands.__path__):
    if command := getattr(import_module(f"{commands.__name__}.{module.name}"), module.name, None):
        open_ended = "context" in inspect.signature(command).parameters
        application.command(
            context_settings={"allow_extra_args": open_ended, "ignore_unknown_options": open_ended}
        )(command)


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        application(arguments, prog_name="glassgraph")
    except GlassgraphError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
