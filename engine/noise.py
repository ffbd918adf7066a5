"""Turns dropout off wherever it hides, and refuses any other randomness."""

from typing import Any

import torch

from ..errors import GlassgraphError
from .calls import describe

# Attention and recurrent layers drop out by themselves, if these arguments tell them to.
_OFF = {"dropout_p": 0.0, "train": False}


def without_noise(
    func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """The call to make in place of one that may draw random numbers."""
    operation = describe(func)
    given = operation.defaults | dict(zip(operation.defaults, args, strict=False)) | kwargs
    if operation.overload == "bernoulli_.float" and not torch.is_inference_mode_enabled():
        # Under autograd, dropout arrives as a draw that is then divided by its mean. A draw of the model's
        # own has been refused by then, when the model was recorded.
        return torch.ops.aten.fill_.Scalar, (args[0], given["p"]), {}
    if operation.name.startswith("rrelu") and not given["training"]:
        leaky = torch.ops.aten.leaky_relu_ if operation.in_place else torch.ops.aten.leaky_relu
        return leaky.default, (args[0], (given["lower"] + given["upper"]) / 2), {}
    if _OFF.keys() & given.keys():
        quiet = tuple(_OFF.get(name, argument) for name, argument in zip(given, args, strict=False))
        return func, quiet, {name: _OFF.get(name, argument) for name, argument in kwargs.items()}
    if operation.composite and not operation.name.startswith("rrelu"):
        return func, args, kwargs
    raise GlassgraphError(
        f"The model draws random numbers in eval mode (`{operation.name}`), so it has no one "
        "prediction to explain. Draw them only when `self.training` is true."
    )
