"""Methods that are one backward pass: sensitivity, gradient × input, and the two modified ReLU rules."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ..engine.field import Field
from ..engine.lowering import RECTIFIERS
from ..engine.plan import Step
from ..engine.program import gradient, scaling
from ..engine.scores import Scores, add_inputs, add_messages, row_sums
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
    program = field.program()
    inputs, gates = (
        program.leaves(),
        {step: program.open_gate(step, field.dtype) for step in program.plan.message_gates},
    )
    explained = field.explained(
        program.run(inputs, {step: scaling(step, gate) for step, gate in gates.items()})
    )
    field.check(explained)
    gradients, scores = gradient(explained.sum(), [*inputs, *gates.values()]), Scores()
    add_inputs(
        scores, field, program, (feed.tensor * g for feed, g in zip(program.feeds, gradients, strict=False))
    )
    add_messages(scores, field, gates, gradients[len(inputs) :])
    return scores


def _squared_gradient(
    field: Field, activation: Callable[[Step], Callable[..., Tensor]] | None = None
) -> Scores:
    program = field.program(as_recorded)
    inputs, gates = program.leaves(), program.plan.message_gates
    # A fresh tensor at each tap, so that its gradient is the message's alone.
    overrides = {step: scaling(step, program.open_gate(step, field.dtype)) for step in gates}
    for step in program.plan.steps if activation else ():
        # Attention scores pass through activations too, but they are weights and not evidence.
        if activation and (step.value.name == "relu" or (step.signal and step.value.name in RECTIFIERS)):
            overrides[step] = activation(step)
    slots = program.trace(inputs, overrides)
    explained = field.explained(slots[program.plan.steps[-1].slot])
    field.check(explained)
    gradients, scores = gradient(explained.sum(), [*inputs, *(slots[step.slot] for step in gates)]), Scores()
    add_inputs(scores, field, program, gradients[: len(inputs)], squared=True)
    on_messages = zip(gates, gradients[len(inputs) :], strict=True)
    add_messages(scores, field, gates, (row_sums(g.square(), step.value.axis) for step, g in on_messages))
    return scores


def _positive_gradients_only(tensor: Tensor) -> Tensor:
    if tensor.requires_grad:
        tensor.register_hook(torch.relu)
    return tensor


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
    return _squared_gradient(
        field, lambda step: lambda *operands: _positive_gradients_only(step.function(*operands))
    )


@_squared(
    "deconvolution",
    title="Deconvolution",
    paper="Zeiler & Fergus 2014",
    meaning="Sensitivity along neurons that would raise the output, active or not.",
    needs=(needs.insight, needs.derivative),
)
def deconvolution(field: Field, _: MethodSettings) -> Scores:
    def unblocked(step: Step) -> Callable[..., Tensor]:
        return lambda z, *rest: _positive_gradients_only(step.function(z.detach(), *rest) + (z - z.detach()))

    return _squared_gradient(field, unblocked)
