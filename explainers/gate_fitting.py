"""Fits GraphMask's gates to a data set.

1. Minimise the expected share of open gates, subject to the masked model staying close to the original.
   A Lagrange multiplier weighs the two, and rises for as long as the constraint is broken.
2. Unfreeze the layers from the last to the first.
3. At each checkpoint, see how often the two models agree on held-out examples. While that is too seldom,
   ease the penalty: the multiplier alone stops at its ceiling.
4. Keep the sparsest checkpoint that agrees often enough. If the last does not, it is first opened further.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from pydantic import Field as setting
from torch import Tensor
from torch.nn import functional

from ..engine.arrays import to_tensor
from ..engine.copies import BACKWARD_COST, affordable, require_within
from ..engine.examiner import Examiner
from ..engine.field import Progress
from ..engine.lessons import Lesson, lessons
from ..engine.messages import with_ends
from ..engine.program import Program
from ..engine.rows import Cut
from .gates import OPEN, THRESHOLD, GatedRun, Gates, expected_l0, sample_gates
from .method import MethodSettings, Seed
from .objectives import Likeness

_CHECKPOINTS, _EASE, _TIGHTEN = 30, 0.85, 1.1
_SEEN = 16
_SHIFTS = (0.5, 1, 1.5, 2, 3, 4, 5, 6, 8, 10, 14, 20)


class GateSettings(MethodSettings):
    steps: int = setting(2400, ge=1, le=1_000_000, description="Training steps, over all layers.")
    samples: int = setting(
        4096, ge=1, le=10_000_000, description="The most nodes, links or graphs to train on."
    )
    seed: Seed = 0
    rate: float = setting(0.003, gt=0, le=1, description="The learning rate.")
    sparsity: float = setting(5.0, gt=0, description="The weight of the penalty on open gates.")
    tolerance: float = setting(0.03, ge=0, description="The divergence from the original that costs nothing.")
    agreement: float = setting(
        0.98, ge=0, le=1, description="The least share of held-out predictions that must stay the same."
    )


class Multiplier:
    """Ascends while everything else descends."""

    def __init__(self, like: Tensor, rate: float = 0.01) -> None:
        self.raw = like.detach().new_full((), 0.55).requires_grad_()
        with like.device:
            self._optimiser = torch.optim.RMSprop([self.raw], lr=rate, centered=True, maximize=True)

    def weigh(self, excess: Tensor) -> Tensor:
        return functional.softplus(self.raw) * excess

    def step(self) -> None:
        self._optimiser.step()
        self._optimiser.zero_grad()
        with torch.no_grad():
            self.raw.clamp_(-2, 30)


class _Runs:
    """The unmasked runs never change, so as many are kept as the memory budget holds."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._kept: dict[Cut, GatedRun] = {}

    def __call__(self, lesson: Lesson) -> Iterator[GatedRun]:
        for trace, cut in lesson:
            if (run := self._kept.get(cut)) is None:
                run = GatedRun(trace, Program(trace.plan(with_ends), cut))
                if self._budget > 0:
                    self._budget -= run.compact()
                    self._kept[cut] = run
            yield run


@dataclass(frozen=True)
class _Checkpoint:
    tensors: dict[str, Tensor]
    agreement: float
    kept: float


def _examine(gates: Gates, runs: Iterable[GatedRun], likeness: Likeness) -> _Checkpoint:
    originals, masked, kept, total = [], [], 0, 0
    for run in runs:
        logits, outputs = run.decide(gates)
        originals.append(run.original)
        masked.append(outputs)
        for own, each in zip(run.messages, logits, strict=True):
            kept += int((each[to_tensor(own.on_edge, each.device)] > THRESHOLD).sum())
            total += int(own.on_edge.sum())
    tensors = {name: tensor.detach().clone() for name, tensor in gates.tensors.items()}
    return _Checkpoint(
        tensors, likeness.agreement(torch.cat(originals), torch.cat(masked)), kept / max(total, 1)
    )


def fit_gates(examiner: Examiner, node_type: str | None, settings: GateSettings, progress: Progress) -> Gates:
    generator = np.random.default_rng(settings.seed)
    training, held_out = lessons(examiner, node_type, settings.samples, generator, with_ends, progress)
    trace = training[0][0][0]
    work = settings.steps * BACKWARD_COST * sum(own.plan(with_ends).size(cut) for own, cut in training[0])
    require_within(examiner.settings.max_work, work, "Fitting the gates would compute", "Lower `steps`")
    runs = _Runs(affordable(examiner.settings.memory_mb * 2**20))
    validation = [part for lesson in held_out for part in lesson]
    seen = torch.cat([run.original for lesson in training[:_SEEN] for run in runs(lesson)])
    likeness, gates = Likeness.of(seen, examiner.task), Gates.untrained(trace, generator)
    best = checkpoint = _examine(gates, runs(validation), likeness)
    with trace.device:
        weights = [tensor.requires_grad_() for tensor in gates.tensors.values()]
        optimiser = torch.optim.Adam(weights, lr=settings.rate, fused=True)
    multiplier, sparsity = Multiplier(weights[0]), settings.sparsity
    order = np.concatenate(
        [generator.permutation(len(training)) for _ in range(settings.steps // len(training) + 1)]
    )
    for step, position in enumerate(order[: settings.steps]):
        progress(step / settings.steps)
        # Every layer is unfrozen once a quarter of the steps have passed.
        first_layer = max((trace.depth - 1) - 4 * step * (trace.depth - 1) // settings.steps, 0)
        excesses = []
        penalties: dict[int, list[Tensor]] = {}
        for run in runs(training[position]):
            logits = {own: gates.logits(own) for own in run.messages if own.round.layer >= first_layer}
            outputs = run.masked(gates, {own: sample_gates(each, generator) for own, each in logits.items()})
            excesses.append(likeness.excess(run.original, outputs, settings.tolerance))
            for own, each in logits.items():
                # A gate that is pushed further shut is never sampled open, and could never recover.
                open_share = expected_l0(each.clamp(min=-OPEN))[to_tensor(own.on_edge, each.device)]
                penalties.setdefault(own.round.layer, []).append(open_share)
        shares = [torch.cat(parts) for parts in penalties.values()]
        penalty = sum(share.sum() / max(len(share), 1) for share in shares)
        (sparsity * penalty + multiplier.weigh(torch.cat(excesses).mean())).backward()
        optimiser.step()
        optimiser.zero_grad()
        multiplier.step()
        if (settings.steps - 1 - step) % max(settings.steps // _CHECKPOINTS, 1) == 0:
            checkpoint = _examine(gates, runs(validation), likeness)
            if checkpoint.agreement >= settings.agreement and checkpoint.kept <= best.kept:
                best = checkpoint
            if not first_layer:
                change = _TIGHTEN if checkpoint.agreement >= settings.agreement else _EASE
                sparsity = min(sparsity * change, settings.sparsity)
    for shift in _SHIFTS if checkpoint.agreement < settings.agreement else ():
        opened = _examine(gates.opened(shift), runs(validation), likeness)
        if opened.agreement >= settings.agreement:
            best = min(best, opened, key=lambda candidate: candidate.kept)
            break
    return Gates(best.tensors, {"agreement": best.agreement, "kept": best.kept, "settings": dict(settings)})
