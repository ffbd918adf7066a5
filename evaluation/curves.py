"""The output as an explanation's top-ranked items are removed, or put back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np
import torch

from ..engine.arrays import Array, to_array
from ..engine.copies import chunks
from ..engine.field import Field
from ..engine.graph import Level
from ..engine.masking import Masker, Over
from ..engine.removal import Items, Removal
from ..errors import GlassgraphError, unknown
from ..explainers import METHODS
from ..explanation import Explanation


@dataclass(frozen=True)
class Curve:
    over: Over
    removal: Removal
    removed: Array
    """How many items are gone at each point, from none to all."""
    fractions: Array
    outputs: Array


@dataclass(frozen=True)
class Sweeps:
    """Rankings × points. Deletion takes the best items away first, and insertion puts them back first."""

    fractions: Array
    """The share that is deleted. The share that is inserted is one less this, in reverse."""
    deletion: Array
    insertion: Array
    sense: float

    @property
    def merits(self) -> Array:
        """Rankings × (deletion, insertion): the area under each curve, signed so that more is better."""
        deleted = np.trapezoid(self.deletion, self.fractions)
        inserted = np.trapezoid(self.insertion[:, ::-1], self.fractions)
        merits: Array = self.sense * np.stack([-deleted, inserted], axis=1)
        return merits


class Trial:
    """The items of one prediction, on which any number of rankings are tried in the same way."""

    def __init__(
        self, field: Field, over: Over, removal: Removal, points: int, seed: int, graph_features: bool = True
    ) -> None:
        """Without `graph_features`, the features of the whole graph stay in place and are not ranked."""
        for what, given, kind in (("over", over, Over), ("removal", removal, Removal)):
            if given not in get_args(kind):
                raise unknown(f"`{what}`", given, get_args(kind))
        self.items = items = Items(field, over, removal)
        # Deleting brings in the field's rim, through its degrees. Few methods score the rim, so ranking it
        # would let each of them beat a random order merely by knowing where the field ends.
        self.ranked = np.arange(items.count if over != "features" or graph_features else len(items.columns))
        if items.field is not field:
            self.ranked = np.unique(
                items.of_element[np.isin(getattr(items.field, over), getattr(field, over))]
            )
        self.field, self.count = items.field, len(self.ranked)
        steps = np.linspace(0, self.count, min(points, self.count + 1))
        self.removed = np.unique(steps.round().astype(np.int64))
        self.fractions = self.removed / max(self.count, 1)
        self.removal, self._seed, self._ranks_graph_features = removal, seed, graph_features
        self._ties = np.random.default_rng(seed).random(self.count)

    def outputs(self, copies: int, kept: Callable[[slice], Array]) -> Array:
        """Copies × outputs. `kept` gives copies × ranked items, true for those that stay."""

        def with_rim(chunk: slice) -> Array:
            masks = np.ones((chunk.stop - chunk.start, self.items.count), dtype=bool)
            masks[:, self.ranked] = kept(chunk)
            return masks

        return self.items.outputs(copies, kept if self.count == self.items.count else with_rim)

    def explained(self, copies: int, kept: Callable[[slice], Array]) -> Array:
        explained: Array = self.outputs(copies, kept) @ self.field.questions[0].direction
        return explained

    def scores(self, explanation: Explanation) -> Array:
        scores: Array = _item_scores(self.items, explanation)[self.ranked]
        return scores

    @cached_property
    def ends(self) -> Array:
        """The explained output with every item, and with none."""
        kept = np.array([True, False])[:, None].repeat(self.count, axis=1)
        ends = self.explained(2, lambda chunk: kept[chunk])
        self.field.check(ends[:1])
        return ends

    @cached_property
    def sense(self) -> float:
        """−1 where the items lower a value or an absent label: what lowers it most then matters most."""
        task = self.field.task
        may_fall = not task.picks_class and (not task.has_probabilities or self.ends[0] < 0)
        return -1.0 if may_fall and self.ends[0] < self.ends[1] else 1.0

    @cached_property
    def rest(self) -> dict[str, float]:
        """What each kind of input that the items do not cover adds to the output, once they are gone."""
        field, over, deletes = self.field, self.items.over, self.removal == "delete"
        loses_edges = over == "edges" or (over == "nodes" and deletes)
        covered: dict[Level, bool] = {
            "graph": over == "features" and self._ranks_graph_features,
            # An explained edge or link cannot be deleted, so its features stay.
            "edge": loses_edges and deletes and field.task.level in ("node", "graph"),
            # Where no message can be masked, the nodes' own part cannot be told from their neighbours'.
            "node": over != "edges" or not field.trace.taps,
        }
        others = [level for level in covered if not covered[level] and field.trace.columns[1][level]]
        if not others:
            return {}
        masker, gone = Masker(field), [level for level in covered if covered[level]]
        edges = field.direction.new_zeros(len(field.edges)) if loses_edges else None
        with torch.inference_mode():
            outputs = [
                float(field.explained(masker.run(edges=edges, zeroed=gone + others[:count])))
                for count in range(len(others) + 1)
            ]
        rest = {f"{level} features": outputs[at] - outputs[at + 1] for at, level in enumerate(others)}
        if "graph" in others:
            rest["graph features"] = max(
                rest["graph features"], self._pull_of_graph_features(masker), key=abs
            )
        return rest

    @torch.inference_mode()
    def _pull_of_graph_features(self, masker: Masker) -> float:
        """Descriptors can cancel each other, so this is what those that pull one way add together."""
        field, width = self.field, self.field.trace.columns[1]["graph"]
        masks = 1 - torch.eye(width, dtype=field.dtype, device=field.device)
        runs = [masker.outputs(graph_features=masks[chunk]) for chunk in chunks(field, masker.program, width)]
        falls = float(field.output[0]) - field.explained(torch.cat(runs))
        return float(max(falls.relu().sum(), (-falls).relu().sum()))

    def importance(self, explanation: Explanation) -> Array:
        """A number for each item: the higher, the more it speaks for the prediction."""
        scores = self.scores(explanation)
        # Scores that are never negative, such as masks and norms, are sizes and have no direction.
        return scores * self.sense if (scores < 0).any() else scores

    def structure(self) -> Array | None:
        """The importance that the graph alone suggests. It says nothing of features."""
        if self.items.over == "features":
            return None
        method = METHODS["structure"]
        scores = method.run(self.field, method.settings())
        values = scores.node_scores if self.items.over == "nodes" else scores.edge_scores
        # Rounded as an explanation's scores are, so that the same items tie.
        totals: Array = np.bincount(self.items.of_element, values.astype(self.field.output.dtype))[
            self.ranked
        ]
        return totals

    def ranks(self, importance: Array) -> Array:
        """0 for the highest. Ties are broken at random, so that no method gains from the numbering."""
        return np.lexsort((self._ties, -importance)).argsort()

    def deletions(self, ranks: Array) -> Array:
        """Rankings × points, in one batch."""
        inner = self.removed[1:-1]
        rankings, counts = np.arange(len(ranks)).repeat(len(inner)), np.tile(inner, len(ranks))
        self.items.require_affordable(len(counts), "Choose a prediction with a smaller field")
        outputs = np.empty((len(ranks), len(self.removed)))
        outputs[:, 0], outputs[:, -1] = self.ends
        outputs[:, 1:-1] = self.explained(
            len(counts), lambda chunk: ranks[rankings[chunk]] >= counts[chunk, None]
        ).reshape(len(ranks), len(inner))
        return outputs

    def sweeps(self, ranks: Array) -> Sweeps:
        # Putting the best back first is taking the worst away first, read backwards.
        best_first, worst_first = np.split(self.deletions(np.concatenate([ranks, self.count - 1 - ranks])), 2)
        return Sweeps(self.fractions, best_first, worst_first[:, ::-1], self.sense)

    def random_sweeps(self, orders: int) -> Sweeps:
        """Half of the orders are the other half reversed, which halves the runs and steadies the mean."""
        unshuffled = np.tile(np.arange(self.count), (orders // 2, 1))
        half = self.sweeps(np.random.default_rng([self._seed, 1]).permuted(unshuffled, axis=1))
        return Sweeps(
            self.fractions,
            np.concatenate([half.deletion, half.insertion[:, ::-1]]),
            np.concatenate([half.insertion, half.deletion[:, ::-1]]),
            self.sense,
        )


def trial_key(
    field: Field, explanation: Explanation, over: Over | None, removal: Removal | None
) -> tuple[Over, Removal, bool]:
    """The items, their removal, and whether graph features are ranked: by default the explanation's own."""
    over = over or _own_items(explanation, field)
    trace = field.trace
    can_mask = {"nodes": trace.columns[1]["node"], "edges": trace.taps}.get(over, True)
    removal = removal or own_removal(explanation) or ("mask" if can_mask else "delete")
    return over, removal, over == "features" and explanation.graph_feature_scores is not None


