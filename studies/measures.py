"""The scoreboard's measures of one method on one prediction. docs/studies.md defines each."""

import math
from dataclasses import dataclass, field
from itertools import product
from time import perf_counter
from typing import Any

import numpy as np
import torch

from ..case import Case
from ..engine.arrays import Array, to_array
from ..engine.field import Progress
from ..engine.masking import Over
from ..engine.removal import Removal
from ..errors import GlassgraphError
from ..evaluation.curves import Trial
from ..evaluation.ranks import midranks, rank_correlation
from ..evaluation.truth import true_items, truth_scores
from ..evaluation.verdict import is_seeded, reseeded
from ..explainers.objectives import output_variance
from ..explanation import Explanation

POINTS = 21
RANDOM_ORDERS = 10
SALIENT = 0.01
"""Pope et al.'s threshold, as a share of the highest score."""

Pair = tuple[str, str, float]


@dataclass(frozen=True)
class Entrant:
    """A method with its settings."""

    name: str
    method: str
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Rules:
    """What is the same for every entrant and every prediction."""

    over: Over
    removal: Removal
    keep: float
    seed: int
    takes_turns: bool
    """Whether the predictions are about different labels or values. Values then count in deviations."""


class Examination:
    """One prediction, with the baselines that every entrant is measured against."""

    def __init__(self, case: Case, index: Any, target: int | None, rules: Rules, pulse: Progress) -> None:
        self.case, self.index, self._pulse = case, index, pulse
        view = case.field(index, target, perturbed=True)
        view.progress = pulse
        self.trial = trial = Trial(view, rules.over, rules.removal, POINTS, rules.seed)
        self._question = view.questions[0]
        self._top = max(round(rules.keep * trial.count), 1)
        self._random = trial.random_sweeps(RANDOM_ORDERS).merits.mean(0)
        structure = trial.structure()
        self._structure = (
            math.nan if structure is None else trial.sweeps(trial.ranks(structure)[None]).merits[0, 0]
        )
        self._ranked: dict[str, Array] = {}
        self._unit = 1.0
        if rules.takes_turns and not case.task.has_probabilities:
            seen = torch.from_numpy(view.context.usual_outputs(view.trace.node_type))
            self._unit = float(output_variance(seen)[self._question.target].sqrt()) or 1.0
        truth = true_items(trial.items, case.graph(index), is_chosen=not rules.takes_turns)
        self._truth = None if truth is None else truth[:, trial.ranked]

    def explain(self, entrant: Entrant, case: Case | None = None, **changes: Any) -> Explanation:
        keywords = {"target": self._question.target} | entrant.settings | changes
        result: Explanation = (
            (case or self.case).explain(self.index, entrant.method, progress=self._pulse, **keywords).flat
        )
        return result

    def why_unrankable(self, entrant: Entrant) -> str | None:
        """Says so if the entrant scores none of the items that are ranked here."""
        explanation = self.explain(entrant)
        try:
            self.trial.importance(explanation)
        except GlassgraphError as error:
            return str(error)
        return None

    def measure(self, entrant: Entrant, variants: tuple[Case, Case] | None) -> dict[str, float]:
        start = perf_counter()
        explanation = self.explain(entrant)
        found = {"milliseconds": (perf_counter() - start) * 1000}
        importance = self.trial.importance(explanation)
        found |= self._faithfulness(self.trial.ranks(importance)) | self._against_truth(entrant, explanation)
        if variants:
            found |= self._focus(entrant, importance) | self._checks(entrant, explanation, *variants)
        self._ranked[entrant.name] = midranks(importance)
        return found

    def agreement(self) -> list[Pair]:
        """Spearman's ρ between each two of the entrants that were measured, and that rank anything."""
        ranked = {name: ranks for name, ranks in self._ranked.items() if np.ptp(ranks)}
        values = np.corrcoef(list(ranked.values())).ravel().tolist() if ranked else []
        return [(*pair, value) for pair, value in zip(product(ranked, ranked), values, strict=True)]

    def _faithfulness(self, ranks: Array) -> dict[str, float]:
        trial, question = self.trial, self._question
        [merits] = trial.sweeps(ranks[None]).merits
        deletion, insertion = merits - self._random
        kept = np.stack([ranks >= self._top, ranks < self._top])
        outputs = trial.outputs(2, lambda chunk: kept[chunk])
        task = self.case.task
        answers = task.answers(outputs, question.target)
        if task.has_probabilities:
            changes, scale = answers != task.answers(question.outputs, question.target), 1.0
        else:
            changes, scale = abs(answers - trial.ends[0]), np.ptp(trial.ends)
        measures = {
            "deletion_gain": deletion,
            "insertion_gain": insertion,
            "over_structure": merits[0] - self._structure,
            "fidelity_plus": float(changes[0]),
            "fidelity_minus": float(changes[1]),
            "scale": scale,
        }
        return {name: value / self._unit for name, value in measures.items()}

    def _against_truth(self, entrant: Entrant, explanation: Explanation) -> dict[str, float]:
        if self._truth is None or not self._truth.any():
            return {}
        label = self.case.label(self.index) if self.case.task.picks_class else None
        # The marks are the causes of the true class, whichever class the model chose.
        if label not in (None, explanation.target):
            explanation = self.explain(entrant, target=label)
        return truth_scores(self.trial.scores(explanation), self._truth)

    def _focus(self, entrant: Entrant, importance: Array) -> dict[str, float]:
        if not self.case.task.picks_class:
            return {"sparsity": 1 - _salient(abs(importance)).mean()}
        outputs = self._question.outputs
        rival = 1 - self._question.target if len(outputs) == 1 else int(np.argsort(-outputs, stable=True)[1])
        own, other = (
            _salient(importance),
            _salient(self.trial.importance(self.explain(entrant, target=rival))),
        )
        either = (own | other).sum()
        return {
            "sparsity": 1 - either / len(own),
            "contrastivity": (own ^ other).sum() / either if either else math.nan,
        }

    def _checks(
        self, entrant: Entrant, explanation: Explanation, noisy: Case, blank: Case
    ) -> dict[str, float]:
        scores = self.trial.scores
        own = scores(explanation)
        seed = {"seed": reseeded(explanation.settings, 1)["seed"]} if is_seeded(entrant.method) else {}
        found = {"stability": rank_correlation(own, scores(self.explain(entrant, noisy, **seed)))}
        if entrant.method == "graphmask":
            # Its gates would have to be fitted to the untrained model first.
            return found
        unlearned = self.explain(entrant, blank)
        found["randomised"] = _likeness(own, scores(unlearned))
        matrices = [e.feature_scores for e in (explanation, unlearned) if e.feature_scores is not None]
        if len(matrices) == 2:
            before, after = (to_array(matrix.to_dense().sum(0)) for matrix in matrices)
            used = (before != 0) | (after != 0)
            found["randomised_features"] = _likeness(before[used], after[used])
        return found


def _salient(importance: Array) -> Array:
    salient: Array = importance > SALIENT * importance.max(initial=0)
    return salient


def _likeness(trained: Array, untrained: Array) -> float:
    """A ranking that dissolves into ties with the weights did depend on them."""
    if len(trained) > 1 and np.ptp(trained) and not np.ptp(untrained):
        return 0.0
    return abs(rank_correlation(trained, untrained))
