"""The least and the most that a model's output can be, from the last steps of its tape."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from .inference import SQUASHES
from .replay import computed, replayed, result_of
from .tape import OUTSIDE, WEIGHT_MAPS, Kind, Value, carried, ordered

_FAR = 1e30
_RANGES = {
    **dict.fromkeys(["softmax", "_softmax"], (0.0, 1.0)),
    **dict.fromkeys(["log_softmax", "_log_softmax"], (-_FAR, 0.0)),
    **dict.fromkeys(["abs", "linalg_vector_norm", "norm", "cdist", "square"], (0.0, _FAR)),
}
_MONOTONE = frozenset(
    "atan clamp clamp_max clamp_min erf exp hardsigmoid hardtanh log log1p log_sigmoid relu relu6 sigmoid "
    "softplus sqrt tanh".split()
)
_LOGARITHMS = frozenset({"log", "log1p", "log_sigmoid", "log_softmax", "_log_softmax"})
_UNBOUNDED = frozenset("celu elu gelu leaky_relu mish prelu relu rrelu selu silu softplus".split())
_BENDS = (Kind.ACTIVATION, Kind.FLAT, Kind.OTHER, Kind.TANGENT)
_LINEAR = (Kind.GATE, Kind.MOVE, Kind.SUM)


def _is_layer(value: Value) -> bool:
    """Whether it is a learned map. One with no negative weight may just average an ensemble's members."""
    weights = [operand.tensor for operand in value.operands if operand.tensor is not None]
    return value.name in WEIGHT_MAPS and any(
        bool((weight < 0).any() or not weight.any()) for weight in weights
    )


@dataclass(frozen=True)
class Head:
    """The steps between the last layer and the output."""

    low: float
    high: float
    has_logarithm: bool
    is_squashed: bool
    """Whether a softmax, a sigmoid or an exponential is among them."""
    may_be_probability: bool
    """False if they are linear, or only rectify, or are seen to give negative numbers."""

    @classmethod
    def of(cls, root: Value) -> "Head":
        steps = ordered(
            root, lambda value: [] if _is_layer(value) or value.name in SQUASHES else carried(value)
        )
        names = {value.name for value in steps}
        low, high = -_FAR, _FAR
        if bends := any(map(_may_bound, steps)):
            with torch.inference_mode():
                lows, highs = _bounds(root)
            low, high = float(lows.min()), float(highs.max())
        has_logarithm, is_squashed = bool(names & {*_LOGARITHMS, *OUTSIDE}), bool(names & {*SQUASHES, "exp"})
        return cls(low, high, has_logarithm, is_squashed, bends and (has_logarithm or not -1e6 < low < -1e-3))


def _may_bound(value: Value) -> bool:
    if value.name == "div":
        return value.operands[1].varies
    return value.varies and value.kind in _BENDS and value.name not in _UNBOUNDED


def _bounds(root: Value) -> tuple[Tensor, Tensor]:
    """Interval arithmetic, entry by entry. A step with no rule here can be anything."""
    device = next(tensor for _, tensor in replayed(root)).device

    def within(value: Value, low: float, high: float) -> tuple[Tensor, Tensor]:
        one = torch.ones((), dtype=torch.float64, device=device).expand(value.shape)
        return one * low, one * high

    @cache
    def of(value: Value) -> tuple[Tensor, Tensor]:
        if not value.varies:
            fixed = result_of(value)
            fixed = fixed.double() if value.real else fixed
            return fixed, fixed
        if not value.real:
            # A mask can be anything from 0 to 1, and positions are held as they were.
            fixed = result_of(value)
            return within(value, 0, 1) if fixed.dtype is torch.bool else (fixed, fixed)
        if value.name in _RANGES:
            return within(value, *_RANGES[value.name])
        if value.name in ("sigmoid", "log_sigmoid", "tanh"):
            ends = [computed(value, end) for end in within(value, -_FAR, _FAR)]
        elif value.name == "where":
            ends = [end.double().expand(value.shape) for side in value.operands[1:] for end in of(side)]
        elif value.kind in (*_LINEAR, Kind.MAXIMUM) or value.name in _MONOTONE:
            sides = zip(*map(of, value.operands), strict=True)
            ends = [computed(value, *side).double() for side in sides]
        elif value.name in ("mul", "div", "reciprocal", *WEIGHT_MAPS) and not _is_layer(value):
            first, last = of(value.operands[0]), of(value.operands[-1])
            needs_sign = value.name != "mul"
            if needs_sign and any(
                bool((end[0] < 0).any()) for end in (last, first)[: 1 + (value.name != "div")]
            ):
                return within(value, -_FAR, _FAR)
            corners = [(a, b)[-len(value.operands) :] for a in first for b in last]
            ends = [computed(value, *(side.double() for side in corner)) for corner in corners]
        else:
            return within(value, -_FAR, _FAR)
        # An end that is undefined, as the logarithm of a negative bound is, says nothing.
        stacked = torch.stack(ends).clamp(-_FAR, _FAR)
        return stacked.nan_to_num(-_FAR).amin(0), stacked.nan_to_num(_FAR).amax(0)

    try:
        return of(root)
    except RuntimeError:
        # A step that takes a mask cannot be given its bounds.
        return within(root, -_FAR, _FAR)
    finally:
        of.cache_clear()
