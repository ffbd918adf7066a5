"""Relevant walks (GNN-LRP).

A walk is the node that relevance sits on after each layer. Resting on a node, through a self-loop, a root
weight or a residual, counts as a step. −1 stands for a graph-wide state.

1. Gates go on the tape wherever a value passes from one layer's states to a later layer's.
2. Closing the gates of all but one node at the upper levels leaves the relevance of one walk ending. What
   then passes the gates one level down gives all its extensions at once.
3. Each level's endings are one batch of copies. If there are more than `beam`, the strongest are kept.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from pydantic import Field as setting
from torch import Tensor

from ..engine import algebra
from ..engine.arrays import Array, rows_of, to_array, to_tensor
from ..engine.copies import BACKWARD_COST, chunks, require_affordable, side_by_side
from ..engine.field import Field
from ..engine.hoisting import hoist
from ..engine.layers import row_owners
from ..engine.plan import Step
from ..engine.program import scaling
from ..engine.relevance import RelevancePass
from ..engine.rules import Rule
from ..engine.scores import Scores
from ..engine.tape import Value, carried, rewrite, signal_path
from ..engine.taps import Source, Tap
from ..errors import GlassgraphError
from . import needs
from .lrp import Alpha, RuleName, Stabiliser, choose_rule, relevance
from .method import MethodSettings, register

_BEAM_WORK = 40_000_000


class WalkSettings(MethodSettings):
    top: int = setting(
        10, ge=1, le=100_000, description="How many positive walks to list, and how many negative."
    )
    subgraph: tuple[int, ...] | None = setting(
        None, description="Nodes whose joint relevance is wanted as well."
    )
    rule: RuleName = "gamma"
    gamma: float | None = setting(
        None, ge=0, description="Default: from 3 at the first layer to 0 at the last."
    )
    epsilon: Stabiliser = 1e-9
    alpha: Alpha = 1.0
    beam: int | None = setting(
        None,
        ge=1,
        le=100_000,
        description="The most walk endings followed at each layer. Default: 32 to 512, by cost.",
    )


@dataclass(frozen=True)
class Crossing:
    """The levels whose states a gate's rows stand for."""

    levels: range


def with_crossings(root: Value) -> Value:
    root = hoist(root)
    path = signal_path(root)
    # Anything but a node state belongs to the earliest layer that it feeds.
    levels = {root: root.depth + 1}
    for value in reversed(path):
        if (value.nodes and value is not root) or isinstance(value.site, Tap):
            levels[value] = value.depth
        for operand in carried(value):
            levels[operand] = min(levels.get(operand, root.depth + 1), levels[value])
    levels |= {value: 0 for value in path if isinstance(value.site, Source)}

    def change(old: Value, value: Value) -> Value:
        operands = list(value.operands)
        for position, operand in enumerate(old.operands if old in levels else ()):
            crossed = range(max(levels[operand], 1), levels[old]) if old.carriers[position] else range(0)
            if crossed and operand.shape:
                operands[position] = algebra.gate(operands[position], operand.axis or 0, Crossing(crossed))
        return replace(value, operands=tuple(operands)) if operands != list(value.operands) else value

    return rewrite(root, change)


