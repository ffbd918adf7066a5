"""The one way to open a case: a gallery name, a bundle, a Python file or a TOML description."""

import os
import re
from pathlib import Path

import torch

from .. import bundle, gallery
from ..case import Case
from ..errors import GlassgraphError, unknown
from ..graphs.contents import Contents
from ..graphs.file import some
from ..graphs.molecule_files import Featurizer
from ..graphs.readers import read
from .description import described_case, read_description
from .findings import log_findings
from .scripts import run_case

_DEFINES_LOAD = re.compile(rb"^def load\(\s*(\)|\w+[^,=)]*=)", re.MULTILINE)


def load(
    source: str | Path, device: str | torch.device | None = None, data: str | Path | None = None
) -> Case:
    """Open a case. A gallery name wins over a path so named.

    With `data`, a file of molecules, the case's model is opened on those in place of its own.
    """
    case = _open(source, device)
    if data is None:
        return case
    contents = read(data, featurizer=featurizer_of(case))
    log_findings(contents)
    return on_molecules(case, contents)


def on_molecules(case: Case, contents: Contents) -> Case:
    """The case's model on other molecules, which must have been read with its featuriser."""
    if not contents.holds_molecules:
        raise GlassgraphError(f"{contents.name} holds no molecules. Give a file of SMILES, or an SDF file.")
    left_out = f" Rows that could not be read: {len(contents.skipped):,}." if contents.skipped else ""
    return case.with_data(
        contents.graphs.data,
        name=f"{contents.name.partition('.')[0]}-{case.name}",
        description=f"The model of {case.name}, on {contents.summary()} from {contents.name}.{left_out}",
    )


def featurizer_of(case: Case) -> Featurizer:
    if case.featurize is None:
        raise GlassgraphError(
            f"The model of {case.name} takes no SMILES. Choose a molecule case, such as esol."
        )
    return case.featurize


def cases_in(source: str | Path) -> dict[str, Path]:
    """The cases of a folder, by name, none of them opened; nothing if `source` is not a folder of cases."""
    if source in gallery.RECIPES or not os.path.isdir(source) or bundle.is_bundle(Path(source)):  # noqa: PTH112
        return {}
    found: dict[str, Path] = {}
    for path in _entries(Path(source)):
        inner = [path] if _is_case(path) else [*filter(_is_case, _entries(path))] if path.is_dir() else []
        for case in inner:
            name = case.stem if case.is_file() else case.name
            if case != path:
                name = path.name if len(inner) == 1 else f"{path.name}-{name}"
            found[case.name if name in found else name] = case
    return found


def watched(source: str | Path) -> list[Path]:
    """The files whose replacement means that the case must be opened again."""
    path = gallery.RECIPES[str(source)].folder if source in gallery.RECIPES else Path(source)
    if path.suffix.lower() == ".toml" and path.is_file():
        told = read_description(path)
        return [path, *(path.parent / name for name in (told.weights, told.data, told.nodes) if name)]
    return [path / bundle.MANIFEST] if bundle.is_bundle(path) else [path]


def _open(source: str | Path, device: str | torch.device | None) -> Case:
    if source in gallery.RECIPES:
        return gallery.load(source, device)
    path = Path(source)
    # Unlike Path's, this takes an empty or overlong name for one that does not exist.
    if not os.path.exists(source):  # noqa: PTH110
        if path.suffix or len(path.parts) > 1:
            raise GlassgraphError(f"There is no file or folder {source}. Check the path.")
        raise unknown("case", str(source), gallery.RECIPES)
    if path.is_dir():
        if bundle.is_bundle(path):
            return bundle.read(path).to_case(device)
        found = cases_in(path)
        if len(found) == 1:
            return _open(found.popitem()[1], device)
        raise GlassgraphError(
            f"{path} holds several cases. Give one of them: {some(found.values())}."
            if found
            else f"{path} is not a bundle and holds no case: no bundle, no Python file with a load() and no "
            "TOML description. If it holds data, train a model with `glassgraph train`."
        )
    if path.suffix.lower() == ".py":
        case = run_case(path)
        return case if device is None else case.with_model(case.model, device=device, name=case.name)
    if path.suffix.lower() == ".toml":
        return described_case(path, device)
    raise GlassgraphError(
        f"{path} is not a case. For data, train a model with `glassgraph train {path}`, or open molecules "
        f"with a model that exists, as in `glassgraph serve esol --data {path}`. For weights, give a TOML "
        "description or a Python file."
    )


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "_")))
    except OSError as error:
        raise GlassgraphError(f"{folder} cannot be read: {error.strerror}. Check its permissions.") from None


def _is_case(path: Path) -> bool:
    """By its text, so that a training script in the same folder is never run."""
    if path.is_file() and path.suffix == ".py":
        return _DEFINES_LOAD.search(path.read_bytes()) is not None
    if path.is_file() and path.suffix == ".toml":
        return re.search(rb"^\s*weights\s*=", path.read_bytes(), re.MULTILINE) is not None
    return bundle.is_bundle(path)
