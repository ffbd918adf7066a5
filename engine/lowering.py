"""Turns ATen calls into tape values. Calls that move rows about are in `routing`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import algebra, pulls, routing, windows
from .aliases import Layout, seen_by
from .calls import Call, tensors_in
from .generic import ALONG, RECTIFIERS, generic, named_dims
from .precision import wide_type
from .tape import Kind, Value

# Their results depend on the shape or the type of a varying tensor, and on none of its numbers.
SHAPE_ONLY = frozenset(
    "empty_like full_like new_empty new_full new_ones new_zeros ones_like zeros_like is_pinned is_same_size "
    "is_set_to result_type".split()
)


def _factor(call: Call, argument: Any, other: Any) -> Value:
    """Undoes the `expand` of a constant, which would hide that it is one number a row."""
    alike = isinstance(argument, Tensor) and isinstance(other, Tensor) and argument.shape == other.shape
    alike = alike and not call.operation.in_place
    if alike and not call.notebook.varies(argument) and not argument.is_sparse and 0 in argument.stride():
        return call.value(argument[tuple(slice(None if step else 1) for step in argument.stride())])
    return call.value(argument)


def _scaled(call: Call, value: Value, factor: float) -> Value:
    if factor == 1:
        return value
    if value.tensor is not None and not value.varies:
        return algebra.constant(value.tensor * factor)
    return algebra.multiply(value, call.value(factor))


def _add(call: Call) -> Value:
    terms = (call["self"], call["other"])
    left, right = (call.value(term.to_dense() if isinstance(term, Tensor) else term) for term in terms)
    if call.operation.name == "rsub":
        left, right = right, left
    if call.operation.name == "add":
        return algebra.add(left, _scaled(call, right, call["alpha"]))
    if call["alpha"] == 1 and (shift := _softmax_shift(right, of=left)):
        return algebra.add(left, shift)
    return algebra.add(left, _scaled(call, right, -call["alpha"]))


def _softmax_shift(value: Value, of: Value) -> Value | None:
    """Minus `value`, if that is each group's maximum: the one place where a model's `detach` is honoured.

    Elsewhere a `detach` would hide a real dependence, and the explanation would be silently zero.
    """
    chain = []
    for name in ("gather", "scatter_max", "detach"):
        while value.kind is Kind.GATE:
            value = value.operands[0]
        if value.name != name:
            return None
        chain.append(value)
        value = value.operands[0]
    spread, largest, _ = chain
    if value is not of or spread.index is None or largest.index is None:
        return None
    fixed = algebra.pointwise(Kind.FLAT, "detach", torch.detach, of)
    lowered = algebra.pointwise(
        Kind.FLAT, "neg", torch.neg, algebra.scatter_max(fixed, largest.axis or 0, largest.index)
    )
    return algebra.gather(lowered, spread.axis or 0, spread.index)


def _multiply(call: Call) -> Value:
    left, right = call["self"], call["other"]
    return algebra.multiply(_factor(call, left, right), _factor(call, right, left))


def _divide(call: Call) -> Value:
    if call.arguments.get("rounding_mode"):
        return generic(call)
    return algebra.divide(call.operand, _factor(call, call["other"], call["self"]))


def _relu(call: Call) -> Value:
    return algebra.pointwise(Kind.ACTIVATION, "relu", torch.relu, call.operand, pull=pulls.relu)


def _clamp(call: Call) -> Value:
    low = call["min"]
    is_relu = not isinstance(low, Tensor) and low == 0 and call.arguments.get("max") is None
    return _relu(call) if is_relu else generic(call)


def _cast(call: Call) -> Value:
    dtype = wide_type(call.result.dtype)
    return call.operand if dtype == wide_type(call.first.dtype) else algebra.cast(call.operand, dtype)


def _linear(call: Call) -> Value:
    if call.notebook.varies(call["weight"]) or call["weight"].dim() != 2:
        product = _product(call, call.operand, _transposed(call.value(call["weight"])))
    else:
        product = algebra.linear(call.operand, call.value(call["weight"]))
    return product if call["bias"] is None else algebra.add(product, call.value(call["bias"]))


def _transposed(value: Value) -> Value:
    return algebra.permute(value, (1, 0)) if len(value.shape) == 2 else value


def _matmul(call: Call) -> Value:
    left, right = list(call.arguments.values())[:2]
    if messages := routing.adjacency_product(call, left, right):
        return messages
    if not call.notebook.varies(right) and right.dim() == 2 and right.layout is torch.strided:
        return algebra.linear(call.value(left), call.notebook.constant(right.t()))
    return _product(call, call.value(left), call.value(right))


def _product(call: Call, left: Value, right: Value) -> Value:
    left = algebra.reshape(left, (1, *left.shape)) if len(left.shape) == 1 else left
    right = algebra.reshape(right, (*right.shape, 1)) if len(right.shape) == 1 else right
    return algebra.reshape(algebra.matmul(left, right), call.result.shape)


def _extreme(call: Call) -> Value:
    """Maxima and minima, of two tensors or along axes. All become one kind, whose ties split evenly."""
    sign = 1 if "max" in call.operation.name else -1
    result = call.result if isinstance(call.result, Tensor) else call.result[0]
    operand, dims = call.operand, named_dims(call)
    if "other" in call.arguments:
        pair = [algebra.expand(value, result.shape) for value in (operand, call.value(call["other"]))]
        dims = (result.dim(),)
        operand = algebra.join([algebra.reshape(value, (*result.shape, 1)) for value in pair], dims[0])
    largest = algebra.maximum(_scaled(call, operand, sign), dims)
    return _scaled(call, algebra.reshape(largest, result.shape), sign)


def _permute(call: Call) -> Value:
    count = call.first.dim()
    dims = [dim % count for dim in call.arguments.get("dims", range(count))]
    if call.operation.name != "permute" and count > 1:
        one, other = call.arguments.get("dim0", 0), call.arguments.get("dim1", 1)
        dims[one], dims[other] = dims[other], dims[one]
    return algebra.permute(call.operand, dims)


def _repeat(call: Call) -> Value:
    operand, repeats = call.operand, call["repeats"]
    axis = None if operand.axis is None else operand.axis + len(repeats) - len(operand.shape)
    axis = axis if axis is not None and repeats[axis] == 1 else None
    return algebra.unary(Kind.MOVE, "repeat", lambda t: t.repeat(repeats), operand, call.result.shape, axis)


def _overwrite(call: Call) -> Value:
    new = call.arguments.get("src", call.arguments.get("value", 0))
    return algebra.expand(call.value(new), call.result.shape)


def _strided(call: Call) -> Value:
    """Any view, read off its strides. Entries beyond the tensor that it was taken of are constants."""
    notebook, base, view = call.notebook, call.first, call.result
    return seen_by(view, notebook.constant(view), Layout.of(base), call.operand, notebook.index)


def _each(names: str, lower: Callable[[Call], Value | None]) -> dict[str, Callable[[Call], Value | None]]:
    return dict.fromkeys(names.split(), lower)


# A lowering that returns None leaves the call to `generic`.
LOWERINGS: dict[str, Callable[[Call], Value | None]] = {
    **_each("alias clone contiguous lift_fresh", lambda call: call.operand),
    **_each("to _to_copy type_as", _cast),
    **_each("add sub rsub", _add),
    **_each("clamp clamp_min", _clamp),
    **_each("matmul mm bmm mv dot _sparse_mm", _matmul),
    **_each("max min amax amin maximum minimum", _extreme),
    **_each("permute transpose t", _permute),
    **_each(
        "view reshape _unsafe_view view_as reshape_as squeeze unsqueeze flatten unflatten",
        lambda call: algebra.reshape(call.operand, call.result.shape),
    ),
    **_each("expand expand_as broadcast_to", lambda call: algebra.expand(call.operand, call.result.shape)),
    "detach": lambda call: algebra.pointwise(
        Kind.MOVE, "detach", torch.clone, call.operand, pull=pulls.unchanged
    ),
    **_each("as_strided diagonal unfold", _strided),
    "mul": _multiply,
    "div": _divide,
    "neg": lambda call: _scaled(call, call.operand, -1),
    "relu": _relu,
    "linear": _linear,
    "repeat": _repeat,
    **_each("copy fill zero", _overwrite),
    "where": lambda call: algebra.choose(*map(call.value, list(call.arguments.values())[:3])),
    "masked_fill": lambda call: algebra.choose(
        call.value(call["mask"]), call.value(call["value"]), call.operand
    ),
    **routing.LOWERINGS,
    **windows.LOWERINGS,
}


def lower(call: Call, part: int | None) -> Value:
    """The value of a call's result, or of one `part` of several."""
    result = call.result if part is None else call.result[part]
    # The lowerings of arithmetic hold for real numbers only.
    is_logic = call.operation.name in ("add", "mul") and not result.is_floating_point()
    special = None if part or is_logic or call.is_complex else LOWERINGS.get(call.operation.name)
    value = (special and special(call)) or generic(call, part)
    return algebra.cast(value, wide_type(result.dtype)) if _converts(call) else value


def _converts(call: Call) -> bool:
    """A write keeps the type of its target, whatever is written."""
    if not call.operation.writes:
        return False
    own, *given = (wide_type(tensor.dtype) for tensor in tensors_in(call.arguments.values()))
    return any(dtype != own and (dtype.is_floating_point or call.operation.name == "copy") for dtype in given)


def has_lowering(name: str) -> bool:
    return name in LOWERINGS or name in ALONG or name in RECTIFIERS
