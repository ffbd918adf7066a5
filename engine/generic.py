"""Tape values for calls that have no lowering of their own. The operation itself is replayed."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from . import algebra, pulls
from .calls import Call, tensors_in
from .decisions import PICKS
from .guards import guarded
from .precision import wide_type, widened
from .tape import Kind, Value

RECTIFIERS = frozenset(
    "relu relu6 celu elu gelu hardsigmoid hardswish hardtanh leaky_relu log_sigmoid mish prelu rrelu selu "
    "sigmoid silu softplus softshrink tanh threshold".split()
)
# Torch is known to batch and differentiate these.
_COMMON = RECTIFIERS | frozenset(
    "abs clamp clamp_max clamp_min cos erf exp log log1p pow reciprocal rsqrt sin sqrt".split()
)
_FLAT = frozenset("ceil floor floor_divide heaviside histc round sgn sign trunc".split())
ALONG = {
    **dict.fromkeys(["sum", "mean"], Kind.SUM),
    **dict.fromkeys(["flip", "roll"], Kind.MOVE),
    **dict.fromkeys(["softmax", "_softmax", "log_softmax", "_log_softmax"], Kind.TANGENT),
    **dict.fromkeys(["any", "all"], Kind.FLAT),
    **dict.fromkeys(
        "logsumexp std var std_mean var_mean norm linalg_vector_norm prod cumsum cumprod median".split(),
        Kind.OTHER,
    ),
}
# In the forms that no lowering takes, these still only copy entries, or add them if they are told to.
_COPIES = frozenset(
    "channel_shuffle diag_embed gather im2col index index_copy index_put masked_scatter masked_select "
    "pixel_shuffle pixel_unshuffle rot90 scatter take tril triu".split()
)
_SUMS = frozenset({"col2im", "index_add", "scatter_add", "trace"})


def replay(call: Call, part: int | None) -> tuple[Callable[..., Tensor], tuple[Value, ...]]:
    """The call as a function of its tensor arguments."""
    hole = object()

    def blank(argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [blank(item) for item in argument]
        return hole if isinstance(argument, Tensor) else widened(argument)

    def operand(tensor: Tensor) -> Value:
        # A mask that picks entries has frozen the recording, and must keep the shape that it gave.
        is_pick = call.operation.name in PICKS and not tensor.is_floating_point() and tensor is not call.first
        return call.notebook.constant(tensor) if is_pick else call.value(tensor)

    operation, operands = call.operation.functional, tuple(map(operand, tensors_in(call.arguments.values())))
    if part is None and len(operands) == 1 and isinstance(call.first, Tensor):
        return partial(operation, **_options(call)), operands
    template = {name: blank(argument) for name, argument in call.arguments.items()}

    def fill(argument: Any, remaining: Iterator[Tensor]) -> Any:
        if isinstance(argument, list):
            return [fill(item, remaining) for item in argument]
        return next(remaining) if argument is hole else argument

    def function(*tensors: Tensor) -> Tensor:
        remaining = iter(tensors)
        result = operation(**{name: fill(argument, remaining) for name, argument in template.items()})
        tensor: Tensor = result if part is None else result[part]
        return tensor

    return function, operands


def _options(call: Call) -> dict[str, Any]:
    """All arguments but the first."""
    return {name: widened(argument) for name, argument in list(call.arguments.items())[1:]}


def named_dims(call: Call) -> tuple[int, ...]:
    """The axes that a call works along."""
    given, count = call.arguments.get("dim", call.arguments.get("dims")), call.first.dim()
    if given is None or given == []:
        return tuple(range(count))
    return tuple(dim % max(count, 1) for dim in ([given] if isinstance(given, int) else given))


def axis_after(operand: Value, dims: tuple[int, ...], shape: tuple[int, ...]) -> int | None:
    """Where the operand's rows lie after an operation along `dims`. None if it mixes them."""
    if operand.axis is None or operand.axis in dims:
        return None
    return operand.axis - (sum(dim < operand.axis for dim in dims) if len(shape) < len(operand.shape) else 0)


def generic(call: Call, part: int | None = None) -> Value:
    """Any call. What is not known to keep rows apart is computed whole: slower, and never wrong."""
    name, result = call.operation.name, call.result if part is None else call.result[part]
    function, operands = replay(call, part)
    real, shape = result.is_floating_point() or result.is_complex(), tuple(result.shape)
    whole = Value(Kind.OTHER, name, shape, operands, function, None, (None,) * len(operands), real=real)
    if call.is_complex:
        return guarded(whole, call.notebook.place(name))
    if call.operation.pointwise or name in RECTIFIERS or name == "floor_divide":
        return _elementwise(call, whole)
    if name in ALONG and len(operands) == 1:
        kind, dims = ALONG[name], named_dims(call)
        sums = kind is Kind.SUM and wide_type(result.dtype) == wide_type(call.first.dtype)
        pull = pulls.summed(dims, mean=name == "mean") if sums else None
        axis = axis_after(operands[0], dims, shape)
        return algebra.unary(kind, name, function, operands[0], shape, axis, real=real, dims=dims, pull=pull)
    how = call.arguments.get("reduce", "sum" if call.arguments.get("accumulate") else None)
    if name in _COPIES and how is None:
        return replace(whole, kind=Kind.MOVE)
    if name in _SUMS and call.arguments.get("alpha", 1) > 0:
        return replace(whole, kind=Kind.SUM)
    kind = Kind.SUM if how in ("sum", "add", "mean") else Kind.FLAT if name in _FLAT else Kind.OTHER
    return guarded(replace(whole, kind=kind), call.notebook.place(name))


def _elementwise(call: Call, whole: Value) -> Value:
    """Any function of one varying operand is an activation, which relevance passes through."""
    name, function, operands = whole.name, whole.function, list(whole.operands)
    varying = [position for position, operand in enumerate(operands) if operand.varies]
    if name == "prelu" and len(whole.shape) != 2:
        return replace(whole, kind=Kind.ACTIVATION if varying == [0] else Kind.OTHER)
    if name in _FLAT or not whole.real or call.arguments.get("rounding_mode"):
        value = algebra.pointwise(Kind.FLAT, name, function, *operands, real=whole.real)
        return guarded(value, name) if name in ("floor_divide", "heaviside") else value
    if len(varying) > 1:
        value = algebra.pointwise(Kind.OTHER, name, function, *operands)
    else:
        # The rules take the first operand to be the one that varies, and to have the result's shape.
        [position] = varying

        def reordered(first: Tensor, *rest: Tensor) -> Tensor:
            return whole.function(*rest[:position], first, *rest[position:])

        first = algebra.expand(operands.pop(position), whole.shape)
        pull = pulls.activation(name, _options(call))
        function = reordered if position else function
        value = algebra.pointwise(Kind.ACTIVATION, name, function, first, *operands, pull=pull)
    return value if name in _COMMON else guarded(value, call.notebook.place(name))
