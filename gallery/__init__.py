"""The built-in cases: a recipe and trained weights for each."""

from pathlib import Path

import torch

from .. import bundle
from ..case import Case
from ..errors import GlassgraphError, unknown
from ..models.training import Progress
from .recipe import Recipe
from .recipes import RECIPES

__all__ = ["RECIPES", "Recipe", "load", "retrain"]


def load(name_or_folder: str | Path, device: str | torch.device | None = None) -> Case:
    """Open a gallery case by its name, or a bundle by its folder. A name wins over a folder so named."""
    if isinstance(name_or_folder, str):
        if name_or_folder in RECIPES:
            name_or_folder = RECIPES[name_or_folder].folder
        elif not _is_folder(name_or_folder):
            raise unknown("case", name_or_folder, RECIPES)
    return bundle.read(name_or_folder).to_case(device)


def retrain(
    name: str,
    out: str | Path | None = None,
    progress: Progress | None = None,
    data: str | Path | None = None,
    *,
    gates: bool = True,
) -> dict[str, float]:
    """Run a recipe and return its metrics. The bundle goes to `out`, or else replaces the shipped one.

    The text cases can train on a file of your own, `data`. GraphMask's `gates` are fitted afterwards.
    """
    if name not in RECIPES:
        raise unknown("recipe", name, RECIPES)
    recipe = RECIPES[name]
    if data is not None:
        if recipe.on_file is None:
            able = ", ".join(other.name for other in RECIPES.values() if other.on_file)
            raise GlassgraphError(f"The recipe {name!r} takes no data file. These do: {able}.")
        if out is None:
            raise GlassgraphError("A model of your own data needs a folder of its own. Give one as `out`.")
        recipe = recipe.on_file(Path(data))
    folder, overwrite = (recipe.folder, True) if out is None else (Path(out), False)
    bundle.check_destination(folder, overwrite)
    report, training = progress or (lambda share: None), 0.5 if gates else 1.0
    made = recipe.make(lambda share: report(training * share))
    bundle.save(made, folder, overwrite)
    if gates and not (case := bundle.read(folder).to_case()).methods()["graphmask"]:
        case.fit_gates(
            path=folder / bundle.GATES, progress=lambda share: report((1 + share) / 2), **recipe.gates
        )
    report(1.0)
    return made.card.metrics


def _is_folder(text: str) -> bool:
    try:
        # An empty path would mean the working directory.
        return bool(text) and Path(text).is_dir()
    except OSError:
        return False
