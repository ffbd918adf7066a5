"""How a maximum shares its relevance among its inputs. Each rule gives every input a weight."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .algebra import scatter_sum, ties
from .copies import chunks, require_affordable, side_by_side
from .field import Field
from .plan import Step
from .program import Program


@dataclass(frozen=True)
class Groups:
    """The inputs of one maximum step, grouped by the output that they compete for."""

    step: Step
    routing: list[Any]
    """A scatter's index and size."""

    def spread(self, per_group: Tensor) -> Tensor:
        return (
            per_group.index_select(self.step.value.axis or 0, self.routing[0]) if self.routing else per_group
        )

    def total(self, per_input: Tensor) -> Tensor:
        value = self.step.value
        if self.routing:
            return scatter_sum(per_input, value.axis or 0, *self.routing)
        return per_input.sum(value.dims, keepdim=True)


PoolingRule = Callable[[Groups, Tensor, Tensor], Tensor]


def winner(groups: Groups, inputs: Tensor, largest: Tensor) -> Tensor:
    return ties(inputs, groups.spread(largest))


def lp(p: float) -> PoolingRule:
    def weights(groups: Groups, inputs: Tensor, largest: Tensor) -> Tensor:
        # Scaled to at most one, or the power would overflow or vanish.
        scale = groups.spread(groups.step.function(inputs.abs(), *groups.routing))
        return torch.where(scale > 0, inputs.abs() / scale, 1) ** p

    return weights


def search(field: Field, program: Program, tolerance: float) -> PoolingRule:
    """An input shares if the output hardly moves when it stands in for the maximum. For one target."""

    @torch.no_grad()
    def weights(groups: Groups, inputs: Tensor, largest: Tensor) -> Tensor:
        step, spread = groups.step, groups.spread(largest)
        cells = torch.arange(largest.numel(), device=field.device).view(largest.shape)
        runners_up = (inputs > 0) & (inputs < spread)
        places, values = groups.spread(cells).expand_as(inputs)[runners_up], inputs[runners_up]
        require_affordable(field, program, len(values), 'Use pooling="lp"')

        def explained(place: Tensor, value: Tensor) -> Tensor:
            stand_in = torch.where(cells == place, value, largest)
            return field.explained(program.run(overrides={step: lambda *_: stand_in}))[0]

        output = float(field.output[0])
        moves = [
            side_by_side(explained, places[c], values[c]) - output
            for c in chunks(field, program, len(values))
        ]
        qualifies = inputs == spread
        if moves:
            qualifies[runners_up] = torch.cat(moves).abs() <= tolerance * abs(output)
        return torch.where(spread > 0, inputs * qualifies, qualifies.to(inputs.dtype))

    return weights
