"""Layer-wise relevance, as each value times a slope that the rules modify on its way back.

1. Linear steps (moves, sums, products with a constant or a held gate) pass the slope on as they are. A neuron
   stays open through them, so it does not matter whether a layer transforms before or after it aggregates.
2. A non-linearity, a maximum, a second weight matrix or the output closes the neuron. There the rule turns
   relevance into a slope for the neuron's sum and, if it needs one, another for the sum of its magnitudes.
3. What added constants and the stabiliser take is noted, so that it can be measured.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from .maxima import Groups, PoolingRule, winner
from .plan import Plan, Step
from .program import Program
from .rules import Epsilon, Rule
from .sweep import accumulate
from .tape import WEIGHT_MAPS, Kind

_PASS_THROUGH = Epsilon(0.0)
# These are zero at zero, but for the sigmoid, which keeps the published identity rule.
_WITHOUT_OFFSET = frozenset("abs elu gelu leaky_relu prelu relu selu sigmoid silu sqrt tanh".split())
_BENDS = (Kind.ACTIVATION, Kind.MAXIMUM, Kind.TANGENT)


@dataclass(frozen=True, slots=True)
class Link:
    """A step that relevance flows through."""

    step: Step
    carriers: tuple[int, ...]
    biases: tuple[int, ...]
    """Positions of operands, as are `carriers`."""
    settles: bool
    """Whether its operands' neurons end before it."""
    is_open: bool
    is_weighted: bool


_links: WeakKeyDictionary[Plan, dict[int, Link]] = WeakKeyDictionary()


def links_of(plan: Plan) -> dict[int, Link]:
    """By slot, in the order of the steps."""
    if (links := _links.get(plan)) is not None:
        return links
    links = {}
    for step in (step for step in plan.steps if step.signal):
        value = step.value
        carriers = tuple(position for position, carries in enumerate(value.carriers) if carries)
        before = [links[slot] for position in carriers if (slot := step.operands[position]) in links]
        is_open, is_weighted = any(link.is_open for link in before), any(link.is_weighted for link in before)
        is_map = value.name in WEIGHT_MAPS
        if value.kind in _BENDS:
            links[step.slot] = Link(step, carriers, (), True, False, False)
        elif value.kind is Kind.PRODUCT and len(carriers) > 1:
            links[step.slot] = Link(step, carriers, (), True, is_map, False)
        elif value.kind is Kind.PRODUCT:
            settles = is_map and is_weighted
            links[step.slot] = Link(step, carriers, (), settles, is_map or is_open, is_map or is_weighted)
        else:
            biases = tuple(at for at, o in enumerate(value.operands) if o.real and at not in carriers)
            is_open = is_open or value.kind is Kind.SUM
            links[step.slot] = Link(step, carriers, biases, False, is_open, is_weighted)
    return _links.setdefault(plan, links)


class Sink(NamedTuple):
    """Relevance that goes no further, on the rows of `step` along `axis`."""

    amount: Tensor
    step: Step
    axis: int | None


@dataclass
class Flow:
    """Where the relevance went in one pass back."""

    passing: dict[int, Tensor] = field(default_factory=dict)
    """For each slot that was watched, the relevance of each entry."""
    biases: list[Sink] = field(default_factory=list)
    stabiliser: list[Sink] = field(default_factory=list)