def own_removal(explanation: Explanation) -> Removal | None:
    """How the method took items away, if it did."""
    removal: Removal | None = explanation.settings.get("removal")
    return removal if removal in get_args(Removal) else None


def _own_items(explanation: Explanation, field: Field) -> Over:
    """What it scores, and what the model lets one mask."""
    if explanation.node_scores is not None:
        can_remove = field.trace.columns[1]["node"] or own_removal(explanation) == "delete"
        return "nodes" if can_remove or not field.trace.taps else "edges"
    return "edges" if explanation.edge_scores is not None else "features"


def deletion_curve(
    field: Field, explanation: Explanation, over: Over, removal: Removal | None, points: int, seed: int
) -> Curve:
    over, removal, graph_features = trial_key(field, explanation, over, removal)
    trial = Trial(field, over, removal, points, seed, graph_features)
    [outputs] = trial.deletions(trial.ranks(trial.importance(explanation))[None])
    return Curve(over, removal, trial.removed, trial.fractions, outputs)


def local_ids(field: Field) -> tuple[Array, Array]:
    """The field's nodes and edges, as their own graph numbers them."""
    first_node, first_edge = (starts[field.questions[0].place.member] for starts in field.graph.starts)
    return field.nodes - first_node, field.edges - first_edge


def _item_scores(items: Items, explanation: Explanation) -> Array:
    """A node that is not listed scores zero. Edges rank nodes, and nodes edges, if need be."""
    field = items.field
    if items.over == "features":
        of_nodes, of_graph = explanation.feature_scores, explanation.graph_feature_scores
        if of_nodes is None and of_graph is None:
            raise GlassgraphError(f'{explanation.method} scores no features. Use over="nodes" or "edges".')
        per_column, first = np.zeros(items.count), len(items.columns)
        if of_nodes is not None:
            per_column[:first] = to_array(of_nodes.to_dense().sum(0))[items.columns]
        if of_graph is not None:
            per_column[first:] = to_array(of_graph)[items.graph_columns]
        return per_column
    node_ids, edge_ids = local_ids(field)

    def aligned(ids: Array, own_ids: Array, values: Array) -> Array:
        found = np.zeros(len(ids))
        _, here, there = np.intersect1d(ids, own_ids, assume_unique=True, return_indices=True)
        found[here] = values[there]
        return found

    nodes = edges = None
    if explanation.node_scores is not None:
        nodes = aligned(node_ids, to_array(explanation.nodes), to_array(explanation.node_scores))
        if items.over == "nodes":
            return nodes
    if explanation.edge_scores is not None:
        edges = aligned(edge_ids, to_array(explanation.edges), to_array(explanation.edge_scores))
    if items.over == "nodes" and edges is not None:
        return np.bincount(field.edge_index[0], edges, items.count)
    if edges is None and nodes is not None:
        edges = nodes[field.edge_index[0]]
    if edges is None:
        raise GlassgraphError(f'{explanation.method} scores neither nodes nor edges. Use over="features".')
    totals = np.bincount(items.of_element, edges, items.count)
    # Both directions carry the pair's value where the method itself paired them.
    if explanation.settings.get("paired") and explanation.edge_scores is not None:
        listed = np.isin(edge_ids, to_array(explanation.edges))
        return totals / np.maximum(np.bincount(items.of_element, listed, items.count), 1)
    return totals
