"""How a slope goes back through one step. These are the derivatives that `sweep` and `relevance` share.

A pull takes an operand's position, the slope of the result, the result and the operands. It gives that
operand's slope, before any broadcast axes are summed.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

Pull = Callable[..., Tensor]

_aten = torch.ops.aten


def by_autograd(function: Callable[..., Tensor]) -> Pull:
    """For any step. It runs the step again, and costs about ten times what the others do."""

    def pull(position: int, slope: Tensor, _: Tensor, *operands: Any) -> Tensor:
        with torch.inference_mode(False), torch.enable_grad():
            own = [operand.clone() if isinstance(operand, Tensor) else operand for operand in operands]
            _, back, *_rest = torch.func.vjp(
                lambda tensor: function(*own[:position], tensor, *own[position + 1 :]), own[position]
            )
            pulled: Tensor = back(slope.clone())[0]
        return pulled

    return pull


def unchanged(_position: int, slope: Tensor, *_: Tensor) -> Tensor:
    return slope


def cast(_position: int, slope: Tensor, _result: Tensor, operand: Tensor) -> Tensor:
    return slope.to(operand.dtype)


def multiply(position: int, slope: Tensor, _: Tensor, left: Tensor, right: Tensor) -> Tensor:
    return slope * (left if position else right)


def divide(position: int, slope: Tensor, result: Tensor, _: Tensor, right: Tensor) -> Tensor:
    return -slope * result / right if position else slope / right


def choose(position: int, slope: Tensor, _: Tensor, condition: Tensor, *_rest: Tensor) -> Tensor:
    return torch.where(condition, slope, 0) if position == 1 else torch.where(condition, 0, slope)


def linear(position: int, slope: Tensor, _: Tensor, operand: Tensor, weight: Tensor) -> Tensor:
    if position:
        return slope.reshape(-1, len(weight)).mT @ operand.reshape(-1, weight.size(1))
    return slope @ weight


def matmul(position: int, slope: Tensor, _: Tensor, left: Tensor, right: Tensor) -> Tensor:
    return left.mT @ slope if position else slope @ right.mT


def reshape(_position: int, slope: Tensor, _result: Tensor, operand: Tensor) -> Tensor:
    return slope.reshape_as(operand)


def relu(_position: int, slope: Tensor, result: Tensor, _: Tensor) -> Tensor:
    pulled: Tensor = _aten.threshold_backward.default(slope, result, 0)
    return pulled


def summed(dims: tuple[int, ...], *, mean: bool) -> Pull:
    def pull(_: int, slope: Tensor, result: Tensor, operand: Tensor) -> Tensor:
        kept = [1 if dim in dims else length for dim, length in enumerate(operand.shape)]
        slope = slope * (result.numel() / max(operand.numel(), 1)) if mean else slope
        return slope.reshape(kept).expand_as(operand)

    return pull


def activation(name: str, given: Mapping[str, Any]) -> Pull | None:
    """For the common ones. `given` holds the call's arguments that are not tensors."""
    pulls: dict[str, Pull] = {
        "exp": lambda _, slope, result, x: slope * result,
        "sqrt": lambda _, slope, result, x: slope / (2 * result),
        "sigmoid": lambda _, slope, result, x: _aten.sigmoid_backward.default(slope, result),
        "tanh": lambda _, slope, result, x: _aten.tanh_backward.default(slope, result),
        "silu": lambda _, slope, result, x: _aten.silu_backward.default(slope, x),
        "gelu": lambda _, slope, result, x: _aten.gelu_backward.default(slope, x, **given),
        "leaky_relu": lambda _, slope, result, x: _aten.leaky_relu_backward.default(
            slope, x, *given.values(), False
        ),
        "elu": lambda _, slope, result, x: _aten.elu_backward.default(slope, *given.values(), False, x),
    }
    return pulls.get(name)
