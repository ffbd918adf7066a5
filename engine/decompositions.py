"""Operations that reach the recorder whole, written out in ones that have rules.

Each takes the arguments of the ATen operation of its name. Dropout is off, as everywhere in the engine.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.utils import scatter

from . import recurrent
from .algebra import along, resized
from .calls import Operation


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
    if mask is None:
        return torch.matmul(logits.softmax(-1), value)
    logits = logits + mask if mask.is_floating_point() else logits.masked_fill(~mask, -torch.inf)
    # Torch gives zeros for a query that may attend to nothing, where a plain softmax would give NaN.
    alone = (mask.isneginf() if mask.is_floating_point() else ~mask).all(-1, keepdim=True)
    return torch.matmul(logits.masked_fill(alone, 0).softmax(-1).masked_fill(alone, 0), value)


def group_norm(x: Tensor, groups: int, weight: Any, bias: Any, eps: float, _: bool) -> Tensor:
    grouped = x.reshape(len(x), groups, x.shape[1:].numel() // groups)
    return _affine(_standardise(grouped, [2], eps).reshape(x.shape), weight, bias, x.dim() - 2)


def bilinear(left: Tensor, right: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    pairs = left.unsqueeze(-1).expand(*left.shape, right.size(-1))
    pairs = pairs * right.unsqueeze(-2).expand_as(pairs)
    return functional.linear(pairs.flatten(-2), weight.flatten(1), bias)


def pad(x: Tensor, widths: list[int], value: float) -> Tensor:
    for dim, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True), 1):
        kept = x.narrow(-dim, max(-before, 0), x.size(-dim) + min(before, 0) + min(after, 0))
        left, right = (x.new_full(resized(x.shape, x.dim() - dim, max(n, 0)), value) for n in (before, after))
        x = torch.cat([part for part in (left, kept, right) if part is kept or part.size(-dim)], -dim)
    return x


def nan_to_num(x: Tensor, nan: float | None, highest: float | None, lowest: float | None) -> Tensor:
    limits = torch.finfo(x.dtype)
    x = x.masked_fill(x.isnan(), nan or 0.0)
    x = x.masked_fill(x == torch.inf, limits.max if highest is None else highest)
    return x.masked_fill(x == -torch.inf, limits.min if lowest is None else lowest)


def repeat_interleave(x: Tensor, repeats: Tensor | int, dim: int | None, _: Any) -> Tensor:
    x, dim = (x.flatten(), 0) if dim is None else (x, dim)
    return x.index_select(dim, torch.arange(x.size(dim), device=x.device).repeat_interleave(repeats))


def aminmax(x: Tensor, dim: int | None, keep: bool) -> tuple[Tensor, Tensor]:
    dims = [] if dim is None else [dim]
    return x.amin(dims, keep), x.amax(dims, keep)


def index_fill(x: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    mask = torch.zeros(x.size(dim), dtype=torch.bool, device=x.device).index_fill(0, index, True)
    return x.masked_fill(along(mask, dim % x.dim(), x.dim()), value)


def embedding_bag(table: Tensor, indices: Tensor, offsets: Tensor, *options: Any) -> tuple[Tensor, ...]:
    """Only the first of the four results is of use outside a backward pass."""
    _scaled, mode, _sparse, weights, includes_end = options[:5]
    padding = options[5] if len(options) > 5 else None
    bounds = offsets if includes_end else torch.cat([offsets, offsets.new_full((1,), len(indices))])
    sizes = bounds.diff()
    used = indices[: int(bounds[-1])]
    # Bags of one size were the rows of a matrix, whose columns may be features.
    is_matrix = len(used) and bool((sizes == sizes[0]).all())
    rows = functional.embedding(used.view(len(sizes), -1) if is_matrix else used, table)
    rows = rows if weights is None else rows * weights[: len(used)].view(*rows.shape[:-1], 1)
    how = ("sum", "mean", "max")[mode]
    if is_matrix and padding is None:
        return getattr(rows, how.replace("max", "amax"))(1), sizes, sizes, sizes
    kept = torch.ones_like(used, dtype=torch.bool) if padding is None else used != padding
    bags = torch.repeat_interleave(sizes.long())[kept]
    return scatter(rows.flatten(0, -2)[kept], bags, 0, len(sizes), how), sizes, sizes, sizes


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
    "_sparse_addmm.default": addmm,
    "addcdiv.default": lambda x, left, right, value: x + left / right * value,
    "addcmul.default": lambda x, left, right, value: x + left * right * value,
    "addmm.default": addmm,
    "addmv.default": addmm,
    "aminmax.default": aminmax,
    "baddbmm.default": addmm,
    "batch_norm.default": _channel_norm([0]),
    "bilinear.default": bilinear,
    "constant_pad_nd.default": pad,
    "embedding_bag.default": embedding_bag,
    "embedding_bag.padding_idx": embedding_bag,
    "glu.default": glu,
    "group_norm.default": group_norm,
    "index_fill.int_Scalar": index_fill,
    "index_fill.int_Tensor": index_fill,
    "instance_norm.default": _channel_norm([]),
    "layer_norm.default": layer_norm,
    "lerp.Scalar": lambda start, end, weight: start * (1 - weight) + end * weight,
    "lerp.Tensor": lambda start, end, weight: start * (1 - weight) + end * weight,
    "max_pool1d.default": lambda *arguments: torch.max_pool1d_with_indices(*arguments)[0],
    "nan_to_num.default": nan_to_num,
    "repeat_interleave.self_Tensor": repeat_interleave,
    "repeat_interleave.self_int": repeat_interleave,
    "scaled_dot_product_attention.default": attention,
    "scatter.value": lambda x, dim, index, value: x.scatter(dim, index, x.new_full(index.shape, value)),
    "split.Tensor": split,
    "split_with_sizes.default": split_with_sizes,
    "unbind.int": lambda x, dim: [x.select(dim, position) for position in range(x.size(dim))],
    "where.default": lambda mask: list(mask.nonzero().unbind(1)),
    **recurrent.DECOMPOSITIONS,
}


def decomposition_of(operation: Operation) -> Callable[..., Any] | None:
    """An operation in place is the plain one and a copy."""
    if not operation.in_place:
        return DECOMPOSITIONS.get(operation.overload)
    plain = DECOMPOSITIONS.get(operation.overload.replace("_.", ".", 1))
    return plain and (lambda x, *rest: x.copy_(plain(x, *rest)))
