"""Means over a sample of predictions, with 95% intervals. Each gives `name`, `name_low` and `name_high`."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy

from ..engine.arrays import Array

_UPPER = 0.975
_RESAMPLES = 1000
_MOST_DRAWN = 1_000_000


def _known(*columns: Any) -> Array:
    values = np.stack([np.asarray(column, dtype=float) for column in columns], axis=1)
    known: Array = values[~np.isnan(values).any(1)]
    return known


def _named(
    name: str, value: float = math.nan, low: float = math.nan, high: float = math.nan
) -> dict[str, float]:
    return {name: float(value), f"{name}_low": float(low), f"{name}_high": float(high)}


def mean(name: str, column: Any, within: tuple[float, float] = (-math.inf, math.inf)) -> dict[str, float]:
    """With Student's interval."""
    values = _known(column)
    if len(values) < 2:
        return _named(name, *values.ravel())
    reach = scipy.special.stdtrit(len(values) - 1, _UPPER) * values.std(ddof=1) / math.sqrt(len(values))
    return _named(name, *np.clip(values.mean() + np.array([0, -reach, reach]), *within))


def share(name: str, column: Any) -> dict[str, float]:
    """With Wilson's interval, which stays honest about a few predictions that all agree."""
    values = _known(column)
    if not len(values):
        return _named(name)
    found, doubt = values.mean(), scipy.special.ndtri(_UPPER) ** 2 / len(values)
    reach = math.sqrt(doubt * (found * (1 - found) + doubt / 4))
    low, high = ((found + doubt / 2 + side * reach) / (1 + doubt) for side in (-1, 1))
    return _named(name, found, np.clip(low, 0, found), np.clip(high, found, 1))


def combined(name: str, combine: Callable[..., Array], *columns: Any) -> dict[str, float]:
    """`combine` of the columns' means, with a bootstrap interval."""
    values = _known(*columns)
    if len(values) < 2:
        return _named(name, *(float(combine(*row)) for row in values))
    generator, count = np.random.default_rng(0), len(values)
    if count * _RESAMPLES > _MOST_DRAWN:
        # With this many, the resampled means are normal, and can be drawn directly.
        spread = np.atleast_2d(np.cov(values.T)) / count
        means = generator.multivariate_normal(values.mean(0), spread, _RESAMPLES)
    else:
        drawn = generator.integers(count, size=(_RESAMPLES, count))
        means = np.stack([column[drawn].mean(1) for column in values.T], axis=1)
    return _named(
        name, float(combine(*values.mean(0))), *np.quantile(combine(*means.T), [1 - _UPPER, _UPPER])
    )


def interval(row: Mapping[str, Any], name: str, form: str = ".2f") -> str:
    """In words, such as "0.42 (0.38 to 0.47)"."""
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    words = f"{row[name]:{form}}" + ("" if math.isnan(low) else f" ({low:{form}} to {high:{form}})")
    return words.replace("-", "−")
