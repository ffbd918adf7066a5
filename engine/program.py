"""A plan with its slots filled for some targets, ready to run."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import GlassgraphError
from .algebra import along
from .arrays import Array, ranges, rows_of, to_tensor, with_rows
from .plan import Inlet, Plan, Step
from .rows import Cut, Rows
from .taps import Source

Overrides = Mapping[Step, Callable[..., Tensor]]


@dataclass(frozen=True)
class Feed:
    """The part of an input that the targets depend on."""

    source: Source
    slot: int
    tensor: Tensor
    """Its rows, or just their non-zeros."""
    owners: Array
    """The key of each row's node, edge or graph."""
    entry_rows: Array | None = None
    entry_columns: Array | None = None
    """Where each non-zero lies, for a sparse feed."""


class Program:
    def __init__(self, plan: Plan, cut: Cut) -> None:
        self.plan, self.cut, self.device = plan, cut, plan.device
        self.slots = plan.template.copy()
        for slot, fill in plan.fillers:
            self.slots[slot] = fill(cut)
        self.feeds = [self._feed(inlet) for inlet in plan.inlets]
        self.replaced: Overrides = {}

    def in_float64(self) -> "Program":
        def widen(content: Any) -> Any:
            return content.double() if torch.is_tensor(content) and content.is_floating_point() else content

        wide = copy.copy(self)
        wide.slots = list(map(widen, self.slots))
        wide.feeds = [replace(feed, tensor=wide.slots[feed.slot]) for feed in self.feeds]
        wide.replaced = {
            step: Tensor.double for step in self.plan.steps if step.value.name == "to" and step.value.real
        }
        return wide

    def _feed(self, inlet: Inlet) -> Feed:
        source: Source = inlet.value.site
        keys = self.keys(inlet.rows, inlet.value.shape[0])
        rows = rows_of(keys)
        owners = with_rows(keys, source.owners[rows])
        if inlet.sparse and source.nonzeros:
            starts, counts, columns, values = source.nonzeros
            counts = counts[rows]
            entries = ranges(starts[rows], counts)
            columns, entry_rows = columns[entries], np.arange(len(rows)).repeat(counts)
            parts = values[entries], columns, counts.cumsum() - counts, entry_rows
            self.slots[inlet.slot : inlet.slot + 4] = [to_tensor(part, self.device) for part in parts]
            return Feed(source, inlet.slot, self.slots[inlet.slot], owners, entry_rows, columns)
        self.slots[inlet.slot] = source.tensor.index_select(0, to_tensor(rows, self.device))
        return Feed(source, inlet.slot, self.slots[inlet.slot], owners)

    def keys(self, rows: Rows | None, count: int) -> Array:
        return np.arange(count) if rows is None else self.cut.keys(rows)

    def keys_of(self, step: Step) -> Array:
        """The (copy, row) key of each row of a step's result."""
        value = step.value
        return self.keys(step.rows, 1 if value.axis is None else value.shape[value.axis])

    @cached_property
    def size(self) -> int:
        return self.plan.size(self.cut)

    def trace(self) -> list[Any]:
        """Runs every step and returns all slots."""
        slots, replaced = self.slots.copy(), self.replaced
        for step in self.plan.steps:
            slots[step.slot] = replaced.get(step, step.function)(*step.read(slots))
        return slots

    def run(self, inputs: list[Tensor] | None = None, overrides: Overrides | None = None) -> Tensor:
        """The model's outputs, a row for each target. `inputs` take the place of the feeds' tensors."""
        slots = self.slots.copy()
        for feed, tensor in zip(self.feeds, inputs or (), strict=False):
            slots[feed.slot] = tensor.to(feed.tensor.dtype)
        return self._finish(slots, self.plan.steps, overrides or {})

    def resume(self, slots: list[Any], layer: int, overrides: Overrides) -> Tensor:
        """As `run`, with everything before a layer's messages taken from the slots of an earlier `trace`."""
        steps = [step for step in self.plan.steps if step.value.depth > layer]
        return self._finish(slots.copy(), steps, overrides)

    def _finish(self, slots: list[Any], steps: list[Step], overrides: Overrides) -> Tensor:
        replaced = {**self.replaced, **overrides}
        for step in steps:
            function = replaced.get(step) or step.in_place or step.function
            slots[step.slot] = function(*step.read(slots))
            for slot in step.frees:
                slots[slot] = None
        outputs: Tensor = slots[self.plan.output]
        return outputs

    def leaves(self) -> list[Tensor]:
        return [feed.tensor.detach().requires_grad_() for feed in self.feeds]

    def open_gate(self, step: Step, dtype: torch.dtype) -> Tensor:
        """Ones to scale a gate's rows by. Their gradient is each row's input × gradient."""
        return torch.ones(len(self.keys_of(step)), dtype=dtype, device=self.device, requires_grad=True)


def scaling(step: Step, factors: Tensor) -> Callable[[Tensor], Tensor]:
    """An override that multiplies each row at a gate by its factor."""
    shaped = along(factors, step.value.axis or 0, len(step.value.shape))
    return lambda tensor: tensor * shaped.to(tensor.dtype)


def gradient(total: Tensor, tensors: list[Tensor]) -> list[Tensor]:
    """The gradient of a sum, zero where it does not depend on a tensor."""
    if not total.requires_grad:
        return [torch.zeros_like(tensor) for tensor in tensors]
    try:
        return list(torch.autograd.grad(total, tensors, materialize_grads=True))
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        # The tape always has a derivative, but a model that runs itself may not.
        raise GlassgraphError(
            f"Autograd cannot differentiate the model ({str(error).partition('.')[0]}). "
            "Use gradient_x_input, or a method that needs no derivative, such as occlusion."
        ) from error
