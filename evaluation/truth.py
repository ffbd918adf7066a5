"""The true causes of a prediction, where the data knows them, and how well a ranking finds them."""

import math
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..engine.arrays import Array, to_array
from ..engine.field import Field
from ..engine.removal import Items
from .curves import local_ids
from .ranks import auroc


def true_items(items: Items, graph: Any, is_chosen: bool = True) -> Array | None:
    """Right answers × items: flags, or one row of real shares. From `node_truth` and `edge_truth`.

    With several labels or values, marks count if they have a column for each, or if the user chose one.
    """
    field = items.field
    if field.graph.typed or items.over == "features":
        return None
    nodes, edges = local_ids(field)
    node_count, edge_count = field.graph.sizes[field.questions[0].place.member]
    built = field.graph.num_edges - field.graph.num_stored_edges
    on_nodes = _marks(field, graph.get("node_truth"), node_count, is_chosen)
    on_edges = _marks(field, graph.get("edge_truth"), edge_count - built, is_chosen)
    marked = None if on_edges is None else np.pad(on_edges, (0, built))[edges] > 0
    if marked is not None and field.focus.size:
        marked &= _joined_to_focus(items, marked)
    if items.over == "edges":
        return None if marked is None else np.bincount(items.of_element, marked, items.count)[None] > 0
    if on_nodes is None:
        return None
    options = graph.get("node_truth_options", on_nodes[None])
    truth = np.asarray(options)[:, nodes]
    if not np.isin(options, (0, 1)).all():
        return truth
    if marked is not None and field.focus.size:
        truth = truth * np.isin(np.arange(len(nodes)), field.edge_index[:, marked])
    return truth > 0


def _marks(field: Field, given: Any, count: int, is_chosen: bool) -> Array | None:
    """One for each of a graph's `count` nodes or edges, if they are about the explained output."""
    if given is None:
        return None
    marks, columns = to_array(given), 1 if field.task.picks_class else field.outputs.shape[1]
    if marks.shape == (count, columns):
        return marks[:, field.questions[0].target if columns > 1 else 0]
    return marks.ravel() if marks.size == count and (is_chosen or columns == 1) else None


def _joined_to_focus(items: Items, marked: Array) -> Array:
    """A graph's marks cover all its nodes' causes. One node's are those that lead to it."""
    field = items.field
    ends = field.edge_index[:, marked]
    _, pieces = connected_components(coo_array((np.ones(ends.shape[1]), ends), shape=(len(field.nodes),) * 2))
    return np.isin(pieces[field.edge_index[1]], pieces[field.nodes.searchsorted(field.focus[0])])


def truth_scores(scores: Array, truth: Array) -> dict[str, float]:
    """Against the best of the right answers. NaN where the truth marks everything or nothing."""
    if truth.dtype != bool:
        from scipy.stats import kendalltau

        return {"kendall_tau": float(kendalltau(scores, truth[0]).statistic) if len(scores) > 1 else math.nan}
    options = [option for option in truth if 0 < option.sum() < len(option)]
    # A cause may speak for the class or against it, so sizes decide what a method singles out.
    chosen = np.abs(scores) > np.abs(scores).max(initial=0) / 2
    return {
        "auroc": max((auroc(scores, option) for option in options), default=math.nan),
        "f1": max((2 * (chosen & o).sum() / (chosen.sum() + o.sum()) for o in options), default=math.nan),
    }
