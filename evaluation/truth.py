"""The true causes of a prediction, where the data knows them, and how well a ranking finds them."""

import math
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..engine.arrays import Array, to_array
from ..engine.removal import Items
from .curves import local_ids
from .ranks import auroc


def true_items(items: Items, graph: Any) -> Array | None:
    """Right answers × items: flags, or one row of real shares. From `node_truth` and `edge_truth`."""
    field = items.field
    if field.graph.typed or items.over == "features":
        return None
    nodes, edges = local_ids(field)
    marked = to_array(graph.edge_truth).ravel()[edges] > 0 if "edge_truth" in graph else None
    if marked is not None and field.focus.size:
        marked &= _joined_to_focus(items, marked)
    if items.over == "edges":
        return None if marked is None else np.bincount(items.of_element, marked, items.count)[None] > 0
    if "node_truth" not in graph:
        return None
    options = graph.get("node_truth_options", to_array(graph.node_truth).reshape(1, -1))
    truth = np.asarray(options)[:, nodes]
    if not np.isin(options, (0, 1)).all():
        return truth
    if marked is not None and field.focus.size:
        truth = truth * np.isin(np.arange(len(nodes)), field.edge_index[:, marked])
    return truth > 0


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
