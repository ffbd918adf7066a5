"""Replays a program so that input × gradient is layer-wise relevance.

1. Linear steps (moves, sums, products with a constant or a held gate) run as they are. A neuron stays open
   through them, so it does not matter whether a layer transforms before or after it aggregates.
2. A non-linearity, a maximum, a second weight matrix or the output closes the neuron. Its value stays the
   model's own, and its derivative becomes the rule's shares.
3. Constants that are added, and the stabiliser, are noted so that what they take can be measured.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .maxima import Groups, PoolingRule, winner
from .plan import Step
from .program import Overrides, Program
from .rules import Epsilon, Rule
from .tape import WEIGHT_MAPS, Kind

_PASS_THROUGH = Epsilon(0.0)


@dataclass(frozen=True, slots=True)
class Neuron:
    terms: Tensor
    magnitude: Tensor | None = None
    """None: the same as `terms.abs()`."""
    is_open: bool = False
    is_weighted: bool = False

    def size(self) -> Tensor:
        return self.terms.abs() if self.magnitude is None else self.magnitude


@dataclass(frozen=True, slots=True)
class Sink:
    """Takes `amount` × the gradient of `tensor`, on the rows of `step` along `axis`."""

    account: str
    tensor: Tensor
    amount: Tensor
    step: Step
    axis: int | None


def _change(tensor: Tensor) -> Tensor:
    """Zero, with the tensor's derivative."""
    return tensor - tensor.detach()


