"""Operations that reach the recorder whole, written out in ones that have rules.

Each takes the arguments of the ATen operation of its name. Dropout is off, as everywhere in the engine.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import recurrent


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None, trailing: int = 0) -> Tensor:
    if weight is not None:
        x = x * weight.view(*weight.shape, *(1,) * trailing)
    return x if bias is None else x + bias.view(*bias.shape, *(1,) * trailing)


def _standardise(x: Tensor, dims: list[int], eps: float) -> Tensor:
    centred = x - x.mean(dims, keepdim=True)
    return centred / ((centred * centred).mean(dims, keepdim=True) + eps).sqrt()


def layer_norm(x: Tensor, shape: list[int], weight: Any, bias: Any, eps: float, _: bool) -> Tensor:
    return _affine(_standardise(x, list(range(-len(shape), 0)), eps), weight, bias)


def _channel_norm(first_dim: list[int]) -> Callable[..., Tensor]:
    def normalise(
        x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, own: bool, _: float, eps: float, __: bool
    ) -> Tensor:
        trailing = x.dim() - 2
        if own:
            return _affine(_standardise(x, [*first_dim, *range(2, x.dim())], eps), weight, bias, trailing)
        scale = _affine((variance + eps).rsqrt(), weight, None)
        return _affine(x, scale, _affine(-mean, scale, bias), trailing)

    return normalise


def attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Any, _: float, causal: bool, scale: Any, grouped: bool
) -> Tensor:
    if grouped:
        key, value = (part.repeat_interleave(query.size(-3) // key.size(-3), -3) for part in (key, value))
    logits = query @ key.transpose(-1, -2) * (query.size(-1) ** -0.5 if scale is None else scale)
    if causal:
        mask = torch.ones(logits.shape[-2:], dtype=torch.bool, device=logits.device).tril()
    if mask is not None:
        logits = logits + mask if mask.is_floating_point() else logits.masked_fill(~mask, -torch.inf)
    return torch.matmul(logits.softmax(-1), value)


def split_with_sizes(x: Tensor, sizes: list[int], dim: int) -> list[Tensor]:
    return [x.narrow(dim, sum(sizes[:part]), size) for part, size in enumerate(sizes)]


def split(x: Tensor, size: int, dim: int) -> list[Tensor]:
    return [x.narrow(dim, start, min(size, x.size(dim) - start)) for start in range(0, x.size(dim), size)]


def addmm(bias: Tensor, left: Tensor, right: Tensor, beta: float, alpha: float) -> Tensor:
    return (left @ right) * alpha + bias * beta


def glu(x: Tensor, dim: int) -> Tensor:
    signal, gate = x.chunk(2, dim)
    return signal * gate.sigmoid()


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "addcmul.default": lambda x, left, right, value: x + left * right * value,
    "addmm.default": addmm,
    "baddbmm.default": addmm,
    "batch_norm.default": _channel_norm([0]),
    "glu.default": glu,
    "instance_norm.default": _channel_norm([]),
    "layer_norm.default": layer_norm,
    "lerp.Scalar": lambda start, end, weight: start * (1 - weight) + end * weight,
    "lerp.Tensor": lambda start, end, weight: start * (1 - weight) + end * weight,
    "scaled_dot_product_attention.default": attention,
    "split.Tensor": split,
    "split_with_sizes.default": split_with_sizes,
    "unbind.int": lambda x, dim: [x.select(dim, position) for position in range(x.size(dim))],
    "where.default": lambda mask: list(mask.nonzero().unbind(1)),
    **recurrent.DECOMPOSITIONS,
}
