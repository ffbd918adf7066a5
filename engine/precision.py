"""The model runs in its own number types, so its predictions are its own. The tape has at least 32 bits."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, overload

import torch
from torch import Tensor

_DEVICE_TYPES = ("cpu", "cuda", "mps")


def is_coarse(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point and dtype.itemsize < 4


def wide_type(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if is_coarse(dtype) else dtype


@overload
def widened(argument: Tensor) -> Tensor: ...
@overload
def widened(argument: Any) -> Any: ...
def widened(argument: Any) -> Any:
    """A tensor, a number type or a list of those, with 32 bits in place of fewer."""
    if isinstance(argument, list | tuple):
        return [widened(item) for item in argument]
    if isinstance(argument, Tensor):
        return argument.float() if is_coarse(argument.dtype) else argument
    return wide_type(argument) if isinstance(argument, torch.dtype) else argument


def _autocast_devices() -> list[str]:
    return [device for device in _DEVICE_TYPES if torch.is_autocast_enabled(device)]


@contextmanager
def without_autocast() -> Iterator[None]:
    """A caller's autocast is not the model's. Recordings outlive it, so they must not depend on it."""
    with ExitStack() as stack:
        for device in _autocast_devices():
            stack.enter_context(torch.autocast(device, enabled=False))
        yield


def model_autocasts() -> list[str]:
    """Inside a dispatch mode, which suspends autocast: the devices for which the model has turned it on."""
    # This is what `enable_reentrant_dispatch` does, in half the time.
    with torch._C._RestorePythonTLSSnapshot():  # type: ignore[attr-defined]
        return _autocast_devices()


def as_called(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Runs a composite operation inside a dispatch mode, with the autocast that its parts would have had."""
    devices = model_autocasts()
    if not devices:
        return func(*args, **kwargs)
    with torch.autocast(devices[0], torch.get_autocast_dtype(devices[0])):
        return func(*args, **kwargs)
