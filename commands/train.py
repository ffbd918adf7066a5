"""`glassgraph train`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress


def train(
    recipe: Annotated[str, typer.Option(help="The name of a gallery case.")],
    out: Annotated[
        Path | None, typer.Option(help="A folder for the bundle. Default: replace the shipped one.")
    ] = None,
) -> None:
    """Train a gallery case again from its recipe, and print its metrics."""
    from .. import gallery

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Training", total=1)
        metrics = gallery.retrain(recipe, out, lambda fraction: bar.update(task, completed=fraction))
    for name, value in metrics.items():
        print(f"{name} {value:.4f}")
