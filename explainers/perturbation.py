"""Methods that only watch the output as nodes, edges or features are taken away."""

from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field as setting

from ..engine.arrays import Array
from ..engine.field import Field
from ..engine.masking import Over
from ..engine.removal import Items, Removal
from ..engine.scores import Scores
from .method import MethodSettings, Paired, Seed, register

_agnostic = partial(register, agnostic=True)


class RemovalSettings(MethodSettings):
    over: Annotated[
        Over,
        setting(description="What is taken away. A feature goes from every node at once, or from the graph."),
    ] = "nodes"
    removal: Annotated[
        Removal,
        setting(description="Mask zeroes features or messages and keeps degrees; delete edits the graph."),
    ] = "mask"
    paired: Paired = True

    def items(self, field: Field) -> Items:
        return Items(field, self.over, self.removal, self.paired)


@_agnostic(
    "occlusion",
    title="Occlusion",
    paper="Zeiler & Fergus 2014",
    meaning="How far the output falls when this alone is removed.",
    settings=RemovalSettings,
)
def occlusion(field: Field, settings: RemovalSettings) -> Scores:
    items = settings.items(field)
    items.require_affordable(items.count, "Choose another `over`")
    # The last copy keeps everything.
    numbers = np.arange(items.count + 1)
    outputs = items.explained(len(numbers), lambda chunk: numbers[chunk, None] != numbers[:-1])
    field.check(outputs[-1:])
    return items.scores(outputs[-1] - outputs[:-1])


class ShapleySettings(RemovalSettings):
    samples: int = setting(
        25, ge=1, le=100_000, description="Random orders of removal; every second is a reversal."
    )
    seed: Seed = 0


@_agnostic(
    "shapley",
    title="Shapley values",
    paper="Castro et al. 2009; Štrumbelj & Kononenko 2010",
    meaning="What this adds to the output, averaged over the sets of others that are present.",
    settings=ShapleySettings,
    random=True,
)
def shapley(field: Field, settings: ShapleySettings) -> Scores:
    items = settings.items(field)
    count, samples = items.count, settings.samples
    items.require_affordable(samples * count, "Lower `samples`")
    drawn = np.random.default_rng(settings.seed).permuted(
        np.tile(np.arange(count), ((samples + 1) // 2, 1)), axis=1
    )
    ranks = np.concatenate([drawn, count - 1 - drawn])[:samples]
    # All orders share their two ends: nothing present, and everything.
    inner = max(count - 1, 0)
    orders = np.concatenate([[0, 0], np.arange(samples).repeat(inner)])
    present = np.concatenate([[0, count], np.tile(np.arange(1, count), samples)])
    outputs = items.explained(len(orders), lambda chunk: ranks[orders[chunk]] < present[chunk, None])
    field.check(outputs[1:2])
    gains = np.diff(outputs[2:].reshape(samples, inner), prepend=outputs[0], append=outputs[1])
    scores = items.scores(np.take_along_axis(gains, ranks, axis=1).mean(0))
    scores.details = [{"baseline_output": float(outputs[0])}]
    return scores


class LimeSettings(RemovalSettings):
    samples: int = setting(
        1000, ge=2, le=100_000, description="Random masks; use far more than there are items."
    )
    seed: Seed = 0
    width: float = setting(0.25, gt=0, description="Of the kernel that favours masks close to the input.")
    penalty: float = setting(1.0, ge=0, description="Of the ridge regression.")


@_agnostic(
    "lime",
    title="LIME",
    paper="Ribeiro et al. 2016",
    meaning="A linear model fitted to the output under random removals. Trust it only if R² is high.",
    settings=LimeSettings,
    random=True,
)
def lime(field: Field, settings: LimeSettings) -> Scores:
    items = settings.items(field)
    items.require_affordable(settings.samples, "Lower `samples`")
    masks = np.random.default_rng(settings.seed).integers(2, size=(settings.samples, items.count), dtype=bool)
    masks[0] = True
    outputs = items.explained(len(masks), lambda chunk: masks[chunk])
    field.check(outputs[:1])
    distances = 1 - np.sqrt(masks.sum(1) / max(items.count, 1))
    weights = np.exp(-(distances**2) / (2 * settings.width**2))
    coefficients, r2 = _ridge(masks, outputs, weights, settings.penalty)
    scores = items.scores(coefficients)
    scores.details = [{"r2": r2, "items": items.count}]
    return scores


def _ridge(masks: Array, outputs: Array, weights: Array, penalty: float) -> tuple[Array, float]:
    """Weighted, with a free intercept. Returns the coefficients and R²."""
    shares, roots = weights / weights.sum(), np.sqrt(weights)
    design = masks.astype(np.float64)
    design -= shares @ design
    design *= roots[:, None]
    centred = (outputs - shares @ outputs) * roots
    tall = len(design) >= design.shape[1]
    gram = design.T @ design if tall else design @ design.T
    gram[np.diag_indices_from(gram)] += max(penalty, 1e-9)
    coefficients = (
        np.linalg.solve(gram, design.T @ centred) if tall else design.T @ np.linalg.solve(gram, centred)
    )
    residuals, spread = centred - design @ coefficients, centred @ centred
    return coefficients, float(1 - residuals @ residuals / spread) if np.ptp(outputs) else 1.0
