"""Makes a rare operation safe to replay. Torch may have neither a batching rule nor a derivative for it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..errors import GlassgraphError
from . import pulls
from .algebra import under_vmap
from .pulls import Pull
from .tape import Kind, Value


def guarded(value: Value, place: str) -> Value:
    """The same value. Its copies run one by one, and a derivative that is missing is refused by name."""
    function = value.function

    def differentiable(*operands: Tensor) -> Tensor:
        result = function(*operands)
        if not result.requires_grad:
            raise NotImplementedError
        return result

    derivative = pulls.by_autograd(differentiable)

    def pull(position: int, slope: Tensor, *tensors: Tensor) -> Tensor:
        if value.kind is Kind.FLAT:
            return torch.zeros_like(tensors[1 + position])
        try:
            return derivative(position, slope, *tensors)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise GlassgraphError(
                f"There is no derivative for {place}. Use a method that needs none, such as occlusion."
            ) from error

    return replace(value, function=partial(_call, function, pull), pull=pull)


def _call(function: Callable[..., Tensor], pull: Pull, *operands: Tensor) -> Tensor:
    if not under_vmap.get() and not torch.is_grad_enabled():
        return function(*operands)
    result: Tensor = _Guard.apply(function, pull, *operands)  # type: ignore[no-untyped-call]
    return result


class _Guard(torch.autograd.Function):
    @staticmethod
    def forward(function: Callable[..., Tensor], _: Pull, *operands: Tensor) -> Tensor:
        return function(*operands).clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.pull = inputs[1]
        ctx.save_for_backward(output, *inputs[2:])

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        tensors = [tensor.detach() for tensor in ctx.saved_tensors]
        needed = enumerate(ctx.needs_input_grad[2:])
        return None, None, *(ctx.pull(at, slopes[0], *tensors) if wanted else None for at, wanted in needed)

    @staticmethod
    def vmap(info: Any, in_dims: Any, *args: Any) -> tuple[Tensor, int]:
        def one(copy: int) -> Tensor:
            pairs = zip(args, in_dims, strict=True)
            return _call(*(item if dim is None else item.select(dim, copy) for item, dim in pairs))

        return torch.stack([one(copy) for copy in range(info.batch_size)]), 0
