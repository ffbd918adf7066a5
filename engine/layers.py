"""Reads a model's anatomy off its tape: the node states after each layer, the pooling, and attention."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .arrays import Array
from .graph import Graph
from .hoisting import hoist
from .plan import Plan
from .program import Program
from .rows import Cut, RowAlgebra
from .tape import WEIGHT_MAPS, Kind, Value, carried
from .taps import Source, Tap
from .trace import Trace, as_table

_AFFINE = (Kind.MOVE, Kind.SUM, Kind.PRODUCT)


def node_states(trace: Trace) -> dict[int, list[Value]]:
    """For each layer, its output after any activation, one for each node type. Layer 0 is the input."""
    return trace.remember(node_states, lambda: _find_states(trace))


def _find_states(trace: Trace) -> dict[int, list[Value]]:
    by_place: dict[tuple[int, object], list[Value]] = {}
    states: dict[int, list[Value]] = {}
    signal = set(trace.signal)
    for value in trace.signal:
        if value.nodes and value.kind is Kind.GATE:
            states.setdefault(0, []).append(value)
        elif value.nodes and value.depth and value.axis == 0 and value is not trace.root:
            by_place.setdefault((value.depth, value.nodes), []).append(value)
    for (depth, _), values in by_place.items():
        activations = [value for value in values if value.kind is Kind.ACTIVATION and value.name != "sqrt"]
        pooled = [
            value
            for value in values
            if value.held is None
            and any(_pools(consumer) for consumer in trace.consumers[value] if consumer in signal)
        ]
        if pooled and depth == trace.depth:
            state = pooled[-1]
        elif activations:
            state = _until_next_layer(trace, activations[-1], set(values))
        else:
            state = values[-1]
        states.setdefault(depth, []).append(state)
    return dict(sorted(states.items()))


def _until_next_layer(trace: Trace, state: Value, same_layer: set[Value]) -> Value:
    """Follows an activation through the residual sum or the batch norm that may come after it."""
    while len(users := trace.consumers[state]) == 1 and users[0] in same_layer:
        if users[0].name in WEIGHT_MAPS or users[0].shape != state.shape:
            break
        state = users[0]
    return state


def _pools(value: Value) -> bool:
    if value.kind not in (Kind.SUM, Kind.MAXIMUM) or not (operand := value.operands[0]).nodes:
        return False
    return value.scatters or operand.axis in value.dims


@dataclass(frozen=True)
class LinearHead:
    pooled: Value
    averages: bool


def linear_head(trace: Trace) -> LinearHead | str:
    """The states under sum or mean pooling and one linear layer, or else what was found."""
    if trace.level != "graph":
        return f"that {trace.level} tasks have no pooling"
    value, maps, averages = trace.root, 0, False
    while not (_pools(value) and value.kind is Kind.SUM):
        varying = [operand for operand in value.operands if operand.varies]
        maps += value.name in WEIGHT_MAPS
        if value.kind not in _AFFINE or len(varying) != 1 or maps > 1 or value.nodes:
            return f"{'a second ' if maps > 1 else ''}{value}"
        averages = value.name == "div" and varying[0].scatters
        value = varying[0]
    pooled = value.operands[0]
    if pooled.held is not None and pooled.operands[pooled.held].is_coefficient and pooled.name == "mul":
        return f"attention pooling, at {pooled}"
    return LinearHead(pooled, averages or value.name == "mean")


def attention_product(gate: Value) -> Value | None:
    """The step that weighs a tap's messages by a softmax, if there is one."""
    value = gate.operands[0]
    while value.kind in (Kind.MOVE, Kind.PRODUCT) and value.index is None and len(carried(value)) == 1:
        if value.name == "mul" and value.held is not None and _is_softmax(value.operands[value.held]):
            return value
        value = carried(value)[0]
    return None


def _is_softmax(value: Value) -> bool:
    while value.kind is Kind.MOVE:
        value = value.operands[0]
    return "softmax" in value.name or (value.name == "div" and value.operands[0].name == "exp")


def row_owners(value: Value, graph: Graph) -> Array:
    """The node that each row belongs to: an edge's row to its sender, and −1 for anything graph-wide."""
    site, count = value.site, 1 if value.axis is None else value.shape[value.axis]
    if value.nodes and value.axis is not None:
        return np.arange(value.nodes.start, value.nodes.stop)
    if isinstance(site, Tap):
        return site.routes.senders
    if isinstance(site, Source):
        level = site.attribute.level
        return (
            site.owners
            if level == "node"
            else graph.edge_index[0, site.owners]
            if level == "edge"
            else np.full(count, -1)
        )
    if value.axis is not None and not value.scatters:
        for operand, axis in zip(value.operands, value.operand_axes, strict=True):
            if operand.varies and axis is not None and axis == operand.axis:
                owners = row_owners(operand, graph)
                return owners if value.index is None else owners[value.index.rows]
    return np.full(count, -1)


@torch.no_grad()
def read_state(trace: Trace, state: Value, nodes: Array) -> Tensor:
    """A state's rows for sorted flat `nodes` of its type, as they are on the whole graph."""
    assert state.nodes
    table = state.nodes.count
    plan = trace.remember(state, lambda: Plan(hoist(as_table(state, table)), RowAlgebra(), trace.device))
    return Program(plan, Cut(nodes - state.nodes.start)).run()
