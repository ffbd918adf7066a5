"""The output as an explanation's top-ranked items are removed."""

from dataclasses import dataclass

import numpy as np

from ..engine.arrays import Array, to_array
from ..engine.field import Field
from ..engine.masking import Over
from ..engine.removal import Items, Removal
from ..errors import GlassgraphError
from ..explanation import Explanation


@dataclass(frozen=True)
class Curve:
    over: Over
    removal: Removal
    removed: Array
    """How many items are gone at each point, from none to all."""
    fractions: Array
    outputs: Array


def deletion_curve(
    field: Field, explanation: Explanation, over: Over, removal: Removal, points: int, seed: int
) -> Curve:
    """Highest score first. Ties are broken at random, so that no method gains from the numbering."""
    items = Items(field, over, removal)
    scores = _item_scores(items, explanation)
    order = np.lexsort((np.random.default_rng(seed).random(items.count), -scores))
    ranks = order.argsort()
    removed = np.unique(np.linspace(0, items.count, min(points, items.count + 1)).round().astype(np.int64))
    outputs = items.explained(len(removed), lambda chunk: ranks >= removed[chunk, None])
    field.check(outputs[:1])
    return Curve(over, removal, removed, removed / max(items.count, 1), outputs)


def _item_scores(items: Items, explanation: Explanation) -> Array:
    """A node that the explanation does not list scores zero. Edges rank nodes, and nodes edges, if need be."""
    field = items.field
    if items.over == "features":
        if explanation.feature_scores is None:
            raise GlassgraphError(f'{explanation.method} scores no features. Use over="nodes" or "edges".')
        per_column: Array = to_array(explanation.feature_scores.to_dense().sum(0))[items.columns]
        return per_column
    first_node, first_edge = (starts[field.questions[0].place.member] for starts in field.graph.starts)

    def aligned(ids: Array, own_ids: Array, values: Array) -> Array:
        found = np.zeros(len(ids))
        _, here, there = np.intersect1d(ids, own_ids, assume_unique=True, return_indices=True)
        found[here] = values[there]
        return found

    nodes = edges = None
    if explanation.node_scores is not None:
        nodes = aligned(
            field.nodes - first_node, to_array(explanation.nodes), to_array(explanation.node_scores)
        )
    if explanation.edge_scores is not None:
        edges = aligned(
            field.edges - first_edge, to_array(explanation.edges), to_array(explanation.edge_scores)
        )
    if items.over == "nodes" and nodes is not None:
        return nodes
    if items.over == "nodes" and edges is not None:
        return np.bincount(field.edge_index[0], edges, items.count)
    if edges is None and nodes is not None:
        edges = nodes[field.edge_index[0]]
    if edges is None:
        raise GlassgraphError(f'{explanation.method} scores neither nodes nor edges. Use over="features".')
    totals = np.bincount(items.of_element, edges, items.count)
    # Both directions carry the pair's value where the method itself paired them.
    paired = explanation.settings.get("paired") and explanation.edge_scores is not None
    return totals / np.bincount(items.of_element, minlength=items.count) if paired else totals
