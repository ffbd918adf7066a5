"""Whether one explanation can be believed, in plain words and in numbers."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch

from ..engine.arrays import Array
from ..engine.deletion import Deleter
from ..engine.field import Field, Progress
from ..engine.masking import Over
from ..engine.removal import Removal
from ..errors import GlassgraphError
from ..explainers import METHODS
from ..explanation import Explanation, HeteroExplanation
from . import checks
from .checks import Check
from .curves import Sweeps, Trial, own_removal, trial_key
from .ranks import rank_correlation

if TYPE_CHECKING:
    from ..case import Case

Outcome = Literal["beats", "ties with", "loses to"]
Grade = Literal["faithful", "doubtful", "unfaithful", "undecided"]

POINTS = 21
# Deleting runs the model itself, which costs far more than masking.
RANDOM_ORDERS = {"mask": 40, "delete": 20}
LUCK = 0.05
"""A ranking beats random if at most this share of random orders do better."""
TIE = 0.01
"""Two areas tie when they differ by less than this share of the range that the curves span."""
SEED_STEP = 1000
"""Between reruns. Some methods use several consecutive seeds in one run."""
_FEWEST_ITEMS = 4
_MOST_UNASKED_WORK = 300_000_000
"""Deleting only for comparison may compute this many numbers, which takes a second or so."""
_CURVES = {"deletion": [1.0, 0.0], "insertion": [0.0, 1.0], "both": [0.5, 0.5]}


@dataclass(frozen=True)
class Comparison:
    outcome: Outcome
    gain: float
    """The mean distance between the two curves, in the output's unit. Positive is better."""
    outdone_by: int | None = None
    """How many of the random orders do better."""


@dataclass(frozen=True, repr=False)
class Verdict:
    method: str
    over: Over
    removal: Removal
    items: int
    orders: int
    deleted: Array
    """The share of items that is gone at each point of a deletion curve."""
    inserted: Array
    """The share that is present at each point of an insertion curve."""
    deletion: dict[str, Array]
    """The explained output for "method", "random" (the mean of the orders) and "structure"."""
    insertion: dict[str, Array]
    rises: bool
    """Whether deletion should raise the output: true of a value or an absent label that its items lower."""
    against: dict[str, dict[str, Comparison]]
    """By baseline, and then by "deletion", "insertion" or "both"."""
    undecided: str | None
    """Why no ranking could be told from another here, if none could."""
    checks: tuple[Check, ...] = ()
    agreement: dict[int, float] = field(default_factory=dict)
    """Spearman's ρ with each other explanation that was judged with it, by position."""
    other: "Verdict | None" = None
    """The same items under the other removal, where that was tried."""

    @property
    def outcomes(self) -> dict[str, Outcome]:
        return {baseline: by_curve["both"].outcome for baseline, by_curve in self.against.items()}

    @property
    def grade(self) -> Grade:
        if self.undecided:
            return "undecided"
        if self.outcomes["random"] != "beats":
            return "unfaithful"
        is_sound = set(self.outcomes.values()) == {"beats"} and all(check.passed for check in self.checks)
        return "faithful" if is_sound else "doubtful"

    @property
    def how(self) -> str:
        return (
            f"{self.over} {'deleted' if self.removal == 'delete' and self.over != 'features' else 'masked'}"
        )

    @property
    def result(self) -> str:
        """Such as "beats random, but loses to structure"."""
        random, *rest = self.outcomes.values()
        words = f"{random} random"
        if rest:
            joint = ", but" if (random == "beats") != (rest[0] == "beats") else " and"
            words += " and structure" if rest[0] == random else f"{joint} {rest[0]} structure"
        return words

    @property
    def headline(self) -> str:
        if self.undecided:
            return f"Cannot be judged: {self.undecided}."
        return f"{self.result.capitalize()} ({self.how})."

    @property
    def disagreement(self) -> str | None:
        """A sentence, if the other removal changes which baselines are beaten."""
        other = self.other
        if other is None or other.undecided:
            return None
        pairs = zip(self.outcomes.values(), other.outcomes.values(), strict=True)
        if all((own == "beats") == (theirs == "beats") for own, theirs in pairs):
            return None
        return f"The two removals disagree: with {other.how}, it {other.result}."

    def __str__(self) -> str:
        words = [self.headline, self.disagreement, *(check.words for check in self.checks)]
        return " ".join(filter(None, words))

    def __repr__(self) -> str:
        return f"Verdict({self.method}: {self})"


def verdicts(
    case: "Case",
    explanations: Sequence[Explanation | HeteroExplanation],
    over: Over | None = None,
    removal: Removal | None = None,
    *,
    seeds: int = 3,
    both_removals: bool | None = None,
    progress: Progress | None = None,
) -> list[Verdict]:
    """A verdict for each. Explanations of one prediction share their baselines, and are compared.

    Each is judged on what it scores and by its own removal, unless `over` or `removal` says otherwise. A
    random method is run on `seeds` seeds. The other removal is tried too if `both_removals`: by default for
    the methods that have a removal, since deleting takes many times as long as the others do.
    """
    flats = [given.flat for given in explanations]
    courts: dict[tuple[Any, ...], _Court] = {}
    found: list[Verdict] = []

    def court_for(
        view: Field, explanation: Explanation, over: Over | None, removal: Removal | None
    ) -> _Court:
        items, removal, graph_features = trial_key(view, explanation, over, removal)
        if (key := (_question(explanation), items, removal, graph_features)) not in courts:
            try:
                courts[key] = _Court(Trial(view, items, removal, POINTS, 0, graph_features))
            except GlassgraphError:
                if over or items != "nodes" or explanation.edge_scores is None:
                    raise
                # A model that divides by its features' norm cannot do without them, but can without edges.
                return court_for(view, explanation, "edges", removal)
        return courts[key]

    with torch.inference_mode(False):
        for position, explanation in enumerate(flats):
            question = _question(explanation)
            view = case.field(*question, perturbed=True)
            if progress:
                view.progress = lambda _: progress(len(found) / len(flats))
            court = court_for(view, explanation, over, removal)
            verdict = court.judge(explanation, _reruns(case, explanation, seeds, view.progress))
            wants_both = own_removal(explanation) is not None if both_removals is None else both_removals
            if wants_both and (opposite := _other_removal(view, verdict)):
                # The model may allow only one of the two.
                with suppress(GlassgraphError):
                    other = court_for(view, explanation, verdict.over, opposite).judge(explanation, [])
                    verdict = replace(verdict, other=other)
            others = {at: e for at, e in enumerate(flats) if at != position and _question(e) == question}
            found.append(replace(verdict, agreement=court.agreement(explanation, others)))
    return found


