"""Weights from a file into a network, strictly, and with no code run from the file."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor, nn

from ..errors import GlassgraphError, unknown
from ..graphs.file import File, some
from ..graphs.torch_files import unpickle_safely
from .lightning import lightning_weights

Model = TypeVar("Model", bound=nn.Module)
Weights = dict[str, Tensor]

_LIGHTNING = "state_dict"
"""Where a Lightning checkpoint keeps the weights of the whole LightningModule."""


def load_weights(model: Model, path: str | Path, key: str | None = None) -> Model:
    """Fill `model` from safetensors, a state dict, or a checkpoint that holds one, and put it in eval mode.

    `key` says which state dict is meant, where a checkpoint holds several that fit.
    """
    file = File.at(path)
    found = dict(_state_dicts(_read(file)))
    if not found:
        raise GlassgraphError(
            f"{file.name} holds no weights. Save them with torch.save(model.state_dict(), …)."
        )
    wanted = model.state_dict(keep_vars=True)
    parts = _parts(found.get(_LIGHTNING, {}), wanted)
    found |= parts
    if key is not None:
        if key not in found:
            raise unknown(f"state dict in {file.name}:", key, found)
        found = {key: found[key]} | (parts if key == _LIGHTNING else {})

    found = {place: _tied(_unwrapped(weights, wanted), wanted) for place, weights in found.items()}
    fitting = {place: weights for place, weights in found.items() if not _mismatch(weights, wanted)}
    if not fitting:
        closest = max(found.values(), key=lambda weights: (len(weights.keys() & wanted), len(weights)))
        raise GlassgraphError(
            f"{file.name} does not fit this {type(model).__name__}. {_mismatch(closest, wanted)} "
            "Build the network with the arguments that it was trained with."
        )
    first, *others = fitting.values()
    if any(not weights[name].equal(first[name]) for weights in others for name in first):
        raise GlassgraphError(
            f"{file.name} holds several sets of weights that fit: {some(fitting)}. Choose one with `key`."
        )
    model.load_state_dict(first)
    return model.eval()


def _read(file: File) -> Any:
    if file.suffix == ".safetensors":
        return _read_safetensors(file)
    try:
        return unpickle_safely(file, "Save the weights alone, with torch.save(model.state_dict(), …).")
    except GlassgraphError:
        if weights := lightning_weights(file):
            return {_LIGHTNING: weights}
        raise


def _read_safetensors(file: File) -> Weights:
    try:
        weights = safetensors.torch.load(file.content)
    except SafetensorError as error:
        raise GlassgraphError(f"{file.name} is damaged ({error}). Copy or save it again.") from None
    # `save_model` stores a shared tensor once, and notes in the header which name stands for the others.
    header = json.loads(file.content[8 : 8 + int.from_bytes(file.content[:8], "little")])
    notes = header.get("__metadata__") or {}
    return {name: weights[kept] for name, kept in notes.items() if kept in weights} | weights


def _state_dicts(content: Any, place: str = "") -> Iterator[tuple[str, Weights]]:
    """Each group of named tensors in a checkpoint, with its dotted place."""
    if isinstance(content, list | tuple):
        content = {position: item for position, item in enumerate(content) if isinstance(item, Mapping)}
    if not isinstance(content, Mapping) or "param_groups" in content:
        return
    if weights := {str(name): value for name, value in content.items() if isinstance(value, Tensor)}:
        yield place, weights
    for name, value in content.items():
        yield from _state_dicts(value, f"{place}.{name}".removeprefix("."))


def _parts(weights: Weights, wanted: Weights) -> dict[str, Weights]:
    """The submodules that may be the network. A LightningModule also holds losses, metrics or a teacher."""
    if not _mismatch(weights, wanted):
        return {}
    prefixes = {
        name[: dot + 1]: None
        for name in weights
        for dot, letter in enumerate(name)
        if letter == "." and name[dot + 1 :] in wanted
    }
    return {
        f"{_LIGHTNING}.{prefix[:-1]}": {
            name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)
        }
        for prefix in prefixes
    }


def _ties(wanted: Weights) -> list[list[str]]:
    """For each tensor of the network, all of its names."""
    names: dict[int, list[str]] = {}
    for name, value in wanted.items():
        names.setdefault(id(value), []).append(name)
    return list(names.values())


def _tied(weights: Weights, wanted: Weights) -> Weights:
    """With each tensor that the network shares under all its names, since a file may hold it only once."""
    stored = [(names, [weights[name] for name in names if name in weights]) for names in _ties(wanted)]
    return {name: values[0] for names, values in stored if values for name in names} | weights


def _unwrapped(weights: Weights, wanted: Weights) -> Weights:
    """Without the prefixes that DataParallel, torch.compile or a Lightning module put before every name."""
    stripped = weights
    while not stripped.keys() & wanted:
        if len({name.partition(".")[0] for name in stripped}) > 1 or not all(
            "." in name for name in stripped
        ):
            return weights
        stripped = {name.partition(".")[2]: value for name, value in stripped.items()}
    return stripped


def _mismatch(weights: Weights, wanted: Weights) -> str:
    findings = {
        "Missing keys": [name for name in wanted if name not in weights],
        "Unexpected keys": [name for name in weights if name not in wanted],
        "Other shapes": [
            f"{name} is {list(weights[name].shape)} in the file and {list(value.shape)} in the network"
            for name, value in wanted.items()
            if name in weights and not nn.parameter.is_lazy(value) and weights[name].shape != value.shape
        ],
        "Tied in the network, but different in the file": [
            f"{first} and {name}"
            for first, *others in _ties(wanted)
            for name in others
            if first in weights and name in weights and not weights[first].equal(weights[name])
        ],
    }
    return " ".join(f"{title}: {some(names, 20)}." for title, names in findings.items() if names)
