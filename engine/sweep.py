"""One run of a program forwards and one back, without autograd, whose overhead would be most of a click."""

from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch import Tensor

from .plan import Step
from .program import Program
from .pulls import Pull


def accumulate(slopes: dict[int, Tensor], slot: int, slope: Tensor, like: Tensor) -> None:
    if slope.shape != like.shape:
        slope = slope.sum_to_size(like.shape)
    if slope.dtype is not like.dtype:
        slope = slope.to(like.dtype)
    slopes[slot] = slopes[slot] + slope if slot in slopes else slope


@torch.inference_mode()
def sweep(
    program: Program, direction: Tensor, wanted: Collection[int], pulls: Mapping[Step, Pull] = {}
) -> tuple[list[Any], list[Tensor]]:
    """All slots, and the gradient of `outputs · direction` at the `wanted` ones. `pulls` override steps'."""
    values, first = program.trace(), min(wanted, default=0)
    slopes = {program.plan.output: direction}
    for step in program.plan.backwards:
        if step.slot <= first:
            break
        if (slope := slopes.get(step.slot) if step.slot in wanted else slopes.pop(step.slot, None)) is None:
            continue
        pull, operands = pulls.get(step, step.pull), step.read(values)
        for position in step.smooth:
            pulled = pull(position, slope, values[step.slot], *operands)
            accumulate(slopes, step.operands[position], pulled, operands[position])
    return values, [slopes[slot] if slot in slopes else torch.zeros_like(values[slot]) for slot in wanted]
