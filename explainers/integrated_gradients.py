"""Integrated gradients.

1. A path leads from the baseline b to the input. With d = x − b, the gradient of f(b + s·d) by d is s times
   the gradient at that point. So all points share one `d`, and their weighted sum takes one backward pass.
2. The scores must add up to the output's change. A target whose scores do not is integrated again, alone, on
   points that are placed where its path is rough.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from pydantic import Field as setting
from torch import Tensor

from ..engine.arrays import Array, copies_of, to_array, to_tensor
from ..engine.copies import BACKWARD_COST, chunks, require_affordable, side_by_side
from ..engine.field import Field
from ..engine.program import Program, gradient, scaling
from ..engine.scores import Scores, add_inputs, add_messages, row_sums
from ..engine.trace import as_recorded
from . import needs
from .method import MethodSettings, register
from .quadrature import Grid, adapted, gauss_legendre
from .reference_inputs import Baseline, Given, baseline_tensors

FIRST_STEPS, MOST_STEPS = 50, 2000
MOST_INCOMPLETENESS = 0.05
"""The share of the output's change by which complete scores may miss it."""
_REFINED_INCOMPLETENESS = 0.02


class PathSettings(MethodSettings):
    steps: int | None = setting(
        None,
        ge=1,
        le=MOST_STEPS,
        description=f"Points on the path. Default: {FIRST_STEPS}, and more until the scores are complete.",
    )
    baseline: Baseline = "zero"
    edges: bool = setting(True, description="Also score edges, on a second path that opens their messages.")


def output_change(output: Array | float, baseline_output: Array | float) -> Array:
    """What a completeness error is a share of. A smaller change than these floors is rounding."""
    change: Array = np.maximum(np.abs(output - baseline_output), np.maximum(1e-4 * np.abs(output), 1e-12))
    return change


@dataclass(frozen=True)
class Path:
    field: Field
    program: Program
    run: Callable[[Tensor], Tensor]
    """The model's outputs at one point, which is reached by scaling `leaves`."""
    leaves: list[Tensor]
    targets: list[Array]
    """The target that each row of each leaf belongs to."""

    def scores(self, grid: Grid) -> list[Array]:
        """An array like each leaf."""
        points, weights = self._tensor(grid.points), self._tensor(grid.weights / grid.points)
        totals = [torch.zeros_like(leaf) for leaf in self.leaves]
        for chunk in chunks(self.field, self.program, len(points) if totals else 0, cost=BACKWARD_COST):
            explained = self.field.explained(side_by_side(self.run, points[chunk]))
            parts = gradient(weights[chunk] @ explained.sum(1), self.leaves)
            for total, part in zip(totals, parts, strict=True):
                total += part
        return [to_array(leaf.detach() * total) for leaf, total in zip(self.leaves, totals, strict=True)]

    @torch.no_grad()
    def baseline_output(self) -> Array:
        return to_array(self.field.explained(self.run(self.field.direction.new_zeros(()))))

    def curve(self, points: Array) -> tuple[Array, Array]:
        """The explained output of a field's one target at each point, and its slope along the path."""
        found = np.empty((2, len(points)))
        for chunk in chunks(self.field, self.program, len(points), cost=BACKWARD_COST):
            scales = self._tensor(points[chunk]).requires_grad_()
            explained = self.field.explained(side_by_side(self.run, scales))[:, 0]
            found[:, chunk] = to_array(explained.detach()), to_array(gradient(explained.sum(), [scales])[0])
        return found[0], found[1]

    def sums(self, scores: list[Array]) -> Array:
        sums = np.zeros(self.field.count)
        for targets, values in zip(self.targets, scores, strict=True):
            sums += np.bincount(targets, row_sums(values, 0), minlength=self.field.count)
        return sums

    def _tensor(self, values: Array) -> Tensor:
        return to_tensor(values, self.field.device).to(self.field.dtype)


