"""Methods that are one backward pass: sensitivity, gradient × input, and the two modified ReLU rules."""

from collections.abc import Callable
from functools import partial

from ..engine.arrays import to_array
from ..engine.field import Field
from ..engine.generic import RECTIFIERS
from ..engine.plan import Step
from ..engine.pulls import Pull
from ..engine.scores import Scores, add_scored
from ..engine.sweep import sweep
from ..engine.trace import as_recorded
from . import needs
from .method import MethodSettings, register

_one_pass = partial(register, cost="instant", perturbs=False, takes_many=True)


@_one_pass(
    "gradient_x_input",
    title="Gradient × input",
    paper="Shrikumar et al. 2016",
    meaning="A first-order estimate of how much each node and edge adds to the output.",
    needs=(needs.derivative,),
)
def gradient_x_input(field: Field, _: MethodSettings) -> Scores:
    program, scores = field.program(), Scores()
    plan = program.plan
    values, slopes = sweep(program, field.direction, plan.scored)
    field.checked(values[plan.output])
    products = [
        to_array(values[slot]) * to_array(slope) for slot, slope in zip(plan.scored, slopes, strict=True)
    ]
    add_scored(scores, field, program, products)
    return scores


def _squared_gradient(field: Field, activation: Callable[[Step], Pull] | None = None) -> Scores:
    program, scores = field.program(as_recorded), Scores()
    plan, pulls = program.plan, {}
    for step in plan.steps if activation else ():
        # Attention scores pass through activations too, but they are weights and not evidence.
        if activation and (step.value.name == "relu" or (step.signal and step.value.name in RECTIFIERS)):
            pulls[step] = activation(step)
    values, slopes = sweep(program, field.direction, plan.scored, pulls)
    field.checked(values[plan.output])
    add_scored(scores, field, program, list(map(to_array, slopes)), squared=True)
    return scores


_squared = partial(_one_pass, signed=False, unit="squared gradient")


@_squared(
    "sensitivity",
    title="Sensitivity",
    paper="Simonyan et al. 2014; Baldassarre & Azizpour 2019",
    meaning="How strongly a small change here would move the output, in either direction.",
    needs=(needs.derivative,),
)
def sensitivity(field: Field, _: MethodSettings) -> Scores:
    return _squared_gradient(field)


@_squared(
    "guided_backprop",
    title="Guided backpropagation",
    paper="Springenberg et al. 2015",
    meaning="Sensitivity along active neurons that raise the output.",
    needs=(needs.insight, needs.derivative),
)
def guided_backprop(field: Field, _: MethodSettings) -> Scores:
    def guided(step: Step) -> Pull:
        return lambda position, slope, *values: step.pull(position, slope.relu(), *values)

    return _squared_gradient(field, guided)


@_squared(
    "deconvolution",
    title="Deconvolution",
    paper="Zeiler & Fergus 2014",
    meaning="Sensitivity along neurons that would raise the output, active or not.",
    needs=(needs.insight, needs.derivative),
)
def deconvolution(field: Field, _: MethodSettings) -> Scores:
    return _squared_gradient(field, lambda _: lambda _position, slope, *_values: slope.relu())
