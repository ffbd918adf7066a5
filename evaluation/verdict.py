"""Whether one explanation can be believed, in plain words and in numbers."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch

from ..engine.arrays import Array
from ..engine.field import Progress
from ..engine.masking import Over
from ..engine.removal import Removal
from ..errors import GlassgraphError
from ..explainers import METHODS
from ..explanation import Explanation, HeteroExplanation
from .curves import Sweeps, Trial, own_items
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
LEAST_FIT, MOST_INCOMPLETENESS, LEAST_SEED_AGREEMENT = 0.7, 0.05, 0.7
SEED_STEP = 1000
"""Between reruns. Some methods use several consecutive seeds in one run."""
_FEWEST_ITEMS = 4
_CURVES = {"deletion": [1.0, 0.0], "insertion": [0.0, 1.0], "both": [0.5, 0.5]}


@dataclass(frozen=True)
class Comparison:
    outcome: Outcome
    gain: float
    """The mean distance between the two curves, in the output's unit. Positive is better."""
    outdone_by: int | None = None
    """How many of the random orders do better."""


@dataclass(frozen=True)
class Check:
    """One of a method's own grounds for trust."""

    name: Literal["fit", "completeness", "seeds"]
    value: float
    passed: bool
    words: str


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
    """Whether deletion should raise the output: true of a regression that its items lower."""
    against: dict[str, dict[str, Comparison]]
    """By baseline, and then by "deletion", "insertion" or "both"."""
    undecided: str | None
    """Why no ranking could be told from another here, if none could."""
    checks: tuple[Check, ...] = ()
    agreement: dict[int, float] = field(default_factory=dict)
    """Spearman's ρ with each other explanation that was judged with it, by position."""

    @property
    def grade(self) -> Grade:
        outcomes = {baseline: by_curve["both"].outcome for baseline, by_curve in self.against.items()}
        if self.undecided:
            return "undecided"
        if outcomes["random"] != "beats":
            return "unfaithful"
        is_sound = set(outcomes.values()) == {"beats"} and all(check.passed for check in self.checks)
        return "faithful" if is_sound else "doubtful"

    @property
    def how(self) -> str:
        return (
            f"{self.over} {'deleted' if self.removal == 'delete' and self.over != 'features' else 'masked'}"
        )

    @property
    def headline(self) -> str:
        if self.undecided:
            return f"Cannot be judged: {self.undecided}."
        random, *rest = (by_curve["both"].outcome for by_curve in self.against.values())
        words = f"{random} random"
        if rest:
            joint = ", but" if (random == "beats") != (rest[0] == "beats") else " and"
            words += " and structure" if rest[0] == random else f"{joint} {rest[0]} structure"
        return f"{words.capitalize()} ({self.how})."

    def __str__(self) -> str:
        return " ".join([self.headline, *(check.words for check in self.checks)])

    def __repr__(self) -> str:
        return f"Verdict({self.method}: {self})"


def verdicts(
    case: "Case",
    explanations: Sequence[Explanation | HeteroExplanation],
    over: Over | None = None,
    removal: Removal = "mask",
    *,
    seeds: int = 3,
    progress: Progress | None = None,
) -> list[Verdict]:
    """A verdict for each. Explanations of one prediction share their baselines, and are compared.

    Each is judged on what it scores, unless `over` says otherwise. A random method is run on `seeds` seeds.
    """
    flats = [given.flat for given in explanations]
    courts: dict[tuple[Any, ...], _Court] = {}
    found: list[Verdict] = []
    with torch.inference_mode(False):
        for position, explanation in enumerate(flats):
            question = _question(explanation)
            view = case.field(*question, perturbed=True)
            if progress:
                view.progress = lambda _: progress(len(found) / len(flats))
            items = over or own_items(explanation, view)
            if (question, items) not in courts:
                courts[question, items] = _Court(Trial(view, items, removal, POINTS, 0), removal)
            court = courts[question, items]
            verdict = court.judge(explanation, _reruns(case, explanation, seeds, view.progress))
            others = {at: e for at, e in enumerate(flats) if at != position and _question(e) == question}
            found.append(replace(verdict, agreement=court.agreement(explanation, others)))
    return found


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

    def __init__(self, trial: Trial, removal: Removal) -> None:
        self.trial, self.removal = trial, removal
        self.baselines = {"random": trial.random_sweeps(RANDOM_ORDERS[removal])}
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
        elif not np.ptp(importance):
            undecided = f"it gives all {over} the same score"
        checks = _own_checks(explanation)
        if reruns:
            checks += _seed_check([importance, *map(trial.importance, reruns)])
        return Verdict(
            explanation.method,
            over,
            self.removal,
            trial.count,
            RANDOM_ORDERS[self.removal],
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
            tuple(checks),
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


def _own_checks(explanation: Explanation) -> list[Check]:
    details, checks = explanation.details, []
    if "r2" in details:
        fit = details["r2"]
        quality = "well" if fit >= LEAST_FIT else "poorly"
        checks.append(Check("fit", fit, fit >= LEAST_FIT, f"Its linear model fits {quality} (R² {fit:.2f})."))
    if "completeness_error" in details:
        change = abs(explanation.output - details["baseline_output"])
        miss = abs(details["completeness_error"]) / max(change, 1e-4 * abs(explanation.output), 1e-12)
        passed = miss <= MOST_INCOMPLETENESS
        words = (
            f"Its scores add up to the output's change, within {max(miss, 0.001):.1%}."
            if passed
            else f"Its scores miss the output's change by {miss:.0%}: raise `steps`."
        )
        checks.append(Check("completeness", miss, passed, words))
    return checks


def _seed_check(runs: list[Array]) -> list[Check]:
    correlations = [rank_correlation(*pair) for pair in combinations(runs, 2)]
    if np.isnan(correlations).all():
        return []
    mean = float(np.nanmean(correlations))
    passed = mean >= LEAST_SEED_AGREEMENT
    words = f"{len(runs)} seeds {'agree' if passed else 'disagree'} on the order (ρ {mean:.2f})."
    return [Check("seeds", mean, passed, words)]
