"""Scales nodes' features, edges' messages or feature columns, and leaves degrees as they are."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from .algebra import scatter_sum
from .arrays import Array, rows_of, to_array, to_tensor, with_rows
from .copies import side_by_side
from .field import Field
from .graph import Level
from .plan import Step
from .program import Feed, scaling
from .taps import Source

Over = Literal["nodes", "edges", "features"]


class Masker:
    """A mask has a factor for each of the field's nodes, edges, feature columns, or edges in each layer.

    Self-loops that a layer adds are not the user's edges, and are never masked.
    """

    def __init__(self, field: Field) -> None:
        self.field, self.program = field, field.program()
        self._positions: dict[Step, Tensor] = {}

    def outputs(self, **masks: Tensor) -> Tensor:
        """Copies × targets × outputs, for masks that are named as in `run` and have a row a copy."""

        def run(*rows: Tensor) -> Tensor:
            return self.run(**dict(zip(masks, rows, strict=True)))

        return side_by_side(run, *masks.values())

    def run(
        self,
        nodes: Tensor | None = None,
        edges: Tensor | None = None,
        features: Tensor | None = None,
        messages: Tensor | None = None,
        graph_features: Tensor | None = None,
        zeroed: Collection[Level] = (),
    ) -> Tensor:
        """All features of the `zeroed` levels are masked."""
        program, inputs = self.program, None
        overrides: dict[Step, Callable[..., Tensor]] = {
            step: torch.zeros_like
            for step in (program.plan.input_gates if zeroed else ())
            if step.value.site.attribute.level in zeroed
        }
        if nodes is not None:
            for step in program.plan.input_gates:
                if step.value.site.attribute.level == "node":
                    overrides[step] = scaling(step, nodes.index_select(0, self._position(step)))
        if edges is not None:
            factors = torch.nn.functional.pad(edges, (0, 1), value=1.0)
            for step in program.plan.message_gates:
                overrides[step] = scaling(step, factors.index_select(0, self._position(step)))
        if messages is not None:
            factors = torch.nn.functional.pad(messages.view(self.field.reach.shape), (0, 1), value=1.0)
            for step in program.plan.message_gates:
                overrides[step] = scaling(
                    step, factors[step.value.depth - 1].index_select(0, self._position(step))
                )
        if features is not None or graph_features is not None:
            masks = {"node": features, "graph": graph_features}
            inputs = [
                self._without_columns(feed, masks.get(feed.source.attribute.level), overrides)
                for feed in program.feeds
            ]
        if nodes is None and inputs is None and not zeroed:
            return program.resume(self._unmasked, 0, overrides)
        return program.run(inputs, overrides)

    @cached_property
    def _unmasked(self) -> list[Any]:
        """What comes before the first messages is the same under every mask of those."""
        with torch.no_grad():
            return self.program.trace()

    def _position(self, step: Step) -> Tensor:
        """Where in a mask each row of a gate finds its factor."""
        if step not in self._positions:
            field, site = self.field, step.value.site
            if isinstance(site, Source):
                keys = self.program.keys_of(step)
                found = field.nodes.searchsorted(with_rows(keys, site.owners[rows_of(keys)]))
            else:
                found = np.minimum(field.places(site, step), len(field.edges))
            self._positions[step] = to_tensor(found, field.device)
        return self._positions[step]

    def _columns(self, feed: Feed) -> Array:
        """The feature column of each of a sparse feed's entries, or of each of a dense one's columns."""
        source = feed.source
        own = feed.entry_columns if feed.entry_columns is not None else source.columns
        columns: Array = self.field.trace.columns[0][source] + (
            np.arange(source.width) if own is None else own
        )
        return columns

    def _without_columns(
        self, feed: Feed, mask: Tensor | None, overrides: dict[Step, Callable[..., Tensor]]
    ) -> Tensor:
        if mask is None:
            return feed.tensor
        columns = to_tensor(self._columns(feed), self.field.device)
        factors = mask.index_select(0, columns)
        if feed.entry_rows is None:
            count = len(columns)
            grouped = feed.tensor.reshape(len(feed.tensor), count, feed.tensor.shape[1:].numel() // count)
            return (grouped * factors.unsqueeze(1)).reshape(feed.tensor.shape)

        # The usual sparse product cannot be batched over its entries.
        def project(
            entries: Tensor, weight: Tensor, own_columns: Tensor, starts: Tensor, rows: Tensor
        ) -> Tensor:
            return scatter_sum(
                weight.index_select(0, own_columns) * entries.unsqueeze(1), 0, rows, len(starts)
            )

        overrides |= {step: project for step in self.program.plan.steps if step.operands[0] == feed.slot}
        return feed.tensor * factors

    def used_columns(self, level: Level = "node") -> Array:
        """The feature columns that are not zero throughout the field."""
        used = np.zeros(self.field.trace.columns[1][level], dtype=bool)
        for feed in self.program.feeds:
            if feed.source.attribute.level == level and len(feed.tensor):
                columns, values = self._columns(feed), to_array(feed.tensor)
                if feed.entry_rows is None:
                    columns = columns[values.reshape(len(values), len(columns), -1).any(axis=(0, 2))]
                used[columns] = True
        return np.flatnonzero(used)