class RelevancePass:
    def __init__(
        self,
        program: Program,
        rule: Rule,
        pooling: PoolingRule = winner,
        gates: Overrides | None = None,
        *,
        keep_ledger: bool = False,
        stops: Collection[Step] = (),
    ) -> None:
        """Relevance goes no further back than the steps in `stops`."""
        self._stops = stops
        self.program, self.rule, self.pooling, self.keep_ledger = program, rule, pooling, keep_ledger
        self._replaced = {**program.replaced, **(gates or {})}
        self.sinks: list[Sink] = []
        self.neurons: dict[int, Neuron] = {}
        self._closed: dict[int, Tensor] = {}
        self._slots: list[Any] = []
        # Without its biases a sum is not the model's value, which then has to come from a plain run.
        self._plain = None if rule.counts_biases else program.trace()

    def run(self, inputs: list[Tensor], direction: Tensor, *, normalised: bool = False) -> Tensor:
        """The explained scalars. `normalised` starts each with a relevance of one."""
        self._slots = self.program.start(inputs)
        self.neurons = {
            feed.slot: Neuron(tensor) for feed, tensor in zip(self.program.feeds, inputs, strict=True)
        }
        for step in self.program.plan.steps:
            if step.signal:
                neuron = self._step(step)
                if step in self._stops:
                    neuron = Neuron(neuron.terms.detach().requires_grad_())
                self.neurons[step.slot] = neuron
                self._slots[step.slot] = (
                    neuron.terms.detach() if self._plain is None else self._plain[step.slot]
                )
            else:
                function = self.program.replaced.get(step, step.function)
                self._slots[step.slot] = function(*(self._constant(slot) for slot in step.operands))
        last = self.neurons[step.slot]
        magnitude = (last.size() * direction.abs()).sum(1) if self.rule.needs_magnitude else None
        total = Neuron((last.terms * direction).sum(1), magnitude, last.is_open or normalised)
        value = total.terms.detach()
        return self._close(total, torch.ones_like(value) if normalised else value, step, 0, step.value.depth)

    def _constant(self, slot: int) -> Any:
        content = self._slots[slot]
        return content.detach() if slot in self.neurons else content

    def _step(self, step: Step) -> Neuron:
        kind = step.value.kind
        if kind is Kind.PRODUCT:
            return self._product(step)
        if kind not in (Kind.ACTIVATION, Kind.MAXIMUM):
            return self._linear(step)
        operand = step.operands[0]
        value = step.function(*(self._constant(slot) for slot in step.operands))
        if kind is Kind.ACTIVATION:
            return Neuron(self._close(self.neurons[operand], value, step, step.value.axis, step.value.depth))
        groups, inputs = (
            Groups(step, [self._slots[slot] for slot in step.operands[1:]]),
            self._constant(operand),
        )
        weights = self.pooling(groups, inputs, value)
        ratios = torch.where(inputs != 0, weights * groups.spread(value / groups.total(weights)) / inputs, 0)
        return Neuron(value + groups.total(_change(self._settled(operand)) * ratios))

    def _linear(self, step: Step) -> Neuron:
        value, function = step.value, self._replaced.get(step, step.function)
        arguments = [self._constant(slot) for slot in step.operands]
        parts = {
            position: self.neurons[slot]
            if carries
            else Neuron(self._bias(step, position, arguments[position]))
            for position, (slot, operand, carries) in enumerate(
                zip(step.operands, value.operands, value.carriers, strict=False)
            )
            if operand.real
        }
        is_open = value.kind is Kind.SUM or any(part.is_open for part in parts.values())
        terms = function(*(parts[i].terms if i in parts else given for i, given in enumerate(arguments)))
        magnitude = None
        if is_open and self.rule.needs_magnitude:
            magnitude = function(
                *(parts[i].size() if i in parts else given for i, given in enumerate(arguments))
            )
        return Neuron(terms, magnitude, is_open, any(part.is_weighted for part in parts.values()))

    def _bias(self, step: Step, position: int, bias: Tensor) -> Tensor:
        if not self.rule.counts_biases:
            return torch.zeros_like(bias)
        if not self.keep_ledger:
            return bias
        value, axis = step.value, step.value.operand_axes[position]
        if value.broadcasts:
            # On every row, because rows belong to different targets.
            shapes = [self._slots[slot].shape for slot in step.operands]
            bias, axis = bias.expand(np.broadcast_shapes(*shapes)), value.axis
        leaf = bias.detach().requires_grad_()
        self.sinks.append(Sink("biases", leaf, bias, step, axis))
        return leaf

    def _product(self, step: Step) -> Neuron:
        value, needs_magnitude = step.value, self.rule.needs_magnitude
        is_map = value.name in WEIGHT_MAPS
        if all(value.carriers):
            # Two signals, as in a link's dot product: each gets half.
            left, right = map(self._settled, step.operands)
            terms = step.function(left, right)
            size = step.function(left.abs(), right.abs()) if needs_magnitude and is_map else None
            return Neuron(
                terms - _change(terms) / 2, None if size is None else size - _change(size) / 2, is_map
            )
        position = value.carriers.index(True)
        signal = self.neurons[step.operands[position]]
        if is_map and signal.is_weighted:
            signal = Neuron(self._settled(step.operands[position]))
        arguments = [self._constant(slot) for slot in step.operands]
        arguments[position] = signal.terms
        terms, magnitude = step.function(*arguments), None
        if needs_magnitude and (is_map or signal.is_open):
            arguments[position], arguments[1 - position] = signal.size(), arguments[1 - position].abs()
            magnitude = step.function(*arguments)
        return Neuron(terms, magnitude, is_map or signal.is_open, is_map or signal.is_weighted)

    def _settled(self, slot: int) -> Tensor:
        """The slot's value with its neuron closed."""
        neuron = self.neurons[slot]
        if neuron.is_open and slot not in self._closed:
            step = self.program.plan.step_at[slot]
            self._closed[slot] = self._close(
                neuron, self._slots[slot], step, step.value.axis, step.value.depth
            )
        return self._closed.get(slot, neuron.terms)

    def _close(self, neuron: Neuron, value: Tensor, step: Step, axis: int | None, depth: int) -> Tensor:
        rule = self.rule if neuron.is_open else _PASS_THROUGH
        size = neuron.size() if rule.needs_magnitude else neuron.terms
        shares = rule.shares(neuron.terms.detach(), size.detach(), max(depth - 1, 0))
        closed = torch.addcmul(value, _change(neuron.terms), value * shares.per_value)
        if shares.per_magnitude is not None:
            closed = torch.addcmul(closed, _change(size), value * shares.per_magnitude)
        if self.keep_ledger:
            self.sinks.append(Sink("stabiliser", closed, value * shares.absorbed, step, axis))
        return closed
