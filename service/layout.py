"""Where to put the nodes of a small graph.

1. Give each edge a length, longer at hubs so that their neighbours have room.
2. Start from the classical scaling of the shortest-path distances.
3. Lower the stress between drawn and wanted distances by majorisation (Gansner, Koren and North 2004).
4. Push apart the nodes that still overlap.

It takes a few milliseconds, and one graph always gets one layout.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import shortest_path

EDGE_LENGTH = 38.0
CLEARANCE = 44.0
STRESS_STEPS = 60
SPREAD_STEPS = 12

Points = NDArray[np.complex128]


def place_nodes(count: int, pairs: NDArray[np.int64]) -> NDArray[np.float64]:
    """Positions (count × 2, in pixels) for nodes 0 to count − 1, joined by the rows of `pairs`."""
    if count < 2:
        return np.zeros((count, 2))
    return _placed(count, np.ascontiguousarray(pairs, dtype=np.int64).tobytes())


@lru_cache(maxsize=512)
def _placed(count: int, pairs: bytes) -> NDArray[np.float64]:
    wanted = _wanted_distances(count, np.frombuffer(pairs, dtype=np.int64).reshape(-1, 2))
    points = _spread(_lower_stress(_classical_scaling(wanted), wanted))
    return np.column_stack([points.real, points.imag])


def _wanted_distances(count: int, pairs: NDArray[np.int64]) -> NDArray[np.float64]:
    joined = np.zeros((count, count))
    joined[pairs[:, 0], pairs[:, 1]] = joined[pairs[:, 1], pairs[:, 0]] = 1
    np.fill_diagonal(joined, 0)
    degrees = joined.sum(axis=1)
    lengths = joined * EDGE_LENGTH * (1 + 0.3 * np.sqrt(degrees[:, None] + degrees[None, :]))
    distances: NDArray[np.float64] = shortest_path(lengths, method="FW")
    apart = np.isinf(distances)
    distances[apart] = 0.6 * distances[~apart].max() + 2 * EDGE_LENGTH
    return distances


def _classical_scaling(distances: NDArray[np.float64]) -> Points:
    squared = distances**2
    centred = squared - squared.mean(axis=0) - squared.mean(axis=1, keepdims=True) + squared.mean()
    values, vectors = np.linalg.eigh(-centred / 2)
    axes = vectors[:, -2:] * np.sqrt(np.abs(values[-2:]))
    # Leaves of one hub land on the same spot, from which no step could part them.
    nudges = 0.5 * EDGE_LENGTH * np.exp(2.4j * np.arange(len(distances)))
    return np.asarray(axes[:, 1] + 1j * axes[:, 0] + nudges)


def _lower_stress(points: Points, wanted: NDArray[np.float64]) -> Points:
    # The usual power is 2. With 3, near pairs count for more, and fewer nodes land on an edge.
    weights = np.divide(1, wanted**3, out=np.zeros_like(wanted), where=wanted > 0)
    solve = np.linalg.inv(np.diag(weights.sum(axis=1)) - weights + weights.mean())
    pull = weights * wanted
    for _ in range(STRESS_STEPS):
        ratios = pull / (np.abs(points[:, None] - points) + 1e-9)
        points = solve @ (ratios.sum(axis=1) * points - ratios @ points)
    return points


def _spread(points: Points) -> Points:
    for _ in range(SPREAD_STEPS):
        offsets = points[:, None] - points
        gaps = np.abs(offsets) + 1e-9
        points = points + (offsets / gaps * np.maximum(CLEARANCE - gaps, 0)).sum(axis=1) / 2
    return points