class RelevancePass:
    """Runs forwards once. It can then go back any number of times."""

    @torch.inference_mode()
    def __init__(self, program: Program, rule: Rule, pooling: PoolingRule = winner) -> None:
        self.program, self.rule, self.pooling = program, rule, pooling
        self.links = links_of(program.plan)
        self.values = program.trace()
        self.terms = self.values if rule.counts_biases else self.values.copy()
        """Without its biases a sum is not the model's value."""
        self.magnitudes: dict[int, Tensor] = {}
        for link in self.links.values() if rule.needs_magnitude else ():
            step = link.step
            function = program.replaced.get(step, step.function)
            if not rule.counts_biases and step.value.kind not in _BENDS:
                self.terms[step.slot] = function(*self.operands(link))
            if link.is_open:
                self.magnitudes[step.slot] = function(*self.sizes(link))

    @property
    def outputs(self) -> Tensor:
        outputs: Tensor = self.values[self.program.plan.output]
        return outputs

    def operands(self, link: Link) -> list[Any]:
        """What a step adds up."""
        operands = list(link.step.read(self.values))
        if self.terms is not self.values:
            for position in link.carriers:
                if not (link.settles and self.is_open(link.step.operands[position])):
                    operands[position] = self.terms[link.step.operands[position]]
            for position in link.biases:
                operands[position] = torch.zeros_like(operands[position])
        return operands

    def sizes(self, link: Link) -> list[Any]:
        """The same, as magnitudes."""
        step, sizes = link.step, self.operands(link)
        for position, operand in enumerate(step.value.operands):
            if position in link.carriers and not link.settles and step.operands[position] in self.magnitudes:
                sizes[position] = self.magnitudes[step.operands[position]]
            elif operand.real:
                sizes[position] = sizes[position].abs()
        return sizes

    def is_open(self, slot: int) -> bool:
        return slot in self.links and self.links[slot].is_open

    @torch.inference_mode()
    def flow(
        self,
        direction: Tensor,
        watched: Collection[int],
        *,
        gates: Mapping[Step, Callable[[Tensor], Tensor]] = {},
        stops: Collection[Step] = (),
        normalised: bool = False,
    ) -> Flow:
        """Sends back `outputs · direction`, or with `normalised` a relevance of one, for each target.

        `gates` scale what passes some steps, and nothing passes `stops`.
        """
        back = _Back(self)
        back.start(direction, normalised)
        for slot, link in reversed(self.links.items()):
            if (slope := back.slopes.pop(slot, None)) is None:
                continue
            lift = back.lifts.pop(slot, None)
            if gate := gates.get(link.step):
                slope, lift = gate(slope), None if lift is None else gate(lift)
            if slot in watched:
                back.note(slot, slope, lift)
            if link.step not in stops:
                back.through(link, slope, lift)
        for slot in watched:
            if slot in back.slopes:
                back.note(slot, back.slopes[slot], None)
            elif slot not in back.flow.passing:
                back.flow.passing[slot] = torch.zeros_like(self.values[slot])
        return back.flow