def _other_removal(view: Field, verdict: Verdict) -> Removal | None:
    """None where there is nothing to compare, or deleting would keep the user waiting."""
    if verdict.undecided or verdict.over == "features":
        return None
    if verdict.removal == "delete":
        return "mask"
    each_run = view.program().size + len(view.nodes) * view.trace.columns[1]["node"]
    if not (deleter := Deleter(view)).is_local:
        each_run *= len(deleter.nodes) // len(view.nodes)
    return "delete" if RANDOM_ORDERS["delete"] * POINTS * each_run <= _MOST_UNASKED_WORK else None


def reseeded(settings: dict[str, Any], run: int) -> dict[str, Any]:
    return settings | {"seed": (settings.get("seed", 0) + run * SEED_STEP) % 2**32}


def is_seeded(method: str) -> bool:
    return METHODS[method].random and "seed" in METHODS[method].settings.model_fields


def _question(explanation: Explanation) -> tuple[Any, int, int | None]:
    return explanation.index, explanation.target, explanation.versus


def _reruns(case: "Case", explanation: Explanation, seeds: int, progress: Progress) -> list[Explanation]:
    index, target, versus = _question(explanation)
    runs = [
        case.explain(
            index,
            explanation.method,
            target=target,
            versus=versus,
            progress=progress,
            **reseeded(explanation.settings, run),
        )
        for run in range(1, seeds if is_seeded(explanation.method) else 1)
    ]
    return [run.flat for run in runs]


class _Court:
    """A trial with its two baselines."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.baselines = {"random": trial.random_sweeps(RANDOM_ORDERS[trial.removal])}
        if (structure := trial.structure()) is not None:
            self.baselines["structure"] = trial.sweeps(trial.ranks(structure)[None])

    def judge(self, explanation: Explanation, reruns: list[Explanation]) -> Verdict:
        trial, over = self.trial, self.trial.items.over
        importance = trial.importance(explanation)
        own = trial.sweeps(trial.ranks(importance)[None])
        everything = {"method": own, **self.baselines}
        span = float(np.ptp(np.concatenate([[s.deletion, s.insertion] for s in everything.values()], axis=1)))
        undecided = None
        if trial.count < _FEWEST_ITEMS:
            count = f"{trial.count} {over[:-1] if trial.count == 1 else over}"
            undecided = f"with {count} to rank, no order can be told from luck"
        elif span <= 1e-5 * np.abs(trial.ends).max():
            undecided = f"the output does not move when {over} are removed"
        elif not np.isfinite(importance).all():
            undecided = "some of its scores are NaN or infinite"
        elif not np.ptp(importance):
            undecided = f"it gives all {over} the same score"
        found = checks.fit(explanation) + checks.completeness(explanation, over)
        if not undecided:
            found += checks.seeds([importance, *map(trial.importance, reruns)])
        found += checks.coverage(over, span, trial.rest)
        return Verdict(
            explanation.method,
            over,
            trial.removal,
            trial.count,
            RANDOM_ORDERS[trial.removal],
            trial.fractions,
            1 - trial.fractions[::-1],
            {name: sweeps.deletion.mean(0) for name, sweeps in everything.items()},
            {name: sweeps.insertion.mean(0) for name, sweeps in everything.items()},
            trial.sense < 0,
            {
                name: _compare(own, baseline, math.inf if undecided else TIE * span)
                for name, baseline in self.baselines.items()
            },
            undecided,
            tuple(found),
        )

    def agreement(self, explanation: Explanation, others: dict[int, Explanation]) -> dict[int, float]:
        own, found = self.trial.importance(explanation), {}
        for position, other in others.items():
            # The other may not score these items at all.
            with suppress(GlassgraphError):
                found[position] = rank_correlation(own, self.trial.importance(other))
        return {position: value for position, value in found.items() if not math.isnan(value)}


def _compare(own: Sweeps, baseline: Sweeps, margin: float) -> dict[str, Comparison]:
    comparisons = {}
    for curve, weights in _CURVES.items():
        gains = (own.merits - baseline.merits) @ weights
        gain, allowed = float(gains.mean()), LUCK * len(gains)
        # Where one item decides, many orders are as good as the best, and differ only by crumbs.
        crumb = gains.std() / 10
        better, worse = int((gains < -crumb).sum()), int((gains > crumb).sum())
        outcome: Outcome = "ties with"
        if gain > margin and better <= allowed:
            outcome = "beats"
        elif gain < -margin and worse <= allowed:
            outcome = "loses to"
        comparisons[curve] = Comparison(outcome, gain, better if len(gains) > 1 else None)
    return comparisons
