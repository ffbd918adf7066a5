"""Class activation maps."""

from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field as setting

from ..engine.arrays import Array, copies_of, rows_of, to_array, with_rows
from ..engine.field import Field
from ..engine.layers import LinearHead, linear_head, node_states
from ..engine.scores import Scores
from ..engine.sweep import sweep
from ..engine.tape import Value
from ..engine.trace import Trace, as_recorded
from ..errors import GlassgraphError
from . import needs
from .method import MethodSettings, register

_map = partial(register, cost="instant", perturbs=False, takes_many=True)


def _states_and_gradients(field: Field, states: list[Value]) -> list[tuple[Array, Array, Array]]:
    """For each state: the keys of the nodes that reach the output, their channels, and their gradients."""
    program = field.program(as_recorded)
    steps = [program.plan.step_of[state] for state in states]
    slots, slopes = sweep(program, field.direction, [step.slot for step in steps])
    field.checked(slots[program.plan.output])
    found = []
    for step, slope in zip(steps, slopes, strict=True):
        assert step.value.nodes
        keys, axis = program.keys_of(step), step.value.axis or 0
        nodes = with_rows(keys, rows_of(keys) + step.value.nodes.start)
        shape = len(keys), step.value.row_size
        values, gradients = (
            to_array(each.movedim(axis, 0)).reshape(shape) for each in (slots[step.slot], slope)
        )
        found.append((nodes, values, gradients))
    return found


def _on_nodes(field: Field, maps: list[tuple[Array, Array]]) -> Scores:
    scores = np.zeros(len(field.nodes))
    for keys, values in maps:
        scores[field.nodes.searchsorted(keys)] += values
    return Scores(node_scores=scores)


def _linear_head(trace: Trace) -> str | None:
    head = linear_head(trace)
    return f"needs sum or mean pooling and one linear layer; found {head}" if isinstance(head, str) else None


@_map(
    "cam",
    title="CAM",
    paper="Zhou et al. 2016; Pope et al. 2019",
    meaning="The output that the head would give for each node's final state alone.",
    needs=(needs.insight, _linear_head),
)
def cam(field: Field, _: MethodSettings) -> Scores:
    head = linear_head(field.trace)
    assert isinstance(head, LinearHead)
    [(keys, states, slopes)] = _states_and_gradients(field, [head.pooled])
    # The gradient under a linear head is its weights, divided by the node count under a mean.
    counts = np.bincount(copies_of(keys))[copies_of(keys)] if head.averages else 1
    return _on_nodes(field, [(keys, (states * slopes).sum(1) * counts)])


class GradCamSettings(MethodSettings):
    layer: int | None = setting(
        None,
        ge=0,
        description="0 is the input. Default: the last layer for a graph, and else the one before.",
    )
    weights: Literal["mean", "node"] = setting(
        "mean", description="Average the gradient over nodes, or keep each node's own (signed layer G×I)."
    )


@_map(
    "grad_cam",
    title="Grad-CAM",
    paper="Selvaraju et al. 2017; Pope et al. 2019",
    meaning="How strongly each node activates the channels that raise the output.",
    settings=GradCamSettings,
    signed=False,
    unit="activation",
    needs=(needs.insight, needs.derivative, needs.node_states),
)
def grad_cam(field: Field, settings: GradCamSettings) -> Scores:
    layers = node_states(field.trace)
    # At the last layer of a node task only the explained node has a gradient.
    deepest = field.trace.depth - (field.trace.level != "graph")
    layer = max((layer for layer in layers if layer <= deepest), default=min(layers))
    layer = layer if settings.layer is None else settings.layer
    if layer not in layers:
        raise GlassgraphError(f"There is no layer {layer}. Choose from: {', '.join(map(str, layers))}.")
    maps = []
    for keys, states, slopes in _states_and_gradients(field, layers[layer]):
        if settings.weights == "node":
            maps.append((keys, (states * slopes).sum(1)))
        elif len(keys):
            _, firsts, groups, counts = np.unique(copies_of(keys), True, True, True)
            means = np.add.reduceat(slopes, firsts) / counts[:, None]
            maps.append((keys, np.maximum((states * means[groups]).sum(1), 0)))
    scores = _on_nodes(field, maps)
    scores.details = [{"layer": layer} for _ in range(field.count)]
    return scores
