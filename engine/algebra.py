"""Builds tape values for the few primitive operations, and works out where their rows lie."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from . import pulls
from .precision import widened
from .rows import Index
from .tape import Kind, Value, identity

Function = Callable[..., Tensor]

_TIE = 128
"""In units of the last place."""

under_vmap = ContextVar("under_vmap", default=False)


def constant(tensor: Tensor) -> Value:
    return Value(
        Kind.CONSTANT,
        "constant",
        tuple(tensor.shape),
        tensor=widened(tensor),
        real=tensor.is_floating_point(),
    )


def gate(operand: Value, axis: int, site: Any) -> Value:
    return Value(
        Kind.GATE, "gate", operand.shape, (operand,), identity, axis, (axis,), site=site, pull=pulls.unchanged
    )


def unary(
    kind: Kind,
    name: str,
    function: Function,
    operand: Value,
    shape: Sequence[int],
    axis: int | None,
    **rest: Any,
) -> Value:
    """An operation that leaves the operand's rows apart, at `axis`; or that mixes them, if that is None."""
    rest.setdefault("real", operand.real)
    operand_axis = None if axis is None else operand.axis
    return Value(kind, name, tuple(shape), (operand,), function, axis, (operand_axis,), **rest)


def _broadcast(
    operands: Sequence[Value], shape: tuple[int, ...]
) -> tuple[int | None, tuple[int | None, ...]]:
    """The result's row axis and each operand's, when shapes are aligned at their ends."""
    for operand in operands:
        if operand.axis is not None:
            axis = operand.axis + len(shape) - len(operand.shape)
            if operand.shape[operand.axis] == shape[axis]:
                break
    else:
        return None, (None,) * len(operands)

    def aligned(operand: Value) -> int | None:
        own = axis - len(shape) + len(operand.shape)
        lines_up = (
            own >= 0 and operand.shape[own] == shape[axis] and (shape[axis] != 1 or operand.axis == own)
        )
        return own if lines_up else None

    return axis, tuple(map(aligned, operands))


def pointwise(kind: Kind, name: str, function: Function, *operands: Value, **rest: Any) -> Value:
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    axis, axes = _broadcast(operands, shape)
    return Value(kind, name, shape, operands, function, axis, axes, broadcasts=True, **rest)


def add(left: Value, right: Value) -> Value:
    return pointwise(Kind.SUM, "add", torch.add, left, right, pull=pulls.unchanged)


def multiply(left: Value, right: Value) -> Value:
    held = None
    if left.smooth and right.smooth:
        # One number for many channels is a weight, whatever made it.
        sizes = [prod(max(length, 1) for length in operand.shape) for operand in (left, right)]
        held = int(sizes[1] < sizes[0]) if sizes[0] != sizes[1] else _coefficient(left, right)
    return pointwise(Kind.PRODUCT, "mul", torch.mul, left, right, held=held, pull=pulls.multiply)


def _coefficient(left: Value, right: Value) -> int | None:
    return None if left.is_coefficient == right.is_coefficient else int(right.is_coefficient)


def divide(left: Value, right: Value) -> Value:
    if right.smooth and not left.smooth:
        return multiply(left, pointwise(Kind.ACTIVATION, "reciprocal", torch.reciprocal, right))
    return pointwise(Kind.PRODUCT, "div", torch.div, left, right, held=1, pull=pulls.divide)


def choose(condition: Value, left: Value, right: Value) -> Value:
    real = left.real or right.real
    return pointwise(Kind.MOVE, "where", torch.where, condition, left, right, real=real, pull=pulls.choose)


def cast(operand: Value, dtype: torch.dtype) -> Value:
    real = dtype.is_floating_point
    return pointwise(Kind.MOVE, "to", lambda tensor: tensor.to(dtype), operand, real=real, pull=pulls.cast)


def linear(operand: Value, weight: Value) -> Value:
    axis = None if operand.axis == len(operand.shape) - 1 else operand.axis
    shape = (*operand.shape[:-1], weight.shape[0])
    operands, axes = (operand, weight), (axis, None)
    return Value(Kind.PRODUCT, "linear", shape, operands, functional.linear, axis, axes, pull=pulls.linear)


def matmul(left: Value, right: Value) -> Value:
    """For operands of at least two dimensions."""
    shape = (*np.broadcast_shapes(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1])
    axis, axes = _broadcast((left, right), shape)
    if left.axis == len(left.shape) - 2:
        axis, axes = len(shape) - 2, (left.axis, None)
    elif axis is not None and axis >= len(shape) - 2:
        axis, axes = None, (None, None)
    held = _coefficient(left, right) if left.smooth and right.smooth else None
    return Value(
        Kind.PRODUCT, "matmul", shape, (left, right), torch.matmul, axis, axes, held=held, pull=pulls.matmul
    )


