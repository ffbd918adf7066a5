"""Rewrites the steps of a tape that turn logits into probabilities, so that they can be explained."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from . import algebra, pulls
from .inference import SQUASHES
from .replay import result_of
from .tape import WEIGHT_MAPS, Kind, Value, ordered, rewrite

_AVERAGING = frozenset({"add", "div", "mean", "mul", "scatter_sum", "sum", *WEIGHT_MAPS})


def tangent(name: str, function: algebra.Function, *operands: Value) -> Value:
    return algebra.pointwise(Kind.TANGENT, name, function, *operands)


def cast(value: Value, dtype: torch.dtype) -> Value:
    if value.tensor is not None:
        return algebra.constant(value.tensor.to(dtype))
    return algebra.pointwise(Kind.MOVE, "to", partial(Tensor.to, dtype=dtype), value, pull=pulls.cast)


def linearised(root: Value) -> Value:
    """The tape with its head in double precision, and with relevance passing that head as a gradient does."""

    def is_in_head(value: Value) -> bool:
        is_layer = value.name in WEIGHT_MAPS and not any(o.is_coefficient for o in value.operands)
        return value.varies and value.real and value.site is None and not is_layer

    def earlier(value: Value) -> list[Value]:
        return [] if value.name in SQUASHES else list(filter(is_in_head, value.operands))

    head = set(ordered(root, earlier))

    def change(old: Value, value: Value) -> Value:
        if old not in head:
            return value
        operands = tuple(
            new if before in head or not new.real else cast(new, torch.float64)
            for before, new in zip(old.operands, value.operands, strict=True)
        )
        if value.name == "to":
            return operands[0] if value.operands[0].real else cast(value, torch.float64)
        # Sums too, since a rule's stabiliser would swallow the relevance of a tiny probability.
        bends = value.kind not in (Kind.MOVE, Kind.MAXIMUM, Kind.FLAT) and value.index is None
        value = replace(value, operands=operands)
        return replace(value, kind=Kind.TANGENT, held=None) if bends else value

    # What the head shares with the layers before it stays as it is for them.
    before = (value for value in ordered(root) if value.real and value not in head)
    for shared in head & {operand for value in before for operand in value.operands}:
        head -= set(ordered(shared))
    return rewrite(root, change)


def complement(root: Value) -> Value | None:
    """One less the root, if that is a mean of sigmoids or softmaxes: the same mean of their complements.

    Subtracting from one would lose every digit of a sure model's answer.
    """
    steps = ordered(
        root, lambda value: [] if value.name in SQUASHES else [o for o in value.operands if o.varies]
    )
    squashes = {value for value in steps if value.name in ("sigmoid", "softmax", "_softmax")}
    for value in set(steps) - squashes:
        is_scaled = value.name not in ("mul", "div", *WEIGHT_MAPS) or not all(
            o.varies for o in value.operands
        )
        if not (is_scaled and (value.name in _AVERAGING or value.kind is Kind.MOVE)):
            return None

    def with_squashes(change: Callable[[Value], Value]) -> Value:
        return rewrite(root, lambda old, value: change(value) if old in squashes else value)

    def filled(number: float) -> Tensor:
        return result_of(
            with_squashes(lambda value: algebra.constant(torch.full_like(result_of(value), number)))
        )

    is_mean = bool(((filled(1) - 1).abs() < 1e-6).all()) and not filled(0).any()
    return with_squashes(_opposite) if is_mean else None


def _opposite(squash: Value) -> Value:
    def others(logits: Tensor) -> Tensor:
        if squash.name == "sigmoid":
            return (-logits).sigmoid()
        shares = logits.softmax(squash.dims[0])
        rest = torch.where(shares > 0.5, 0, shares).sum(squash.dims, keepdim=True)
        return torch.where(shares > 0.5, rest, 1 - shares)

    return replace(squash, function=others, pull=None)
