"""Two maps of a case's catalogue: of the whole graph, and of the model's own last hidden states.

Both start from the best linear picture. Neighbours then attract each other, while each point is repelled by a
few others drawn at random, as in LargeVis (Tang et al. 2016). The time is linear in the points and edges.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from ..case import Case
from ..engine.arrays import Array
from ..engine.layers import node_states, read_state
from ..engine.trace import Trace
from .catalogue import Catalogue, by_graph, catalogue_of
from .focus import flat_nodes, lone_graph, structure_of
from .jobs import Report

SIDE = 1000
"""Places are whole numbers from 0 to this."""
MOST_LAID_OUT = 25_000
MOST_DRAWN_EDGES = 50_000
MOST_LAYOUT_EDGES = 150_000
PIVOTS = 16
NEIGHBOURS = 8
DIMENSIONS = 12
STEPS = 240
REPELLERS = 6


@dataclass(frozen=True)
class Map:
    places: Array
    """The catalogue's rows × 2. A row that has no place is at −1."""
    edges: Array
    """Pairs of rows."""


def lay_out(case: Case, report: Report) -> dict[str, Map]:
    catalogue, maps = catalogue_of(case), {}
    if lone_graph(case):
        maps["graph"] = _graph_map(case, catalogue, lambda done: report(done / 2))
    states = _states(case, catalogue, report)
    maps["embedding"] = _embedding_map(states, lambda done: report(0.5 + done / 2))
    return maps


def parity_map(catalogue: Catalogue) -> tuple[Map, float, float]:
    """A regression's true values across and its predictions up, with the range that both axes share."""
    pairs = np.column_stack([catalogue.label, catalogue.predicted])
    low, high = float(np.nanmin(pairs)), float(np.nanmax(pairs))
    places = (pairs - low) / ((high - low) or 1) * [SIDE, -SIDE] + [0, SIDE]
    return (
        Map(np.where(np.isnan(places).any(1, keepdims=True), -1, places).astype(int), _no_edges()),
        low,
        high,
    )


def _no_edges() -> Array:
    return np.zeros((0, 2), dtype=np.int64)


