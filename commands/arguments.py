"""Arguments that several commands take."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ..errors import GlassgraphError

CaseName = Annotated[
    str,
    typer.Argument(
        metavar="CASE", help="A gallery name, a bundle's folder, a Python file or a TOML description."
    ),
]
DataFile = Annotated[Path | None, typer.Option(help="A file of molecules, to open with the case's model.")]


class Format(StrEnum):
    json = "json"
    csv = "csv"


def read_flags(words: Sequence[str]) -> dict[str, str]:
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
