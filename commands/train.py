"""`glassgraph train`."""

import sys
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import GlassgraphError
from ..intake.choices import Choices, Goal, Model
from .waiting import importing, progress_bar

if TYPE_CHECKING:
    from ..intake.quality import Quality


def train(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Molecules, a graph, or a TU data set's folder.")
    ] = None,
    target: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="What to predict. May be repeated.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Where the bundle goes.")] = None,
    nodes: Annotated[Path | None, typer.Option(metavar="FILE", help="A node table for FILE's edges.")] = None,
    task: Annotated[Goal | None, typer.Option(help="Default: by the target's values.")] = None,
    model: Annotated[
        Model | None, typer.Option(help="Default: gcn for one graph, graph_network for many.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Not to be a feature. May be repeated.")
    ] = None,
    directed: Annotated[bool, typer.Option("--directed", help="Keep each edge's direction.")] = False,
    unit: Annotated[str | None, typer.Option(help="The target's unit.")] = None,
    epochs: Annotated[int | None, typer.Option(help="The most epochs. Default: by the data's size.")] = None,
    seed: Annotated[int, typer.Option(help="For the weights and the split.")] = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a bundle in FOLDER.")] = False,
    recipe: Annotated[
        str | None, typer.Option(help="A gallery case to train again, with its own settings.")
    ] = None,
) -> None:
    """Train a default model on a data file, and save it as a bundle."""
    choices = Choices(
        tuple(target or ()) or None, task, model, tuple(ignore or ()), directed, unit, epochs, seed
    )
    if recipe is not None:
        if nodes or overwrite or choices != Choices():
            raise GlassgraphError(
                "A recipe has its own settings. Give only --out with it, and FILE if it takes one."
            )
        _retrain(recipe, out, file)
    elif file is None:
        raise GlassgraphError("Give a data file, as in: glassgraph train FILE --target COLUMN --out FOLDER")
    else:
        _train(file, nodes, choices, out or Path(f"{file.name.partition('.')[0]}-case"), overwrite)


def _train(file: Path, nodes: Path | None, choices: Choices, out: Path, overwrite: bool) -> None:
    with importing():
        from .. import bundle
        from ..graphs.readers import read
        from ..intake.defaults import train_default
        from ..intake.findings import findings

    bundle.check_destination(out, overwrite)
    with progress_bar("Reading") as report:
        contents = read(file, nodes, report)
    print(f"{contents.name}: {contents.summary()}.", *findings(contents), sep="\n", flush=True)
    with progress_bar("Training") as report:
        trained = train_default(contents, choices, out.resolve().name, report)
    bundle.save(trained.bundle, out, overwrite)
    quality = trained.quality
    print(*trained.notes, f"\nOn {quality.examples:,} held-out examples:", sep="\n")
    print(*_table(quality), sep="\n")
    if quality.warning:
        print(f"Warning: {quality.warning}", file=sys.stderr)
    # A bare name would open the gallery's case of that name.
    print(f"\nOpen it with: glassgraph serve {quote(str(out) if len(out.parts) > 1 else f'./{out}')}")


def _table(quality: "Quality") -> list[str]:
    rows = dict(quality.measures)
    for target, own in quality.by_target.items():
        rows |= {
            f"{target} ({own.examples:,}): {measure}": figures for measure, figures in own.measures.items()
        }
    width = max(10, *map(len, rows))
    return [
        f"  {'':<{width}}{'model':>10}{'baseline':>10}  (always {quality.baseline})",
        *(f"  {name:<{width}}{model:>10.4g}{trivial:>10.4g}" for name, (model, trivial) in rows.items()),
    ]


def _retrain(recipe: str, out: Path | None, file: Path | None) -> None:
    with importing():
        from .. import gallery

    with progress_bar("Training") as report:
        metrics = gallery.retrain(recipe, out, report, file)
    for name, value in metrics.items():
        print(f"{name} {value:.4f}")
