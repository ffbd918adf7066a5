"""Excitation backprop: a probability that flows back along positive weights."""

from functools import partial

import numpy as np
from torch import Tensor

from ..engine.arrays import copies_of, rows_of, to_array, with_rows
from ..engine.field import Field
from ..engine.layers import row_owners
from ..engine.relevance import RelevancePass
from ..engine.rules import Excitation
from ..engine.scores import Scores, add_scored, row_sums
from ..engine.tape import WEIGHT_MAPS, Kind, Value, carried
from ..engine.trace import Trace
from . import needs
from .method import MethodSettings, register

_NEVER_NEGATIVE = frozenset(
    {"relu", "relu6", "sigmoid", "hardsigmoid", "softplus", "abs", "exp", "sqrt", "clamp"}
)


def _unsigned_activations(trace: Trace) -> str | None:
    weighted: set[Value] = set()
    for value in trace.signal:
        after_weights = any(operand in weighted for operand in carried(value))
        if value.kind is Kind.TANGENT:
            return f"has no rule for {value}"
        if value.kind is Kind.ACTIVATION and value.name not in _NEVER_NEGATIVE:
            return f"needs activations that are never negative; found {value}"
        if after_weights and (
            value.name in WEIGHT_MAPS or (sum(value.carriers) > 1 and value.kind is Kind.PRODUCT)
        ):
            return f"needs activations that are never negative; {value} reads signed sums"
        if value.name in WEIGHT_MAPS or (after_weights and value.kind is not Kind.ACTIVATION):
            weighted.add(value)
    return None


def _excite(field: Field, direction: Tensor) -> Scores:
    """Signed inputs have no probability, so with those it stops at the first hidden layer."""
    program = field.program()
    plan = program.plan
    signed = any(feed.source.is_signed for feed in program.feeds)
    hidden: set[Value] = set()
    stops = []
    for step in plan.steps if signed else ():
        if any(operand in hidden for operand in carried(step.value)):
            hidden.add(step.value)
        elif step.signal and step.value.kind is Kind.ACTIVATION:
            hidden.add(step.value)
            stops.append(step)
    watched = [*plan.scored, *(step.slot for step in stops)]
    forward = RelevancePass(program, Excitation())
    field.checked(forward.outputs)
    flow = forward.flow(direction, watched, stops=stops, normalised=True)
    scores = Scores()
    add_scored(scores, field, program, [to_array(flow.passing[slot]) for slot in plan.scored])
    if stops:
        scores.feature_scores = scores.edge_feature_scores = None
        scores.node_scores = np.zeros(len(field.nodes)) + (
            0 if scores.node_scores is None else scores.node_scores
        )
    for step in stops:
        keys = program.keys_of(step)
        owners = row_owners(step.value, field.graph)[rows_of(keys)]
        amounts = row_sums(to_array(flow.passing[step.slot]), step.value.axis)[owners >= 0]
        np.add.at(scores.node_scores, field.nodes.searchsorted(with_rows(keys, owners)[owners >= 0]), amounts)
    return scores


_excitation = partial(
    register,
    paper="Zhang et al. 2016; Pope et al. 2019",
    signed=False,
    unit="probability",
    cost="instant",
    needs=(needs.relevance_rules, _unsigned_activations),
    perturbs=False,
    takes_many=True,
)


@_excitation(
    "excitation_backprop",
    title="Excitation backprop",
    meaning="The probability that a walk back from the output, along positive weights, ends here.",
)
def excitation_backprop(field: Field, _: MethodSettings) -> Scores:
    return _excite(field, field.direction)


@_excitation(
    "contrastive_excitation_backprop",
    title="Contrastive excitation backprop",
    meaning="Excitation that is there for this output and not for its opposite. It may be zero throughout.",
)
def contrastive_excitation_backprop(field: Field, _: MethodSettings) -> Scores:
    towards, away = _excite(field, field.direction), _excite(field, -field.direction)
    scores = Scores()
    for name, keys in (("node_scores", field.nodes), ("edge_scores", field.edges)):
        if getattr(towards, name) is not None:
            excess = np.maximum(getattr(towards, name) - getattr(away, name), 0)
            # Equal maps differ by rounding, which must not be scaled up to a map of its own.
            excess[excess < 1e-6 * getattr(towards, name)] = 0
            totals = field.per_target(keys, excess)[copies_of(keys)]
            setattr(scores, name, excess / np.where(totals > 0, totals, 1))
    return scores
