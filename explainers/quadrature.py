"""Where to put the points of an integral from 0 to 1, when the true integral of every piece is known.

A path's slope is rough in two ways. A layer norm makes it spike near 0, on a scale as small as the root of
its epsilon, and each ReLU makes it step. So the pieces with the largest errors are split, in equal ratios.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from ..engine.arrays import Array

_POINTS_A_PIECE, _PARTS = 4, 4
_FIRST_EDGES = np.concatenate([[0], np.geomspace(1 / 4096, 1 / 16, 5), np.linspace(1 / 8, 1, 8)])
# In single precision, a piece that is narrower than this, or nearer to 0, has no distinct points.
_NARROWEST, _NEAREST = 1e-5, 1e-16


class Grid(NamedTuple):
    points: Array
    weights: Array


@cache
def gauss_legendre(count: int) -> Grid:
    points, weights = np.polynomial.legendre.leggauss(count)
    return Grid((points + 1) / 2, weights / 2)


def adapted(curve: Callable[[Array], tuple[Array, Array]], tolerance: float, most: int) -> Grid:
    """About `most` points at most, on which the slope integrates to the curve's rise, within `tolerance`.

    `curve` gives the value and the slope at each point.
    """
    pieces = _pieces(_FIRST_EDGES)
    errors = _errors(curve, pieces)
    # Errors that cancel by luck would leave single scores wrong, so their norm must be small as well.
    while abs(errors.sum()) > tolerance or np.linalg.norm(errors) > tolerance:
        starts, stops = pieces.T
        sizes = np.where((stops - starts > _NARROWEST * stops) & (stops > _NEAREST), np.abs(errors), 0)
        room = (most // _POINTS_A_PIECE - len(pieces)) // (_PARTS - 1)
        # Where the curve itself jumps, the error stays in a piece that cannot be split.
        if room < 1 or sizes.sum() < tolerance / 2:
            break
        worst = np.argsort(-sizes)[: min(room, np.count_nonzero(sizes >= sizes.max() / 3))]
        parts = np.concatenate([_split(*piece) for piece in pieces[worst]])
        pieces = np.concatenate([np.delete(pieces, worst, axis=0), parts])
        errors = np.concatenate([np.delete(errors, worst), _errors(curve, parts)])
    points, weights = _grid(pieces)
    return Grid(points.ravel(), weights.ravel())


def _pieces(edges: Array) -> Array:
    return np.column_stack([edges[:-1], edges[1:]])


def _split(start: float, stop: float) -> Array:
    if start:
        return _pieces(np.geomspace(start, stop, _PARTS + 1))
    return _pieces(np.append(0, np.geomspace(stop / 8 ** (_PARTS - 1), stop, _PARTS)))


def _grid(pieces: Array) -> Grid:
    """Pieces × points."""
    unit, widths = gauss_legendre(_POINTS_A_PIECE), np.diff(pieces)
    return Grid(pieces[:, :1] + widths * unit.points, widths * unit.weights)


def _errors(curve: Callable[[Array], tuple[Array, Array]], pieces: Array) -> Array:
    points, weights = _grid(pieces)
    edges, places = np.unique(pieces, return_inverse=True)
    values, slopes = curve(np.concatenate([edges, points.ravel()]))
    rises = np.diff(values[places.reshape(pieces.shape)])[:, 0]
    errors: Array = (slopes[len(edges) :].reshape(points.shape) * weights).sum(1) - rises
    return errors
