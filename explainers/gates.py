"""GraphMask's gates: for each round of messages, a small network that keeps or drops each, and a baseline."""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..engine.arrays import Array, to_tensor
from ..engine.messages import Messages, Round, rounds, with_ends
from ..engine.program import Program
from ..engine.trace import Trace

_HIDDEN = 32
_TEMPERATURE, _LOW = 1 / 3, -0.2
OPEN = 3.0
"""Added to every logit, so that gates start open."""
THRESHOLD = math.log(7 / 5)
"""Outside training, a message is kept exactly when its logit is above this."""


def sample_gates(logits: Tensor, generator: np.random.Generator) -> Tensor:
    """Hard concrete: 0 or 1, with the gradient of the stretched and clipped sample."""
    noise = to_tensor(generator.logistic(size=tuple(logits.shape)), logits.device).to(logits.dtype)
    soft = (((logits + noise) / _TEMPERATURE).sigmoid() * (1 - _LOW) + _LOW).clamp(min=0)
    return soft + ((soft > 0.5).to(soft.dtype) - soft).detach()


def expected_l0(logits: Tensor) -> Tensor:
    """The probability that a sample is not clipped to zero."""
    return (logits - _TEMPERATURE * math.log(-_LOW)).sigmoid()


def rounds_of(trace: Trace) -> list[Round]:
    return trace.remember(rounds, lambda: rounds(trace.plan(with_ends)))


@dataclass(frozen=True)
class Gates:
    tensors: dict[str, Tensor]
    """Named `<round>.<part>`."""
    report: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def untrained(cls, trace: Trace, generator: np.random.Generator) -> "Gates":
        arrays: dict[str, Array] = {}
        for round in rounds_of(trace):
            own = {
                "shift": np.zeros(_HIDDEN),
                "out": generator.uniform(-1, 1, _HIDDEN) / _HIDDEN,
                "bias": np.zeros(1),
                "baseline": generator.uniform(-1, 1, round.widths[0]) / math.sqrt(round.widths[0]),
            }
            for part, width in enumerate(round.widths):
                own[f"map{part}"] = generator.uniform(-1, 1, (_HIDDEN, width)) / math.sqrt(width)
                own[f"gain{part}"] = np.ones(_HIDDEN)
            arrays |= {f"{round.name}.{name}": array for name, array in own.items()}
        return cls({name: to_tensor(a, trace.device).to(trace.outputs.dtype) for name, a in arrays.items()})

    def opened(self, shift: float) -> "Gates":
        """With every logit raised."""
        return Gates({name: t + shift if name.endswith(".bias") else t for name, t in self.tensors.items()})

    def fit(self, trace: Trace) -> bool:
        """Whether there is a network of the right size for every round of a recording."""
        needed = trace.remember(
            Gates, lambda: {(f"{r.name}.map{i}", w) for r in rounds_of(trace) for i, w in enumerate(r.widths)}
        )
        return needed <= self._widths

    @cached_property
    def _widths(self) -> set[tuple[str, int]]:
        return {(name, tensor.size(-1)) for name, tensor in self.tensors.items()}

    def logits(self, messages: Messages) -> Tensor:
        """One for each message, from it and the states at its ends, and from nothing later."""
        tensors, name = self.tensors, messages.round.name

        def view(part: int, rows: Tensor) -> Tensor:
            mapped = functional.linear(rows, tensors[f"{name}.map{part}"])
            shift = None if part else tensors[f"{name}.shift"]
            return functional.layer_norm(mapped, (_HIDDEN,), tensors[f"{name}.gain{part}"], shift, eps=1e-9)

        hidden = view(0, messages.contents)
        for part, (states, rows) in enumerate(messages.ends, 1):
            hidden = hidden + view(part, states).index_select(0, rows)
        return torch.add(tensors[f"{name}.bias"] + OPEN, hidden.relu() @ tensors[f"{name}.out"], alpha=1 / 3)


class GatedRun:
    """An unmasked run, which the gates read, and then masked ones."""

    def __init__(self, trace: Trace, program: Program) -> None:
        self._program = program
        with torch.no_grad():
            self._slots = program.trace()
        self.original: Tensor = self._slots[program.plan.output]
        self.messages = [Messages(round, program, self._slots) for round in rounds_of(trace)]

    def compact(self) -> int:
        """Frees what no masked run or gate reads, and returns the bytes that remain."""
        plan = self._program.plan
        read = {
            slot for own in self.messages for end in own.round.ends for slot in (end.slot, end.operands[0])
        }
        read |= {own.round.step.slot for own in self.messages}
        for step in plan.steps:
            earlier = (
                slot
                for slot in step.operands
                if slot not in plan.step_at or plan.step_at[slot].value.depth < step.value.depth
            )
            read.update(earlier if step.value.depth else ())
        self._slots[:] = [content if slot in read else None for slot, content in enumerate(self._slots)]
        self._program.slots, self._program.feeds = [], []
        shared = {id(content) for content in plan.template}
        return sum(t.nbytes for t in self._slots if isinstance(t, Tensor) and id(t) not in shared)

    def masked(self, gates: Gates, kept: dict[Messages, Tensor]) -> Tensor:
        """The outputs with a baseline in place of each message that is not kept. Self-loops always stay."""

        def gated(own: Messages, keep: Tensor, messages: Tensor, *_: Tensor) -> Tensor:
            keep = torch.where(to_tensor(own.on_edge, keep.device), keep, 1)
            return own.replaced(messages, keep, gates.tensors[f"{own.round.name}.baseline"])

        overrides = {own.round.step: partial(gated, own, keep) for own, keep in kept.items()}
        return self._program.resume(self._slots, min(own.round.layer for own in kept), overrides)

    @torch.no_grad()
    def decide(self, gates: Gates) -> tuple[list[Tensor], Tensor]:
        """Each round's logits, and the outputs under the gates that those open."""
        logits = [gates.logits(own) for own in self.messages]
        kept = {
            own: (each > THRESHOLD).to(each.dtype) for own, each in zip(self.messages, logits, strict=True)
        }
        return logits, self.masked(gates, kept)
