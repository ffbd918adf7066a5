"""How a neuron shares its relevance among the terms of its sum.

A neuron is z = Σ terms, over all the linear steps since the last non-linearity. Beside z the pass carries
the magnitude m = Σ |terms|, so the positive terms sum to (z + m) / 2 and the negative ones to (z − m) / 2.
A rule gives a term t the relevance t · slope + |t| · lift, and says how much of the relevance it absorbs.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import torch
from torch import Tensor


class Shares(NamedTuple):
    slope: Tensor
    lift: Tensor | None
    absorbed: Tensor


class Rule(Protocol):
    needs_magnitude: ClassVar[bool]
    counts_biases: ClassVar[bool]

    def share(self, relevance: Tensor, z: Tensor, magnitude: Tensor, layer: int) -> Shares: ...


def _least(like: Tensor) -> float:
    """A smaller sum counts as zero. Weight decay leaves such sums, and one over them would overflow."""
    return math.sqrt(torch.finfo(like.dtype).tiny)


def _stabilised(relevance: Tensor, denominator: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """Relevance over the stabilised denominator, and the stabiliser's part. At 0/0 it takes everything."""
    if epsilon:
        stabiliser = torch.full_like(denominator, epsilon).copysign_(denominator)
    else:
        stabiliser = denominator.abs() < _least(denominator)
    slope = relevance / (denominator + stabiliser)
    return slope, slope * stabiliser


@dataclass(frozen=True)
class Epsilon:
    epsilon: float
    needs_magnitude: ClassVar[bool] = False
    counts_biases: ClassVar[bool] = True

    def share(self, relevance: Tensor, z: Tensor, magnitude: Tensor, layer: int) -> Shares:
        slope, absorbed = _stabilised(relevance, z, self.epsilon)
        return Shares(slope, None, absorbed)


@dataclass(frozen=True)
class Gamma:
    """The generalised gamma rule: the terms that have the sign of their sum count 1 + γ times.

    The denominator is then at least as far from zero as the sum is. Favouring positive terms in a negative
    sum would move it towards zero.
    """

    gammas: tuple[float, ...]
    """By layer; the last also holds for everything after it."""
    epsilon: float
    needs_magnitude: ClassVar[bool] = True
    counts_biases: ClassVar[bool] = True

    def share(self, relevance: Tensor, z: Tensor, magnitude: Tensor, layer: int) -> Shares:
        half = self.gammas[min(layer, len(self.gammas) - 1)] / 2
        favour = torch.full_like(z, half).copysign_(z)
        slope, absorbed = _stabilised(relevance, (z * (1 + half)).addcmul(magnitude, favour), self.epsilon)
        return Shares(slope * (1 + half), slope * favour, absorbed)


@dataclass(frozen=True)
class AlphaBeta:
    alpha: float
    needs_magnitude: ClassVar[bool] = True
    counts_biases: ClassVar[bool] = True

    def share(self, relevance: Tensor, z: Tensor, magnitude: Tensor, layer: int) -> Shares:
        positive, negative = z + magnitude, z - magnitude
        has_positive, has_negative = positive > _least(z), negative < -_least(z)
        # Where one side is missing, the other takes everything.
        up = torch.where(has_positive, torch.where(has_negative, self.alpha / positive, 1 / positive), 0)
        down = torch.where(
            has_negative, torch.where(has_positive, (1 - self.alpha) / negative, 1 / negative), 0
        )
        return Shares(
            relevance * (up + down), relevance * (up - down), relevance * ~(has_positive | has_negative)
        )


@dataclass(frozen=True)
class Excitation:
    """Positive terms only, and no biases."""

    needs_magnitude: ClassVar[bool] = True
    counts_biases: ClassVar[bool] = False

    def share(self, relevance: Tensor, z: Tensor, magnitude: Tensor, layer: int) -> Shares:
        positive = z + magnitude
        # Where all terms are negative, rounding leaves a little of them behind.
        excited = positive > magnitude * (16 * torch.finfo(z.dtype).eps) + _least(z)
        slope = relevance * torch.where(excited, 1 / positive, 0)
        return Shares(slope, slope, relevance * ~excited)