class _Back:
    """A value's relevance is its terms × its slope, plus for an open neuron its magnitude × its lift."""

    def __init__(self, forward: RelevancePass) -> None:
        self.forward, self.rule, self.flow = forward, forward.rule, Flow()
        self.slopes: dict[int, Tensor] = {}
        self.lifts: dict[int, Tensor] = {}

    def start(self, direction: Tensor, normalised: bool) -> None:
        forward = self.forward
        step = forward.program.plan.steps[-1]
        terms, direction = forward.terms[step.slot], direction.to(forward.outputs.dtype)
        total = magnitude = (terms * direction).sum(1, keepdim=True)
        if self.rule.needs_magnitude:
            sizes = forward.magnitudes[step.slot] if step.slot in forward.magnitudes else terms.abs()
            magnitude = (sizes * direction.abs()).sum(1, keepdim=True)
        rule = self.rule if normalised or forward.is_open(step.slot) else _PASS_THROUGH
        relevance = torch.ones_like(total) if normalised else total
        slope, lift = self._share(rule, relevance, total, magnitude, step, 0)
        self._send(step.slot, slope * direction, None if lift is None else lift * direction.abs())

    def note(self, slot: int, slope: Tensor, lift: Tensor | None) -> None:
        relevance = self.forward.terms[slot] * slope
        self.flow.passing[slot] = (
            relevance if lift is None else relevance + self.forward.magnitudes[slot] * lift
        )

    def through(self, link: Link, slope: Tensor, lift: Tensor | None) -> None:
        forward, step = self.forward, link.step
        result = forward.values[step.slot]
        if step.value.kind is Kind.ACTIVATION:
            return self._close(step.operands[0], slope * self._less_offset(step, slope, result), step)
        if step.value.kind is Kind.TANGENT:
            return self._along_tangent(link, slope, result)
        if step.value.kind is Kind.MAXIMUM:
            inputs, *routing = step.read(forward.values)
            groups = Groups(step, routing)
            weights = forward.pooling(groups, inputs, result)
            ratios = torch.where(
                inputs != 0, weights * groups.spread(result / groups.total(weights)) / inputs, 0
            )
            return self._settle(step.operands[0], groups.spread(slope) * ratios)
        if step.value.kind is Kind.PRODUCT and len(link.carriers) > 1:
            # Two signals, as in a link's dot product: each gets half.
            slope, lift = slope / 2, None if lift is None else lift / 2
        operands = forward.operands(link)
        sizes = [] if lift is None else forward.sizes(link)
        for position in link.carriers:
            slot, pulled = step.operands[position], step.pull(position, slope, result, *operands)
            lifted = None if lift is None else step.pull(position, lift, result, *sizes)
            if link.settles:
                self._settle(slot, pulled if lifted is None else pulled + lifted * operands[position].sign())
            else:
                self._send(slot, pulled, lifted)
        for position in link.biases if self.rule.counts_biases else ():
            amount = step.pull(position, slope, result, *operands) * operands[position]
            if lift is not None:
                amount = amount + step.pull(position, lift, result, *sizes) * sizes[position]
            axis = step.value.axis if step.value.broadcasts else step.value.operand_axes[position]
            self.flow.biases.append(Sink(amount, step, axis))
        return None

    def _less_offset(self, step: Step, slope: Tensor, result: Tensor) -> Tensor:
        """What an activation gives at zero is a bias. Shared among terms that cancel, it would blow up."""
        if step.value.name in _WITHOUT_OFFSET or not self.rule.counts_biases:
            return result
        first, *rest = step.read(self.forward.values)
        offset = step.function(torch.zeros_like(first), *rest).nan_to_num(0, 0, 0)
        self.flow.biases.append(Sink(slope * offset, step, step.value.axis))
        return result - offset

    def _along_tangent(self, link: Link, slope: Tensor, result: Tensor) -> None:
        """Each operand gets itself times the gradient, and what is left over counts as a bias."""
        step, operands = link.step, link.step.read(self.forward.values)
        self.flow.biases.append(Sink(slope * result, step, step.value.axis))
        for position in link.carriers:
            pulled = step.pull(position, slope.expand_as(result), result, *operands)
            axis = step.value.axis if step.value.broadcasts else step.value.operand_axes[position]
            self.flow.biases.append(Sink(-pulled * operands[position], step, axis))
            self._settle(step.operands[position], pulled)

    def _send(self, slot: int, slope: Tensor, lift: Tensor | None) -> None:
        terms = self.forward.terms[slot]
        if lift is not None and slot in self.forward.magnitudes:
            accumulate(self.lifts, slot, lift, terms)
        elif lift is not None:
            slope = slope + lift * terms.sign()
        accumulate(self.slopes, slot, slope, terms)

    def _settle(self, slot: int, slope: Tensor) -> None:
        """For a step that reads the slot's value as a finished neuron."""
        if self.forward.is_open(slot):
            value = self.forward.values[slot]
            self._close(slot, slope.sum_to_size(value.shape) * value, self.forward.links[slot].step)
        else:
            self._send(slot, slope, None)

    def _close(self, slot: int, relevance: Tensor, step: Step) -> None:
        terms, rule = self.forward.terms[slot], self.rule if self.forward.is_open(slot) else _PASS_THROUGH
        magnitude = self.forward.magnitudes.get(slot, terms)
        self._send(slot, *self._share(rule, relevance, terms, magnitude, step, step.value.axis))

    def _share(
        self, rule: Rule, relevance: Tensor, z: Tensor, magnitude: Tensor, step: Step, axis: int | None
    ) -> tuple[Tensor, Tensor | None]:
        slope, lift, absorbed = rule.share(relevance, z, magnitude, max(step.value.depth - 1, 0))
        self.flow.stabiliser.append(Sink(absorbed, step, axis))
        return slope, lift
