"""What an explanation must pass, beside beating the baselines. A check that cannot be computed fails."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from ..engine.arrays import Array
from ..engine.masking import Over
from ..explainers.integrated_gradients import MOST_INCOMPLETENESS, output_change
from ..explanation import Explanation
from .ranks import rank_correlation

LEAST_FIT, LEAST_SEED_AGREEMENT, LEAST_COVERAGE = 0.7, 0.7, 0.5


@dataclass(frozen=True)
class Check:
    name: Literal["fit", "completeness", "seeds", "coverage"]
    value: float
    passed: bool
    words: str


def fit(explanation: Explanation) -> list[Check]:
    if (r2 := explanation.details.get("r2")) is None:
        return []
    quality = f"fits {'well' if r2 >= LEAST_FIT else 'poorly'} (R² {r2:.2f})"
    words = f"Its linear model {'could not be fitted' if math.isnan(r2) else quality}."
    return [Check("fit", r2, r2 >= LEAST_FIT, words)]


def completeness(explanation: Explanation, over: Over) -> list[Check]:
    """Of the path that gave the judged scores."""
    details = explanation.details
    path = "edge_" if over == "edges" and "edge_completeness_error" in details else ""
    if (error := details.get(f"{path}completeness_error")) is None:
        return []
    miss = abs(error) / float(output_change(explanation.output, details[f"{path}baseline_output"]))
    missed = f"Its scores miss the output's change by {miss:.0%}"
    if miss <= MOST_INCOMPLETENESS:
        words = f"Its scores add up to the output's change, within {max(miss, 0.001):.1%}."
    elif math.isnan(miss):
        words = "Its scores cannot be checked, since the model gives NaN at the start of the path."
        words += "" if path else " Give another `baseline`."
    elif explanation.settings.get("steps") or f"{path}steps" not in details:
        words = f"{missed}: raise `steps`, or leave it out."
    else:
        words = (
            f"{missed}, even with {details[f'{path}steps']:,} steps: the output jumps on the way, or "
            "ends near where it began."
        )
    return [Check("completeness", miss, miss <= MOST_INCOMPLETENESS, words)]


def seeds(runs: list[Array]) -> list[Check]:
    if len(runs) < 2:
        return []
    ranks_nothing = any(not np.isfinite(run).all() or not np.ptp(run) for run in runs)
    if ranks_nothing:
        words = f"{len(runs)} seeds cannot be compared, since one of them gives no order."
        return [Check("seeds", math.nan, False, words)]
    mean = float(np.mean([rank_correlation(*pair) for pair in combinations(runs, 2)]))
    passed = mean >= LEAST_SEED_AGREEMENT
    words = f"{len(runs)} seeds {'agree' if passed else 'disagree'} on the order (ρ {mean:.2f})."
    return [Check("seeds", mean, passed, words)]


def coverage(over: Over, span: float, rest: dict[str, float]) -> list[Check]:
    """`span` is how far the judged items move the output, and `rest` what each other input then adds."""
    if not rest:
        return []
    outside = sum(map(abs, rest.values()))
    if not math.isfinite(outside):
        words = f"The model gives NaN without its {' and '.join(rest)}, so their part cannot be measured."
        return [Check("coverage", math.nan, False, words)]
    share = span / (span + outside) if outside else 1.0
    if share >= LEAST_COVERAGE:
        return [Check("coverage", share, True, f"The {over} carry {share:.0%} of the output's change.")]
    largest = max(rest, key=lambda name: abs(rest[name]))
    words = f"The ranked {over} carry only {share:.0%} of the output's change; more lies in the {largest}."
    return [Check("coverage", share, False, words)]
