"""Lowers the calls that work along the last axes of a tensor: convolutions, pooling, padding and sorting."""

from collections.abc import Callable

import torch
from torch import Tensor

from . import algebra
from .calls import Call
from .generic import axis_after, named_dims, replay
from .tape import Kind, Value

_aten = torch.ops.aten


def _convolution(call: Call) -> Value:
    """A weight map like `linear`, with its bias added apart."""
    options = [call[name] for name in "stride padding dilation transposed output_padding groups".split()]

    def convolve(states: Tensor, weight: Tensor) -> Tensor:
        result: Tensor = _aten.convolution.default(states, weight, None, *options)
        return result

    def pull(position: int, slope: Tensor, _: Tensor, states: Tensor, weight: Tensor) -> Tensor:
        wanted = [position == 0, position == 1, False]
        pulled: Tensor = _aten.convolution_backward.default(slope, states, weight, None, *options, wanted)[
            position
        ]
        return pulled

    shape, axis = tuple(call.result.shape), 0 if call.operand.axis == 0 else None
    operands = (call.operand, call.value(call["weight"]))
    product = Value(Kind.PRODUCT, "convolution", shape, operands, convolve, axis, (axis, None), pull=pull)
    if call["bias"] is None:
        return product
    product.where = call.notebook.where
    return algebra.add(
        product, algebra.reshape(call.value(call["bias"]), (shape[1], *(1,) * (len(shape) - 2)))
    )


def _mixing(kind: Kind) -> Callable[[Call], Value]:
    """For calls that copy or average the entries of each sample of a batch."""

    def lower(call: Call) -> Value:
        function, [operand] = replay(call, None)
        dims = tuple(range(len(operand.shape) - _spatial_axes(call), len(operand.shape)))
        # An axis of channels may not be empty, so only the batch's axis can be sliced.
        axis = 0 if operand.axis == 0 and dims[0] > 1 else None
        return algebra.unary(kind, call.operation.name, function, operand, call.result.shape, axis, dims=dims)

    return lower


def _spatial_axes(call: Call) -> int:
    """As the name says: 2 for `avg_pool2d`."""
    return int(next(letter for letter in call.operation.name if letter.isdigit()))


def _taken(operand: Value, dim: int, positions: Value) -> Value:
    """The entries at positions that the tape computes. Relevance follows them as it does any copy."""

    def take(tensor: Tensor, index: Tensor) -> Tensor:
        return tensor.gather(dim, index)

    axis = positions.axis if positions.axis == operand.axis else None
    return Value(
        Kind.MOVE, "take", positions.shape, (operand, positions), take, axis, (axis, axis), dims=(dim,)
    )


def _selection(call: Call) -> Value | None:
    """Sorting, top-k and their like, which return entries and where those were."""
    if isinstance(call.result, Tensor) or not call.first.dim():
        return None
    function, [operand] = replay(call, 1)
    [dim], shape = named_dims(call), tuple(call.result[1].shape)
    axis = axis_after(operand, (dim,), shape)
    positions = algebra.unary(Kind.FLAT, call.operation.name, function, operand, shape, axis, real=False)
    kept = shape if len(shape) == len(operand.shape) else algebra.resized(operand.shape, dim, 1)
    return algebra.reshape(_taken(operand, dim, algebra.reshape(positions, kept)), shape)


def _max_pool(call: Call) -> Value:
    function, [operand] = replay(call, 1)
    shape = tuple(call.result[1].shape)
    dim = len(shape) - _spatial_axes(call)
    axis = 0 if operand.axis == 0 and dim > 1 else None
    positions = algebra.unary(Kind.FLAT, call.operation.name, function, operand, shape, axis, real=False)

    def flat(value: Value) -> Value:
        return algebra.reshape(value, (*value.shape[:dim], torch.Size(value.shape[dim:]).numel()))

    return algebra.reshape(_taken(flat(operand), dim, flat(positions)), shape)


def _sized(*stems: str) -> list[str]:
    return [stem.format(size) for stem in stems for size in (1, 2, 3)]


LOWERINGS: dict[str, Callable[[Call], Value | None]] = {
    **dict.fromkeys(["convolution", "_convolution"], _convolution),
    **dict.fromkeys(["sort", "topk", "kthvalue", "median", "mode", "cummax", "cummin"], _selection),
    **dict.fromkeys(
        ["max_pool2d_with_indices", "max_pool3d_with_indices", "adaptive_max_pool2d", "adaptive_max_pool3d"],
        _max_pool,
    ),
    **dict.fromkeys(
        _sized("avg_pool{}d", "adaptive_avg_pool{}d", "upsample_linear{}d", "upsample_bilinear{}d"),
        _mixing(Kind.SUM),
    ),
    **dict.fromkeys(
        _sized("reflection_pad{}d", "replication_pad{}d", "upsample_nearest{}d"), _mixing(Kind.MOVE)
    ),
}