def _feature_path(field: Field, baseline: Given) -> Path:
    if baseline == "zero":
        # Scaling at the gates lets all points share the first linear map, and sparse features stay sparse.
        program = field.program()
        leaves = program.leaves()

        def run(scale: Tensor) -> Tensor:
            return program.run(leaves, dict.fromkeys(program.plan.input_gates, lambda rows: rows * scale))

    else:
        program = field.program(as_recorded)
        starts = baseline_tensors(field, program.feeds, baseline)
        leaves = [(f.tensor - start).requires_grad_() for f, start in zip(program.feeds, starts, strict=True)]

        def run(scale: Tensor) -> Tensor:
            return program.run([start + scale * leaf for start, leaf in zip(starts, leaves, strict=True)])

    owners = (f.owners if f.entry_rows is None else f.owners[f.entry_rows] for f in program.feeds)
    return Path(field, program, run, leaves, list(map(copies_of, owners)))


def _edge_path(field: Field) -> Path:
    """The features stay whole on this path, and so do the self-loops that layers add."""
    program = field.program()
    gates = {step: program.open_gate(step, field.dtype) for step in program.plan.message_gates}
    on_edge = {
        step: to_tensor(field.places(step.value.site, step) < len(field.edges), field.device)
        for step in gates
    }

    def run(scale: Tensor) -> Tensor:
        factors = {step: torch.where(on_edge[step], gate * scale, 1) for step, gate in gates.items()}
        return program.run(overrides={step: scaling(step, factors[step]) for step in gates})

    return Path(field, program, run, list(gates.values()), [copies_of(field.keys_of(step)) for step in gates])


def _integrate(
    field: Field, make_path: Callable[[Field], Path], steps: int | None
) -> tuple[Program, list[Array], dict[str, Array]]:
    """The path's program, its scores, and each target's details."""
    path, counts = make_path(field), np.full(field.count, steps or FIRST_STEPS)
    remedy = f"Give fewer `steps` than {counts[0]}"
    require_affordable(field, path.program, 2 * BACKWARD_COST * int(counts[0]), remedy)
    scores, start = path.scores(gauss_legendre(int(counts[0]))), path.baseline_output()
    change = output_change(field.output, start)
    errors = path.sums(scores) - (field.output - start)
    incomplete = np.flatnonzero(np.abs(errors) > MOST_INCOMPLETENESS * change).tolist()
    for target in incomplete if steps is None else ():
        alone = path
        if field.count > 1:
            question = field.questions[target]
            alone = make_path(Field(field.context, [question], perturbed=True, progress=field.progress))
        # Finding the points takes about twice the work of integrating on them.
        affordable = field.context.settings.max_work // (3 * BACKWARD_COST * max(alone.program.size, 1))
        grid = adapted(alone.curve, _REFINED_INCOMPLETENESS * change[target], min(MOST_STEPS, affordable))
        refined, counts[target] = alone.scores(grid), len(grid.points)
        errors[target] = alone.sums(refined)[0] - (field.output - start)[target]
        for values, targets, own in zip(scores, path.targets, refined, strict=True):
            values[targets == target] = own
    complete = np.abs(errors) <= MOST_INCOMPLETENESS * change
    details = {"baseline_output": start, "completeness_error": errors, "steps": counts, "complete": complete}
    return path.program, scores, details


@register(
    "integrated_gradients",
    title="Integrated gradients",
    paper="Sundararajan et al. 2017",
    meaning="What each node and edge adds to the output as it is faded in from the baseline.",
    settings=PathSettings,
    needs=(needs.derivative,),
    takes_many=True,
)
def integrated_gradients(field: Field, settings: PathSettings) -> Scores:
    scores = Scores()
    with torch.no_grad():
        field.checked(field.program().run())
    features = partial(_feature_path, baseline=settings.baseline)
    program, numbers, details = _integrate(field, features, settings.steps)
    add_inputs(scores, field, program, numbers)
    if settings.edges and field.program().plan.message_gates:
        program, numbers, of_edges = _integrate(field, _edge_path, settings.steps)
        add_messages(scores, field, program.plan.message_gates, numbers)
        scores.self_scores = None
        details |= {f"edge_{name}": values for name, values in of_edges.items()}
    rows = zip(*(values.tolist() for values in details.values()), strict=True)
    scores.details = [dict(zip(details, row, strict=True)) for row in rows]
    return scores
