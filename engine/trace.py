"""One output of one recording, with the plans that slice it."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from math import prod
from typing import Any, TypeVar

import torch
from torch import Tensor

from . import algebra, pulls
from .arrays import Array
from .graph import Graph, Span
from .hoisting import hoist
from .plan import Plan
from .rows import RowAlgebra
from .tape import Kind, Value, identity, ordered, rewrite, signal_path
from .taps import Source, Tap

T = TypeVar("T")
Variant = Callable[[Value], Value]


def as_recorded(root: Value) -> Value:
    return root


def as_table(value: Value, rows: int) -> Value:
    """The value with a row for each node, graph or link, and a column for each output."""
    table = algebra.reshape(value, (rows, prod(value.shape) // rows))
    return Value(Kind.MOVE, "output", table.shape, (table,), identity, 0, (0,), pull=pulls.unchanged)


def without_false_taps(root: Value) -> Value:
    """Drops the taps that turned out to be pooling, or the sums inside a hand-written softmax."""
    signal = set(signal_path(root))

    def change(old: Value, value: Value) -> Value:
        tap = value.site
        false = isinstance(tap, Tap) and (not tap.joins_nodes or (tap.inferred and old not in signal))
        return value.operands[0] if false else value

    return rewrite(root, change)


class Trace:
    def __init__(
        self, graph: Graph, root: Value, level: str, span: Span | None, device: torch.device
    ) -> None:
        self.graph, self.root, self.level, self.device = graph, root, level, device
        self.span = span
        """The node type that the output's rows are, in a node task."""
        self.outputs: Tensor
        """The model's own outputs on the whole graph, on the CPU."""
        self.opaque: str | None = None
        """Why the tape is one call of the model, with no view inside."""
        self.escapes = False
        """Whether that call leaves PyTorch, so that its derivative cannot be believed."""
        self.stand_in: Trace | None = None
        """A call of the model itself, where the inputs' values steer it."""
        self.link_is_replaceable = False
        self.values = ordered(root)
        self.depth = root.depth
        self._algebra = RowAlgebra(root.shape[0] if level == "graph" else None)
        self._known: dict[Hashable, Any] = {}

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """For facts about the model, which are the same for every target."""
        if key not in self._known:
            self._known.setdefault(key, compute())
        known: T = self._known[key]
        return known

    def plan(self, variant: Variant = hoist) -> Plan:
        return self.remember(variant, lambda: Plan(variant(self.root), self._algebra, self.device))

    @property
    def replayed(self) -> "Trace":
        """The trace to use when inputs are changed."""
        return self.stand_in or self

    @cached_property
    def output_rows(self) -> Array:
        return self.outputs.numpy()

    @cached_property
    def output_scale(self) -> float:
        return float(self.outputs.nan_to_num(0.0, 0.0, 0.0).abs().mean())

    @property
    def node_type(self) -> str | None:
        return self.span.key if self.span else None

    @property
    def why_no_messages(self) -> str:
        return self.opaque or "no operation of the model aggregates messages along the data's edges"

    @cached_property
    def signal(self) -> list[Value]:
        return signal_path(self.root)

    @cached_property
    def inputs(self) -> list[Value]:
        return [value for value in self.values if value.kind is Kind.INPUT]

    @cached_property
    def taps(self) -> list[Value]:
        return [value for value in self.values if isinstance(value.site, Tap)]

    @cached_property
    def columns(self) -> tuple[dict[Source, int], dict[str, int]]:
        """Each input's first column among the features of its level, and each level's width."""
        sources: list[Source] = [value.site for value in self.inputs]
        used = {source.attribute: source.width for source in sources}
        starts, widths = {}, dict.fromkeys(("node", "edge", "graph"), 0)
        filled: dict[object, int] = {}
        for attribute in dict.fromkeys([*self.graph.attributes, *used]):
            if attribute in used:
                place = (attribute.level, attribute.span)
                starts[attribute] = filled.get(place, 0)
                filled[place] = starts[attribute] + used[attribute]
                widths[attribute.level] = max(widths[attribute.level], filled[place])
        return {source: starts[source.attribute] for source in sources}, widths

    def column_names(self, level: str, key: Any, given: Sequence[str] | None) -> list[str]:
        """`given` names the first columns. The others are called after their attribute."""
        names = list(given or ())
        blocks = {
            start: source
            for source, start in self.columns[0].items()
            if source.attribute.level == level and source.attribute.span.key == key
        }
        for start, source in sorted(blocks.items()):
            name = source.attribute.name or "embedding"
            stem = "feature" if name in ("x", "edge_attr") else name
            for column in range(max(len(names) - start, 0), source.width):
                names.append(name if source.width == 1 and stem == name else f"{stem} {column}")
        return names

    @cached_property
    def consumers(self) -> dict[Value, list[Value]]:
        found: dict[Value, list[Value]] = {value: [] for value in self.values}
        for value in self.values:
            for operand in value.operands:
                found[operand].append(value)
        return found
