"""Statistics of rankings. SciPy's own take a millisecond a call, and a study makes tens of thousands."""

import math

import numpy as np

from ..engine.arrays import Array


def midranks(values: Array) -> Array:
    """From 0, with ties sharing their mean rank."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Array = (counts.cumsum() - (counts + 1) / 2)[inverse]
    return ranks


def rank_correlation(first: Array, second: Array) -> float:
    """Spearman's ρ. NaN where one side ranks nothing."""
    left, right = (midranks(values) - (len(values) - 1) / 2 for values in (first, second))
    spread = math.sqrt((left @ left) * (right @ right))
    return float(left @ right / spread) if spread else math.nan


def auroc(scores: Array, truth: Array) -> float:
    """The chance that a true item outscores a false one. NaN unless there are both."""
    true, false = int(truth.sum()), int((~truth).sum())
    if not true or not false:
        return math.nan
    return float((midranks(scores)[truth].sum() - true * (true - 1) / 2) / (true * false))
