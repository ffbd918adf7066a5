"""Proposed edits: take away what a method ranks highest, or the fewest edges that flip a class or a label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import comb

import numpy as np
import torch

from ..case import Case
from ..engine.arrays import Array
from ..engine.copies import chunks, halving
from ..engine.deletion import Deleter, require_deletion, why_no_deletion
from ..errors import GlassgraphError
from ..explanation import Explanation
from ..task import Task
from .directory import Directory
from .indices import Index
from .jobs import Report
from .predictions import predict

RANDOM_SETS = 20
EXHAUSTIVE_RUNS = 4000
"""Every set of edges of one size is tried while there are no more of them than this."""
MOST_EDGES = 1500
MOST_CUTS = 25
SHORTLIST = 60

_TIE = 1e-6

Pair = tuple[int, int]


@dataclass(frozen=True)
class Trial:
    """Outputs are the explained scalar: a logit or a regression value, less that of `versus`."""

    nodes: list[int]
    pairs: list[Pair]
    before: float
    after: float
    random: float
    """The mean over random choices of as many items."""


@dataclass(frozen=True)
class Flip:
    pairs: list[Pair]
    """Empty if the search found no set that changes the class."""
    becomes: int | None
    """The new class, or 1 or 0 for a label."""
    proven: bool
    """Whether every smaller set was tried or, with no pairs, every set."""
    has_parallel_edges: bool = False
    """Whether several edges join one of the pairs in the same direction. They go together."""


def possible_deletions(directory: Directory) -> list[str]:
    """Which of "nodes" and "edges" an edit of the data takes away from the model."""
    graph = directory.structure
    return [over for over in ("nodes", "edges") if not why_no_deletion(graph, over, graph.num_edges > 0)]


class _Deleter:
    """Runs the model without some of the nodes, or of the edges, that can affect one prediction."""

    def __init__(
        self, case: Case, index: Index, over: str, target: int | None = None, versus: int | None = None
    ) -> None:
        directory = Directory(case, index)
        require_deletion(
            directory.structure, over, directory.structure.num_edges > 0, "Change a feature instead"
        )
        self._editor = Deleter(case.field(index, target, versus, perturbed=True))
        self.field = field = self._editor.widened(over)
        self.first = int(field.graph.starts[0][field.questions[0].place.member])
        # An edit names an edge by its ends, so parallel edges and an edge's two directions go as one.
        ends, width = field.graph.edge_index[:, self._editor.edges] - self.first, field.graph.num_nodes
        keys = [width, 1] @ (ends if directory.directed else np.sort(ends, axis=0))
        items = np.unique(keys[np.isin(self._editor.edges, field.edges)])
        if directory.explained_edge is not None:
            # Without the explained edge there would be no prediction to compare.
            own = directory.focus if directory.directed else sorted(directory.focus)
            items = items[items != own[0] * width + own[1]]
        self._item_of = np.where(np.isin(keys, items), items.searchsorted(keys), -1)
        self.pairs: list[Pair] = [divmod(key, width) for key in items.tolist()]

    @halving
    def without(self, sets: Sequence[Sequence[int]], by_node: bool, report: Report) -> Array:
        """The outputs without each set of nodes, or of positions in `pairs`."""
        editor, outputs = self._editor, []
        ids, items = (editor.nodes, editor.nodes - self.first) if by_node else (editor.edges, self._item_of)
        delete = editor.without_nodes if by_node else editor.without_edges
        for chunk in chunks(self.field, self.field.program(), len(sets), extra=editor.input_size):
            report(chunk.start / len(sets))
            kept = np.array([~np.isin(items, gone) for gone in sets[chunk]])
            outputs.append(editor.outputs(delete(ids, kept)))
        return torch.cat(outputs).numpy()


def remove_top(case: Case, index: Index, explanation: Explanation, count: int, report: Report) -> Trial:
    """Deletes the `count` highest-ranked nodes, or edges for a method that scores only those."""
    try:
        return _remove_top(case, index, explanation, count, report)
    except GlassgraphError:
        # A model may not run without a certain node, such as a sentence's predicate.
        if explanation.node_scores is None or explanation.edge_scores is None:
            raise
        return _remove_top(case, index, replace(explanation, node_scores=None), count, report)


def _remove_top(case: Case, index: Index, explanation: Explanation, count: int, report: Report) -> Trial:
    by_node, chance = explanation.node_scores is not None, np.random.default_rng(0)
    deleter = _Deleter(case, index, "nodes" if by_node else "edges", explanation.target, explanation.versus)
    if explanation.node_scores is not None:
        scores = dict(zip(explanation.nodes.tolist(), explanation.node_scores.tolist(), strict=True))
        scores = {node: score for node, score in scores.items() if node not in explanation.focus}
        # A whole graph has to keep one node.
        count = min(count, len(scores) - (not explanation.focus))
    elif explanation.edge_scores is not None:
        place = {pair: at for at, pair in enumerate(deleter.pairs)}
        scores = {}
        for (a, b), score in zip(
            explanation.edge_index.T.tolist(), explanation.edge_scores.tolist(), strict=True
        ):
            if (at := place.get((a, b), place.get((b, a)))) is not None:
                scores[at] = scores.get(at, 0.0) + score
    else:
        raise GlassgraphError("This method scores only features. Change one of those under What if.")
    sign = -1 if _is_held_down(case.task, explanation.output, list(scores.values())) else 1
    top = [
        item
        for item in sorted(scores, key=lambda item: -sign * scores[item])[:count]
        if sign * scores[item] > 0
    ]
    if not top:
        raise GlassgraphError("By this method, nothing that could be removed speaks for the prediction.")
    sets = [top, *(chance.choice(list(scores), len(top), replace=False).tolist() for _ in range(RANDOM_SETS))]
    outputs = deleter.without(sets, by_node, report)
    explained = outputs @ deleter.field.questions[0].direction
    nodes, pairs = (top, []) if by_node else ([], [deleter.pairs[at] for at in top])
    return Trial(nodes, pairs, explanation.output, float(explained[0]), float(explained[1:].mean()))


def _is_held_down(task: Task, output: float, scores: list[float]) -> bool:
    """What holds a value or an absent label down is as much its explanation as what lifts a class."""
    if task.picks_class:
        return False
    return output < 0 and min(scores, default=0) < 0 if task.has_probabilities else sum(scores) < 0


def smallest_flip(index: Index, case: Case, report: Report, target: int | None = None) -> Flip:
    """Tries all sets of one edge, of two, and so on while they are few, then grows the best greedily.

    `target` is the label to flip, in a multi-label task.
    """
    task, before = case.task, predict(case, index, target)
    if (predicted := before.predicted) is None:
        raise GlassgraphError("A regression has no class to flip. Use Test this explanation instead.")
    deleter = _Deleter(case, index, "edges")
    count = len(deleter.pairs)
    if count > MOST_EDGES:
        raise GlassgraphError(
            f"{count:,} edges can affect this prediction, and the search takes up to {MOST_EDGES:,}. "
            "Use Test this explanation instead."
        )

    def leads_of(sets: Sequence[tuple[int, ...]]) -> tuple[Array, Array]:
        """The predicted class's lead after each deletion, and the class that then wins."""
        size = len(sets[0])
        outputs = deleter.without(sets, False, lambda done: report(1 - 0.7 ** (size - 1 + done)))
        logits = task.by_target(torch.from_numpy(outputs)).numpy()
        if not task.picks_class:
            # A label's logit is that of its presence, against 0 for its absence.
            logits = np.pad(logits[:, [before.target]], ((0, 0), (1, 0)))
        leads = logits[:, predicted] - np.delete(logits, predicted, axis=1).max(1)
        # A tie is no change of class.
        return leads, np.where(leads < -_TIE, logits.argmax(1), predicted)

    chosen: tuple[int, ...] = ()
    tried, shortlist = 0, list(range(count))
    for size in range(1, min(count, MOST_CUTS) + 1):
        if tried == size - 1 and comb(count, size) <= EXHAUSTIVE_RUNS:
            sets, tried = list(combinations(range(count), size)), size
        else:
            sets = [(*chosen, item) for item in shortlist if item not in chosen]
        leads, winners = leads_of(sets)
        if size == 1:
            shortlist = np.argsort(leads, kind="stable")[:SHORTLIST].tolist()
        chosen, winner = sets[int(leads.argmin())], int(winners[leads.argmin()])
        if winner == predicted:
            continue
        # Greed may have taken an edge that later ones made needless.
        while len(chosen) > tried + 1:
            sets = list(combinations(chosen, len(chosen) - 1))
            leads, winners = leads_of(sets)
            if winners[leads.argmin()] == predicted:
                break
            chosen, winner = sets[int(leads.argmin())], int(winners[leads.argmin()])
        pairs, ends = [deleter.pairs[item] for item in chosen], case.structure(index).edge_index.T
        is_repeated = any((ends == pair).all(1).sum() > 1 for pair in pairs)
        return Flip(pairs, winner, len(chosen) <= tried + 1, is_repeated)
    return Flip([], None, tried == count)
