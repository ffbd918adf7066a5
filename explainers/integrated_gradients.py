"""Integrated gradients, from zero.

The gradient of f(s·x) by x is s times the gradient at s·x. So all points of the path share one `x`, and one
first linear map, and the weighted sum of their outputs takes one backward pass.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from pydantic import Field as setting
from torch import Tensor

from ..engine.arrays import Array, to_array, to_tensor
from ..engine.copies import BACKWARD_COST, chunks, require_affordable, side_by_side
from ..engine.field import Field
from ..engine.program import gradient, scaling
from ..engine.scores import Scores, add_inputs, add_messages
from . import needs
from .method import MethodSettings, register


class PathSettings(MethodSettings):
    steps: int = setting(50, ge=1, le=2000, description="Gauss–Legendre points on the path.")
    edges: bool = setting(True, description="Also score edges, on a second path that opens their messages.")


@cache
def _path(steps: int) -> tuple[Array, Array]:
    points, weights = np.polynomial.legendre.leggauss(steps)
    return (points + 1) / 2, weights / (points + 1)


def _integrate(
    field: Field, steps: int, run: Callable[[Tensor], Tensor], leaves: list[Tensor]
) -> list[Array]:
    points, weights = (to_tensor(part, field.device).to(field.dtype) for part in _path(steps))
    totals = [torch.zeros_like(leaf) for leaf in leaves]
    for chunk in chunks(field, field.program(), steps, cost=BACKWARD_COST):
        explained = field.explained(side_by_side(run, points[chunk]))
        for total, part in zip(totals, gradient(weights[chunk] @ explained.sum(1), leaves), strict=True):
            total += part
    return list(map(to_array, totals))


@register(
    "integrated_gradients",
    title="Integrated gradients",
    paper="Sundararajan et al. 2017",
    meaning="What each node and edge adds to the output as it is faded in from zero.",
    settings=PathSettings,
    needs=(needs.derivative,),
    takes_many=True,
)
def integrated_gradients(field: Field, settings: PathSettings) -> Scores:
    program, scores = field.program(), Scores()
    require_affordable(field, program, 2 * BACKWARD_COST * settings.steps, "Lower `steps`")
    inputs = program.leaves()

    def faded(scale: Tensor) -> Tensor:
        return program.run(inputs, dict.fromkeys(program.plan.input_gates, lambda tensor: tensor * scale))

    gradients = _integrate(field, settings.steps, faded, inputs)
    total = add_inputs(
        scores,
        field,
        program,
        (to_array(feed.tensor) * g for feed, g in zip(program.feeds, gradients, strict=True)),
    )
    if scores.node_scores is not None:
        total += field.per_target(field.nodes, scores.node_scores)
    if scores.edge_feature_scores is not None:
        total += field.per_target(field.edges, scores.edge_feature_scores.sum(1))
    with torch.no_grad():
        field.checked(program.run())
        start = to_array(field.explained(faded(field.direction.new_zeros(()))))
    scores.details = [
        {"baseline_output": float(at_zero), "completeness_error": float(error)}
        for at_zero, error in zip(start, total - (field.output - start), strict=True)
    ]
    if settings.edges:
        _add_edges(scores, field, settings.steps)
    return scores


def _add_edges(scores: Scores, field: Field, steps: int) -> None:
    """The features stay whole on this path, and so do the self-loops that layers add."""
    program = field.program()
    gates = {step: program.open_gate(step, field.dtype) for step in program.plan.message_gates}
    on_edge = {
        step: to_tensor(field.places(step.value.site, step) < len(field.edges), field.device)
        for step in gates
    }

    def opened(scale: Tensor) -> Tensor:
        factors = {step: torch.where(on_edge[step], gate * scale, 1) for step, gate in gates.items()}
        return program.run(overrides={step: scaling(step, factors[step]) for step in gates})

    if gates:
        add_messages(scores, field, gates, _integrate(field, steps, opened, list(gates.values())))
        scores.self_scores = None