class Walker:
    def __init__(self, field: Field, rule: Rule) -> None:
        self.field, self.program = field, field.program(with_crossings)
        self._forward = RelevancePass(self.program, rule)
        self.levels, self.places = field.trace.depth + 1, len(field.nodes) + 1
        self._gates: list[tuple[Step, range, Tensor]] = []
        for step in self.program.plan.steps:
            site = step.value.site
            if isinstance(site, Crossing | Source):
                owners = row_owners(step.value, field.graph)[rows_of(field.keys_of(step))]
                places = np.where(owners < 0, len(field.nodes), field.nodes.searchsorted(owners))
                levels = site.levels if isinstance(site, Crossing) else range(1)
                self._gates.append((step, levels, to_tensor(places, field.device)))

    def passing(self, gates: Tensor, level: int) -> Tensor:
        """For copies × levels × places of gates: the relevance that passes each place at one level."""
        watched = {step.slot: (step, places) for step, levels, places in self._gates if level in levels}
        later = [gate for gate in self._gates if gate[1].stop > level]

        def run(own: Tensor) -> Tensor:
            scales = {
                step: scaling(step, own[levels.start : levels.stop].prod(0).index_select(0, places))
                for step, levels, places in later
            }
            stops = [step for step, _ in watched.values()]
            flow = self._forward.flow(self.field.direction, watched, gates=scales, stops=stops)
            total = own.new_zeros(self.places)
            for slot, (step, places) in watched.items():
                rows = flow.passing[slot].movedim(step.value.axis or 0, 0).unsqueeze(-1).flatten(1).sum(1)
                total = total.index_add(0, places, rows.to(total.dtype))
            return total

        return side_by_side(run, gates)

    def search(self, beam: int) -> tuple[Array, Array, bool]:
        """Walks × levels of places, their relevance, and whether these are all the walks."""
        field, exact = self.field, True
        endings, amounts = np.zeros((1, 0), dtype=np.int64), np.zeros(1)
        for level in reversed(range(self.levels)):
            if len(endings) > beam:
                endings, exact = endings[np.argsort(-np.abs(amounts), kind="stable")[:beam]], False
            require_affordable(field, self.program, len(endings) * 2 * BACKWARD_COST, "Lower `beam`")
            found = [(np.zeros((0, self.levels - level), dtype=np.int64), np.zeros(0))]
            for chunk in chunks(field, self.program, len(endings), cost=2 * BACKWARD_COST):
                gates = np.ones((len(endings[chunk]), self.levels, self.places), dtype=field.output.dtype)
                gates[:, level + 1 :] = endings[chunk, :, None] == np.arange(self.places)
                passing = to_array(self.passing(to_tensor(gates, field.device), level))
                parents, places = passing.nonzero()
                found.append((np.column_stack([places, endings[chunk][parents]]), passing[parents, places]))
            endings, amounts = map(np.concatenate, zip(*found, strict=True))
        return endings, amounts, exact

    def within(self, places: Array) -> float:
        """The relevance of all walks that stay on `places`, in one pass."""
        gates = torch.zeros(1, self.levels, self.places, dtype=self.field.dtype, device=self.field.device)
        gates[:, :, to_tensor(np.append(places, self.places - 1), self.field.device)] = 1
        return float(self.passing(gates, 0).sum())


@register(
    "walks",
    title="Relevant walks",
    paper="Schnake et al. 2021; Xiong et al. 2022",
    meaning="Each node's share of the output, and the walks through the layers that carry it.",
    settings=WalkSettings,
    needs=(needs.relevance_rules,),
    perturbs=False,
)
def walks(field: Field, settings: WalkSettings) -> Scores:
    falling = tuple(np.linspace(3, 0, max(field.trace.depth, 1)).tolist())
    rule = choose_rule(
        settings.rule,
        settings.epsilon,
        settings.alpha,
        falling if settings.gamma is None else (settings.gamma,),
    )
    scores, walker = relevance(field, rule), Walker(field, rule)
    first, stop = field.graph.starts[0][field.questions[0].place.member :][:2]
    ids = np.append(field.nodes - first, -1)
    found, amounts, exact = walker.search(
        settings.beam or min(max(_BEAM_WORK // walker.program.size, 32), 512)
    )
    order = np.argsort(-amounts, kind="stable")
    listed = [*order[amounts[order] > 0][: settings.top], *order[amounts[order] < 0][-settings.top :]]
    details = {"walks": [(tuple(ids[found[i]].tolist()), float(amounts[i])) for i in listed], "exact": exact}
    if settings.subgraph is not None:
        if strangers := [node for node in settings.subgraph if not 0 <= node < stop - first]:
            raise GlassgraphError(
                f"There is no node {strangers[0]}. Give `subgraph` ids from 0 to {stop - first - 1}."
            )
        details["subgraph_relevance"] = walker.within(np.flatnonzero(np.isin(ids[:-1], settings.subgraph)))
    scores.details = [details]
    return scores