def _graph_map(case: Case, catalogue: Catalogue, report: Report) -> Map:
    graph = lone_graph(case)
    assert graph
    rows, ends, count = flat_nodes(case, graph, catalogue.indices), graph.edge_index, graph.num_nodes
    if count > MOST_LAID_OUT:
        # Each node joins the nearest sampled one, and two of those are linked if their followers are.
        sample, rows = np.unique(rows, return_inverse=True)
        nearest = dijkstra(
            _matrix(ends, count), False, sample, return_predecessors=True, unweighted=True, min_only=True
        )[2]
        ends, count = sample.searchsorted(nearest[ends][:, (nearest[ends] >= 0).all(0)]), len(sample)
    report(0.0)
    keys = np.unique(ends.min(0) * count + ends.max(0))
    chance = np.random.default_rng(0)
    ends = np.array(
        np.divmod(chance.permutation(keys[keys // count != keys % count])[:MOST_LAYOUT_EDGES], count)
    )
    pivots = chance.choice(count, min(PIVOTS, count), replace=False)
    hops = dijkstra(_matrix(ends, count), False, pivots, unweighted=True).T
    apart = np.isinf(hops)
    hops[apart] = chance.uniform(0.5, 1.5, apart.sum()) * hops[~apart].mean()
    points = _settle(_principal(hops - hops.mean(1, keepdims=True), 2), ends, report)
    row_of = np.full(count, -1)
    if rows.shape[1] == 1:
        row_of[rows[:, 0]] = np.arange(len(rows))
    drawn = row_of[ends].T
    return Map(_framed(points[rows].mean(1)), drawn[(drawn >= 0).all(1)][:MOST_DRAWN_EDGES])


def _matrix(ends: Array, count: int) -> coo_array:
    return coo_array((np.ones(ends.shape[1]), ends.astype(np.int32)), shape=(count, count))


def _states(case: Case, catalogue: Catalogue, report: Report) -> Array:
    """A node's last hidden state, the product of two ends', or a graph's mean. Else the outputs will do."""
    rows: list[Array] = []
    # Graphs are recorded in batches, which come one after another.
    states_of = lru_cache(1)(_last_hidden)
    for indices in by_graph(case, catalogue.indices):
        report(len(rows) / len(catalogue.indices) / 2)
        place = case.field(indices[0]).questions[0].place
        if (states := states_of(place.trace, len(place.focus) == 1)) is None:
            return catalogue.outputs
        own = states[slice(*place.trace.graph.starts[0][place.member : place.member + 2])]
        if place.focus:
            rows += list(own[flat_nodes(case, structure_of(case, indices[0]), indices)].prod(1))
        else:
            rows.append(own.mean(0))
    return np.array(rows)


def _last_hidden(trace: Trace, predicts_nodes: bool) -> Array | None:
    """For every node of the trace's graph. A last layer as wide as the output is taken to be the output."""
    layers = [states for depth, states in node_states(trace).items() if depth]
    if trace.graph.typed or not layers:
        return None
    is_output = predicts_nodes and layers[-1][0].shape[-1] == trace.outputs.size(1)
    state = layers[-2 if is_output and len(layers) > 1 else -1][0]
    values: torch.Tensor = read_state(trace, state, np.arange(trace.graph.num_nodes))
    return values.reshape(len(values), -1).cpu().numpy()


def _embedding_map(states: Array, report: Report) -> Map:
    reduced = _principal(np.nan_to_num(states), DIMENSIONS).astype(np.float32)
    count = min(NEIGHBOURS, len(reduced) - 1)
    ends = _no_edges().T
    if count:
        nearest = scipy.spatial.KDTree(reduced).query(reduced, count + 1, eps=1)[1][:, 1:]
        ends = np.array([np.arange(len(reduced)).repeat(count), nearest.ravel()])
    return Map(_framed(_settle(reduced[:, :2], ends, report)), _no_edges())


def _principal(table: Array, count: int) -> Array:
    centred = np.pad(table - table.mean(0), ((0, 0), (0, 2)))
    return np.asarray(centred @ np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :count])


def _settle(start: Array, ends: Array, report: Report) -> Array:
    """Points as x + iy."""
    count, chance = len(start), np.random.default_rng(0)
    points = (4 * np.arcsinh(start / (start.std() or 1)) + chance.normal(0, 0.05, start.shape)) @ [1, 1j]
    points, both = points.astype(np.complex64), np.concatenate(ends)
    # Row i of this sums a quantity over the edges at node i, as seen from there.
    signs = np.repeat([1.0, -1.0], ends.shape[1]) / np.bincount(both, minlength=count)[both]
    mean_at = coo_array(
        (signs.astype(np.float32), (both, np.tile(np.arange(ends.shape[1]), 2))), (count, ends.shape[1])
    ).tocsr()
    for step in range(STEPS):
        report(step / STEPS)
        spans = points[ends[1]] - points[ends[0]]
        pull = mean_at @ (spans / (1 + 0.25 * (spans.real**2 + spans.imag**2)))
        gaps = points - points[chance.integers(count, size=(REPELLERS, count))]
        squares = gaps.real**2 + gaps.imag**2
        push = (gaps / ((0.05 + squares) * (1 + squares))).sum(0)
        points += (1 - step / STEPS) * (pull + 0.8 * push - 0.001 * points)
    return np.asarray(points)


def _framed(points: Array) -> Array:
    """The outermost few are drawn in, so that they do not squeeze all the others into a corner."""
    points = points - complex(np.median(points.real), np.median(points.imag))
    radii = np.abs(points) + 1e-9
    rim = np.quantile(radii, 0.96)
    points = (
        points / radii * np.minimum(radii, rim * (1 + 0.15 * np.tanh(np.maximum(radii / rim - 1, 0) / 0.15)))
    )
    pairs = np.column_stack([points.real, points.imag])
    middle, size = (pairs.max(0) + pairs.min(0)) / 2, np.ptp(pairs, axis=0).max() or 1
    return np.asarray(((pairs - middle) / size + 0.5) * SIDE).round().astype(int)