def reshape(operand: Value, shape: Sequence[int]) -> Value:
    shape, old = tuple(shape), operand.axis
    if shape == operand.shape:
        return operand
    axis = None
    if old is not None and operand.row_size:
        wanted = (prod(operand.shape[:old]), operand.shape[old])
        axis = next((a for a in range(len(shape)) if (prod(shape[:a]), shape[a]) == wanted), None)
    sizes = _any_rows(shape, axis)
    return unary(Kind.MOVE, "reshape", lambda t: t.reshape(sizes), operand, shape, axis, pull=pulls.reshape)


def expand(operand: Value, shape: Sequence[int]) -> Value:
    shape = tuple(shape)
    if shape == operand.shape:
        return operand
    axis, _ = _broadcast((operand,), shape)
    sizes = _any_rows(shape, axis)
    return unary(Kind.MOVE, "expand", lambda t: t.expand(sizes), operand, shape, axis, pull=pulls.unchanged)


def _any_rows(shape: tuple[int, ...], axis: int | None) -> tuple[int, ...]:
    return tuple(-1 if position == axis else length for position, length in enumerate(shape))


def permute(operand: Value, dims: Sequence[int]) -> Value:
    axis = None if operand.axis is None else list(dims).index(operand.axis)
    shape = [operand.shape[dim] for dim in dims]
    back = np.argsort(dims).tolist()

    def pull(_position: int, slope: Tensor, *_: Tensor) -> Tensor:
        return slope.permute(back)

    return unary(Kind.MOVE, "permute", lambda tensor: tensor.permute(dims), operand, shape, axis, pull=pull)


def part(operand: Value, dim: int, positions: slice) -> Value:
    """A slice along an axis that is not the rows', or else of a value that is computed whole."""
    start, stop, step = positions.indices(operand.shape[dim])
    key = (*[slice(None)] * dim, positions)

    def pull(_position: int, slope: Tensor, _result: Tensor, tensor: Tensor) -> Tensor:
        pulled: Tensor = torch.ops.aten.slice_backward.default(slope, tensor.shape, dim, start, stop, step)
        return pulled

    shape = resized(operand.shape, dim, len(range(start, stop, step)))
    axis = None if operand.axis == dim else operand.axis
    return unary(Kind.MOVE, "slice", lambda tensor: tensor[key], operand, shape, axis, pull=pull)


def columns(table: Value, positions: Tensor) -> Value:
    """Some columns of a matrix, in any order."""

    def read(tensor: Tensor, chosen: Tensor) -> Tensor:
        return tensor.index_select(1, chosen)

    def pull(_position: int, slope: Tensor, _result: Tensor, tensor: Tensor, chosen: Tensor) -> Tensor:
        return scatter_sum(slope, 1, chosen, tensor.size(1))

    shape, axis = (table.shape[0], len(positions)), 0 if table.axis == 0 else None
    operands = (table, constant(positions))
    return Value(Kind.MOVE, "columns", shape, operands, read, axis, (axis, None), real=table.real, pull=pull)


def join(parts: Sequence[Value], dim: int) -> Value:
    """Concatenates along an axis that is not the rows'."""
    axis = next((part.axis for part in parts if part.axis not in (None, dim)), None)
    shape = resized(parts[0].shape, dim, sum(part.shape[dim] for part in parts))
    starts = [0, *accumulate(part.shape[dim] for part in parts)]
    return Value(
        Kind.MOVE,
        "cat",
        shape,
        tuple(parts),
        lambda *tensors: torch.cat(tensors, dim),
        axis,
        (axis,) * len(parts),
        real=any(part.real for part in parts),
        pull=lambda at, slope, *_: slope.narrow(dim, starts[at], starts[at + 1] - starts[at]),
    )


def maximum(operand: Value, dims: tuple[int, ...]) -> Value:
    """Keeps the reduced axes, at length one."""
    shape = [1 if dim in dims else length for dim, length in enumerate(operand.shape)]
    axis = None if operand.axis in dims else operand.axis

    def largest(tensor: Tensor) -> Tensor:
        value = tensor.detach().amax(dims, keepdim=True)
        return _shared(tensor, value, value, lambda each: each.sum(dims, keepdim=True))

    def pull(_: int, slope: Tensor, value: Tensor, tensor: Tensor) -> Tensor:
        winners = _winners(tensor, value)
        return winners * slope / winners.sum(dims, keepdim=True).clamp(min=1)

    return unary(Kind.MAXIMUM, "max", largest, operand, shape, axis, dims=dims, pull=pull)


