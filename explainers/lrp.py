"""Layer-wise relevance propagation, and its GCN preset."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field as setting

from ..engine import maxima, rules
from ..engine.arrays import Array, to_array
from ..engine.field import Field
from ..engine.program import Program
from ..engine.relevance import RelevancePass, Sink
from ..engine.scores import Scores, SparseRows, add_scored, row_sums
from ..engine.tape import Kind
from ..engine.trace import Trace
from ..errors import GlassgraphError
from . import needs
from .method import MethodSettings, register

Pooling = Callable[[Program], maxima.PoolingRule]
Stabiliser = Annotated[
    float, setting(ge=0, description="Added to each denominator; it absorbs weak relevance.")
]
Alpha = Annotated[
    float, setting(ge=1, le=10, description="For alpha_beta: the weight of positive terms. β is 1 − α.")
]
RuleName = Annotated[
    Literal["epsilon", "alpha_beta", "gamma"], setting(description="How a neuron shares its relevance.")
]


class RelevanceSettings(MethodSettings):
    rule: RuleName = "epsilon"
    epsilon: Stabiliser = 1e-9
    alpha: Alpha = 1.0
    gamma: float = setting(
        0.25, ge=0, description="For gamma: how much the terms that have their sum's sign are favoured."
    )
    pooling: Literal["winner", "lp", "search"] = setting(
        "winner", description="How a maximum shares its relevance."
    )
    p: float = setting(8.0, gt=0, le=64, description="For lp: the exponent.")
    tolerance: float = setting(
        0.1, ge=0, description="For search: the share by which a stand-in may move the output."
    )

    def allows_many(self) -> bool:
        return self.pooling != "search"


def choose_rule(name: str, epsilon: float, alpha: float, gammas: tuple[float, ...]) -> rules.Rule:
    if name == "epsilon":
        return rules.Epsilon(epsilon)
    return rules.AlphaBeta(alpha) if name == "alpha_beta" else rules.Gamma(gammas, epsilon)


def _propagate(
    field: Field, program: Program, rule: rules.Rule, pooling: Pooling
) -> tuple[Scores, Array, Array]:
    """The scores, each target's output, and by how much its ledger misses that."""
    plan, forward, scores = program.plan, RelevancePass(program, rule, pooling(program)), Scores()
    outputs = field.checked(forward.outputs)
    flow = forward.flow(field.direction, plan.scored)
    passing = [to_array(flow.passing[slot]) for slot in plan.scored]
    ledger = {name: np.zeros(field.count) for name in ("nodes", "edge_features")}
    ledger["graph_features"] = add_scored(scores, field, program, passing)
    if scores.node_scores is not None:
        ledger["nodes"] = field.per_target(field.nodes, scores.node_scores)
    if scores.edge_feature_scores is not None:
        ledger["edge_features"] = field.per_target(field.edges, scores.edge_feature_scores.sum(1))
    ledger["biases"], ledger["stabiliser"] = (
        _taken(field, program, s) for s in (flow.biases, flow.stabiliser)
    )
    scores.ledger = ledger
    return scores, outputs, np.abs(sum(ledger.values()) - outputs)


def _taken(field: Field, program: Program, sinks: list[Sink]) -> Array:
    """By target. A bias of −∞ masks an entry, and its NaN takes nothing."""
    if field.count == 1 and sinks:
        return to_array(torch.cat([sink.amount.ravel() for sink in sinks]).nansum(0, keepdim=True))
    total = np.zeros(field.count)
    for amount, step, axis in sinks:
        total += field.per_target(program.keys_of(step), row_sums(to_array(amount.nan_to_num()), axis))
    return total


def relevance(field: Field, rule: rules.Rule, pooling: Pooling = lambda _: maxima.winner) -> Scores:
    """Scores whose ledger has been seen to balance."""
    scores, outputs, miss = _propagate(field, field.program(), rule, pooling)
    if (miss <= 3e-5 * np.abs(outputs)).all():
        return scores
    # Large shares that cancel lose too many digits in single precision.
    scores, outputs, miss = _propagate(field, field.program().in_float64(), rule, pooling)
    if not (miss <= 1e-5 * np.abs(outputs) + 1e-7 * field.trace.output_scale).all():
        raise GlassgraphError(
            f"LRP's ledger misses the output by {miss.max():.3g}, so its scores are not shown. A denominator "
            "may be close to zero: raise `epsilon`, or try another `rule`."
        )
    return scores


_relevance = partial(register, cost="instant", perturbs=False, takes_many=True)


@_relevance(
    "lrp",
    title="LRP",
    paper="Bach et al. 2015; Baldassarre & Azizpour 2019",
    meaning="Each node's share of the output, and how much of it flows along each edge.",
    settings=RelevanceSettings,
    needs=(needs.relevance_rules,),
)
def lrp(field: Field, settings: RelevanceSettings) -> Scores:
    def pooling(program: Program) -> maxima.PoolingRule:
        if settings.pooling == "search":
            return maxima.search(field, program, settings.tolerance)
        return maxima.lp(settings.p) if settings.pooling == "lp" else maxima.winner

    return relevance(
        field, choose_rule(settings.rule, settings.epsilon, settings.alpha, (settings.gamma,)), pooling
    )


def _graph_convolutions(trace: Trace) -> str | None:
    """Its two steps a layer are a fixed weighted sum over neighbours and a linear map."""
    for value in trace.signal:
        learns_weights = value.kind is Kind.PRODUCT and all(operand.varies for operand in value.operands)
        if value.tap is None and value.nodes is None and (learns_weights or value.kind is Kind.ACTIVATION):
            if any(gate.depth > value.depth for gate in trace.taps):
                return f"needs messages that are fixed multiples of node states; found {value}"
        elif value.kind is Kind.MAXIMUM and value.operands[0].tap:
            return f"needs messages that are summed; found {value}"
    return needs.messages(trace) or needs.node_features(trace)


class GcnSettings(MethodSettings):
    epsilon: Stabiliser = 1e-9
    norm: Literal["l1", "l2"] = setting("l1", description="The norm that makes a node's contribution value.")


@_relevance(
    "gcn_lrp",
    title="GCN-LRP",
    paper="Hu, Li & Dong 2020",
    meaning="A node's contribution value: the size of its features' relevance, for or against.",
    settings=GcnSettings,
    needs=(needs.relevance_rules, _graph_convolutions),
)
def gcn_lrp(field: Field, settings: GcnSettings) -> Scores:
    scores = relevance(field, rules.Epsilon(settings.epsilon))
    matrix, power = scores.feature_scores, 1 if settings.norm == "l1" else 2
    if isinstance(matrix, SparseRows):
        sums = np.bincount(matrix.rows, np.abs(matrix.values) ** power, minlength=len(field.nodes))
    else:
        sums = (np.abs(matrix) ** power).sum(1)
    scores.node_scores = sums ** (1 / power)
    return scores
