"""Searches, for one example, for few messages that keep its answer when all others are zeroed.

Both know the answer, so they keep what preserves it and not what the model used: hindsight bias.
"""

from itertools import combinations
from math import comb

import numpy as np
import torch
from pydantic import Field as setting
from torch import Tensor

from ..engine.arrays import Array, to_array, to_tensor
from ..engine.copies import BACKWARD_COST, chunks, require_affordable
from ..engine.field import Field
from ..engine.masking import Masker
from ..engine.scores import Scores
from . import needs
from .gate_fitting import Multiplier
from .gates import OPEN, THRESHOLD, expected_l0, sample_gates
from .kept import kept_scores
from .method import MethodSettings, Seed, register
from .objectives import likeness_of

_PREFIXES = 32


class _Search:
    """The items are the messages that can reach the output, in each layer apart."""

    def __init__(self, field: Field) -> None:
        self.field, self.masker, self.count = field, Masker(field), int(field.reach.sum())
        self.likeness, self.original = likeness_of(field), to_tensor(field.outputs, field.device)
        self._item_of = to_tensor(np.maximum(field.reach.cumsum() - 1, 0), field.device)
        with torch.no_grad():
            field.checked(self.masker.run())

    def outputs(self, masks: Tensor) -> Tensor:
        """Copies × outputs."""
        if not self.count:
            return self.original.expand(len(masks), -1)
        return self.masker.outputs(messages=masks.index_select(1, self._item_of))[:, 0]

    @torch.no_grad()
    def judge(self, masks: Array) -> tuple[Array, Array]:
        """For each mask, whether it keeps the answer, and how far it moves the outputs."""
        field = self.field
        parts = chunks(field, self.masker.program, len(masks), extra=field.reach.size)
        outputs = torch.cat([self.outputs(to_tensor(masks[p], field.device).to(field.dtype)) for p in parts])
        if field.questions[0].versus is None:
            keeps = self.likeness.agrees(self.original, outputs)
        else:
            keeps = field.explained(outputs).sign() == field.explained(self.original).sign()
        distance = torch.where(keeps, self.likeness.divergence(self.original, outputs), torch.inf)
        return to_array(keeps), to_array(distance)

    @torch.no_grad()
    def scores(self, mask: Array, **on_items: Array) -> Scores:
        def table(values: Array) -> Array:
            spread = np.zeros(self.field.reach.shape, values.dtype)
            spread[self.field.reach] = values
            return spread

        outputs = self.outputs(to_tensor(mask[None], self.field.device).to(self.field.dtype))
        return kept_scores(self.field, table(mask), outputs, **{k: table(v) for k, v in on_items.items()})


def _smallest(search: _Search, budget: int) -> Array | None:
    """Tries every set, by rising size. None if the budget runs out first."""
    for size in range(search.count):
        if (budget := budget - comb(search.count, size)) < 0:
            return None
        chosen = np.array(list(combinations(range(search.count), size)), dtype=np.int64)
        masks = np.zeros((len(chosen), search.count), dtype=bool)
        np.put_along_axis(masks, chosen, True, axis=1)
        keeps, distances = search.judge(masks)
        if keeps.any():
            best: Array = masks[np.where(keeps, np.nan_to_num(distances), np.inf).argmin()]
            return best
    return np.ones(search.count, dtype=bool)


def _greedy(search: _Search) -> Array:
    """Drops the least missed messages, as many at a time as the answer allows, until none can go."""
    mask = np.ones(search.count, dtype=bool)
    while len(left := np.flatnonzero(mask)):
        keeps, distances = search.judge(mask & (np.arange(search.count) != left[:, None]))
        if not keeps.any():
            break
        order = left[keeps][distances[keeps].argsort(kind="stable")]
        rank = np.full(search.count, search.count)
        rank[order] = np.arange(len(order))
        lengths = np.unique(np.linspace(1, len(order), _PREFIXES).astype(int))
        masks = mask & (rank >= lengths[:, None])
        mask = masks[np.flatnonzero(search.judge(masks)[0]).max(initial=0)]
    return mask


class ErasureSettings(MethodSettings):
    samples: int = setting(
        4096, ge=0, le=2**20, description="The most sets to try before the search turns greedy."
    )


@register(
    "erasure",
    title="Erasure search",
    paper="Li et al. 2016; Schlichtkrull et al. 2021",
    meaning="1 on the fewest messages that keep the answer. The model may have used many more.",
    settings=ErasureSettings,
    signed=False,
    unit="mask",
    needs=(needs.messages,),
)
def erasure(field: Field, settings: ErasureSettings) -> Scores:
    search = _Search(field)
    require_affordable(field, search.masker.program, settings.samples + 2 * search.count, "Use graphmask")
    smallest = _smallest(search, settings.samples)
    scores = search.scores(_greedy(search) if smallest is None else smallest)
    scores.details[0]["exact"] = smallest is not None
    return scores


class DirectSettings(MethodSettings):
    epochs: int = setting(100, ge=1, le=10_000, description="Steps of Adam.")
    samples: int = setting(8, ge=1, le=256, description="Draws of the gates in each step.")
    seed: Seed = 0
    rate: float = setting(0.2, gt=0, le=10, description="The learning rate.")
    sparsity: float = setting(5.0, gt=0, description="The weight of the penalty on open gates.")
    tolerance: float = setting(0.03, ge=0, description="The divergence from the original that costs nothing.")


@register(
    "graphmask_direct",
    title="GraphMask, not amortised",
    paper="Schlichtkrull, De Cao & Titov 2021",
    meaning="1 on the messages that gates fitted to this one example keep. The model may have used more.",
    settings=DirectSettings,
    signed=False,
    unit="mask",
    cost="optimised",
    random=True,
    needs=(needs.messages,),
)
def graphmask_direct(field: Field, settings: DirectSettings) -> Scores:
    search, generator = _Search(field), np.random.default_rng(settings.seed)
    program, runs = search.masker.program, settings.epochs * settings.samples * BACKWARD_COST
    require_affordable(field, program, runs, "Lower `epochs` or `samples`")
    draws = next(chunks(field, program, settings.samples, cost=BACKWARD_COST)).stop
    logits = field.direction.new_full((search.count,), OPEN).requires_grad_()
    multiplier = Multiplier(logits, rate=0.3)
    with field.device:
        optimiser = torch.optim.Adam([logits], lr=settings.rate, fused=True)
    for epoch in range(settings.epochs if search.count else 0):
        field.progress(epoch / settings.epochs)
        outputs = search.outputs(sample_gates(logits.expand(draws, -1), generator))
        excess = search.likeness.excess(search.original, outputs, settings.tolerance).mean()
        (settings.sparsity * expected_l0(logits).mean() + multiplier.weigh(excess)).backward()
        optimiser.step()
        optimiser.zero_grad()
        multiplier.step()
    return search.scores(to_array(logits > THRESHOLD), probabilities=to_array(logits.sigmoid()))