def ties(inputs: Tensor, largest: Tensor) -> Tensor:
    """1 for the inputs that equal their maximum but for rounding, as those of symmetric atoms do."""
    return (inputs >= largest - largest.abs() * (_TIE * torch.finfo(inputs.dtype).eps)).to(inputs.dtype)


def _winners(inputs: Tensor, largest: Tensor) -> Tensor:
    """An input of −∞ is a masked one."""
    return ties(inputs, largest) * inputs.isfinite()


def _shared(tensor: Tensor, largest: Tensor, spread: Tensor, total: Function) -> Tensor:
    """`largest`, with a derivative that is split evenly among the inputs that tie for it."""
    if not torch.is_grad_enabled() or not tensor.is_floating_point():
        return largest
    winners = _winners(tensor.detach(), spread)
    change = torch.where(tensor.isfinite(), tensor - tensor.detach(), 0)
    return largest + total(change * winners) / total(winners).clamp(min=1)


def resized(shape: Sequence[int], dim: int, length: int) -> tuple[int, ...]:
    return (*shape[:dim], length, *shape[dim + 1 :])


def along(vector: Tensor, dim: int, dimensions: int) -> Tensor:
    """Shapes a vector to broadcast along one axis."""
    return vector.reshape(-1, *(1,) * (dimensions - dim - 1))


def scatter_sum(tensor: Tensor, dim: int, index: Tensor, size: int) -> Tensor:
    shape = list(tensor.shape)
    shape[dim] = size
    return tensor.new_zeros(shape).index_add_(dim, index, tensor)


def take(tensor: Tensor, dim: int, positions: Tensor) -> Tensor:
    """`index_select`, which under `vmap` is ten times slower than an embedding's look-up of whole rows."""
    if (
        not under_vmap.get()
        or dim
        or not tensor.is_floating_point()
        or tensor.dim() < 2
        or not tensor.numel()
    ):
        return tensor.index_select(dim, positions)
    if tensor.dim() == 2:
        return torch.embedding(tensor, positions)
    return torch.unflatten(torch.embedding(tensor.flatten(1), positions), 1, tensor.shape[1:])


def _scatter_max(tensor: Tensor, dim: int, index: Tensor, size: int) -> Tensor:
    spread = along(index, dim, tensor.dim()).expand_as(tensor)
    zeros = tensor.new_zeros(resized(tensor.shape, dim, size))
    return zeros.scatter_reduce(dim, spread, tensor, "amax", include_self=False)


def picked(operand: Value, name: str, dim: int, shape: tuple[int, ...], index: Index | None) -> Value:
    """Some of a value's rows. Its function is also given their positions."""

    def read(tensor: Tensor, positions: Tensor) -> Tensor:
        return take(tensor, dim, positions)

    def pull(_position: int, slope: Tensor, _result: Tensor, tensor: Tensor, positions: Tensor) -> Tensor:
        return scatter_sum(slope, dim, positions, tensor.shape[dim])

    return Value(Kind.MOVE, name, shape, (operand,), read, dim, (dim,), index, real=operand.real, pull=pull)


def gather(operand: Value, dim: int, index: Index) -> Value:
    return picked(operand, "gather", dim, resized(operand.shape, dim, len(index.rows)), index)


def scatter(operand: Value, dim: int, index: Index) -> Value:
    def total(tensor: Tensor, positions: Tensor, size: int) -> Tensor:
        return scatter_sum(tensor, dim, positions, size)

    def pull(
        _position: int, slope: Tensor, _result: Tensor, _: Tensor, positions: Tensor, _size: int
    ) -> Tensor:
        return take(slope, dim, positions)

    shape = resized(operand.shape, dim, index.size)
    return Value(Kind.SUM, "scatter_sum", shape, (operand,), total, dim, (dim,), index, pull=pull)


def scatter_max(operand: Value, dim: int, index: Index) -> Value:
    """Rows that receive nothing are 0."""
    smooth = operand.smooth

    def largest(tensor: Tensor, positions: Tensor, size: int) -> Tensor:
        if not smooth or not torch.is_grad_enabled():
            return _scatter_max(tensor, dim, positions, size)
        value = _scatter_max(tensor.detach(), dim, positions, size)
        return _shared(
            tensor, value, take(value, dim, positions), lambda each: scatter_sum(each, dim, positions, size)
        )

    def pull(_: int, slope: Tensor, value: Tensor, tensor: Tensor, positions: Tensor, size: int) -> Tensor:
        winners = _winners(tensor, take(value, dim, positions))
        return winners * take(slope / scatter_sum(winners, dim, positions, size).clamp(min=1), dim, positions)

    shape = resized(operand.shape, dim, index.size)
    return Value(Kind.MAXIMUM, "scatter_max", shape, (operand,), largest, dim, (dim,), index, pull=pull)
