"""What holds whenever the user's model runs: no dropout, no other randomness, and its logits are kept."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric import index, utils

from .calls import describe
from .noise import without_noise
from .precision import as_called

SQUASHES = frozenset({"softmax", "_softmax", "log_softmax", "_log_softmax", "sigmoid", "log_sigmoid"})
_DROPOUTS = frozenset({"dropout", "alpha_dropout", "feature_dropout", "feature_alpha_dropout"})
_AFTER_SQUASH = frozenset(
    "_to_copy _unsafe_view clone contiguous detach exp flatten log reshape squeeze to unsqueeze view".split()
)
_EXITS = {
    **dict.fromkeys([Tensor.numpy, Tensor.__array__, Tensor.__dlpack__], "numpy"),
    Tensor.tolist: "tolist",
}
# While a tensor is built from a list, torch reads the tensors in that list out of sight of any dispatch mode.
_FROM_LISTS = frozenset(
    {
        torch.tensor,
        torch.as_tensor,
        torch.asarray,
        Tensor.new_tensor,
        Tensor.new,
        Tensor.__getitem__,
        Tensor.__setitem__,
    }
)
_TO_NUMBERS = frozenset({Tensor.__float__, Tensor.__int__, Tensor.__index__, Tensor.__bool__})
# Arguments that only say how large a result is.
_SIZES = frozenset("end minlength output_size repeats shape size sizes".split())
# These change no number, and torch adds or drops them by how a tensor happens to be stored.
UNSIGNED = frozenset({"alias", "clone", "contiguous", "detach", "expand", "view"})
# These only sort a list of edges or store it in another form, so they keep graphs apart. Their steps alone
# would not show that.
_EDGE_UTILITIES = frozenset(
    function.__code__
    for function in (
        index.index2ptr,
        index.ptr2index,
        utils.coalesce,
        utils.sort_edge_index,
        utils.sparse.set_sparse_value,
        utils.to_edge_index,
        utils.to_torch_coo_tensor,
        utils.to_torch_csc_tensor,
        utils.to_torch_csr_tensor,
    )
)
_NEAREST_FRAMES = 10
_SQUASHED = "_glassgraph_squashed"

Signature = tuple[tuple[Any, str], ...]
"""A run's operations, each with its plain arguments. Two runs with one signature are the same program."""


class Squashed(NamedTuple):
    """The softmax or sigmoid that made a tensor, and what went into it."""

    name: str
    logits: Tensor


def squashed(output: Tensor) -> Squashed | None:
    found: Squashed | None = output.__dict__.get(_SQUASHED)
    return found


def _listed(argument: Any) -> Iterator[Tensor]:
    """The single numbers among the tensors of a nested list."""
    for item in argument if isinstance(argument, list | tuple) else ():
        if isinstance(item, list | tuple):
            yield from _listed(item)
        elif isinstance(item, Tensor) and item.numel() == 1:
            yield item


class Exits(TorchFunctionMode):
    """Reports each tensor whose numbers leave PyTorch by a way that no ATen operation shows."""

    def __init__(self, report: Callable[[Tensor, str], None]) -> None:
        super().__init__()
        self._report = report

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (name := _EXITS.get(func)) is not None:
            self._report(args[0], name)
        elif func in _TO_NUMBERS and torch._C._dispatch_tls_is_dispatch_key_excluded(
            torch.DispatchKey.Python
        ):
            self._report(args[0], "tolist")
        elif func in _FROM_LISTS:
            is_index = func in (Tensor.__getitem__, Tensor.__setitem__) and isinstance(args[1], tuple)
            for argument in args[1] if is_index else (*args, *(kwargs or {}).values()):
                for tensor in _listed(argument):
                    self._report(tensor, "tolist")
        return func(*args, **(kwargs or {}))


@cache
def _plain_positions(func: Any) -> tuple[int, ...]:
    return tuple(at for at, name in enumerate(describe(func).defaults) if name not in _SIZES)


def _signed(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, str]:
    if func is torch.ops.aten.lift_fresh.default:
        return func, str(args[0].flatten()[:64].tolist())
    if func is torch.ops.aten.mul.Tensor and not args[0].is_floating_point() and type(args[1]) is int:
        # As in `relation * nodes + source`. The proof checks this number itself.
        return func, ""
    plain = [args[at] for at in _plain_positions(func) if at < len(args)]
    plain += [value for name, value in kwargs.items() if name not in _SIZES]
    numbers = (item for each in plain for item in (each if isinstance(each, list | tuple) else [each]))
    return func, str([number for number in numbers if isinstance(number, int | float | str)])


def _is_in_edge_utility() -> bool:
    frame: FrameType | None = sys._getframe(2)
    for _ in range(_NEAREST_FRAMES):
        if frame is None or frame.f_code in _EDGE_UTILITIES:
            return frame is not None
        frame = frame.f_back
    return False


class Inference(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._signature: list[tuple[Any, str]] = []
        self._is_models_own = True
        self.in_edge_utility = False
        """Whether the operation under way is a step of one of PyG's conversions of edges."""

    @property
    def signature(self) -> Signature:
        return tuple(self._signature)

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For operations that the engine adds, which are no part of the model's signature."""
        before, self._is_models_own = self._is_models_own, False
        try:
            yield
        finally:
            self._is_models_own = before

    def leaves(self, tensor: Tensor, how: str) -> None:
        """Is told when the model calls `numpy` or `tolist` on a tensor."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_own, self._is_models_own = self._is_models_own, False
        try:
            self.in_edge_utility = _is_in_edge_utility() if is_own else self.in_edge_utility
            if is_own and not self.in_edge_utility and describe(func).name not in UNSIGNED:
                self._signature.append(_signed(func, args, kwargs or {}))
            return self._dispatch(func, args, kwargs or {})
        finally:
            self._is_models_own = is_own

    def _dispatch(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        operation = describe(func)
        if operation.name in _DROPOUTS:
            # Also where a model forces it on, as `F.dropout(x)` does by default.
            return args[0]
        if operation.random:
            func, args, kwargs = without_noise(func, args, kwargs)
            operation = describe(func)
        found = None
        if operation.name in SQUASHES:
            logits = self.run(torch.ops.aten.clone.default, args[:1], {}) if operation.in_place else args[0]
            found = Squashed(operation.name, logits)
        elif operation.name in _AFTER_SQUASH:
            found = squashed(args[0])
        elif operation.in_place and isinstance(args[0], Tensor):
            args[0].__dict__.pop(_SQUASHED, None)
        result = self.run(func, args, kwargs)
        if found is not None:
            result.__dict__[_SQUASHED] = found
        return result

    def run(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return as_called(func, args, kwargs) if describe(func).composite else func(*args, **kwargs)
