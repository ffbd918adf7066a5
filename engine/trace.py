"""One output of one recording, with the plans that slice it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any, TypeVar

import torch
from torch import Tensor

from . import algebra, pulls
from .arrays import Array
from .graph import Graph, Span
from .hoisting import hoist
from .inference import Signature
from .plan import Plan
from .replay import replayed
from .rows import RowAlgebra
from .tape import Kind, Value, gathers_behind, identity, ordered, rewrite, signal_path
from .taps import Source, Tap

T = TypeVar("T")
Variant = Callable[[Value], Value]


def as_recorded(root: Value) -> Value:
    return root


def as_table(value: Value, rows: int) -> Value:
    """The value with a row for each node, graph or link, and a column for each output."""
    table = algebra.reshape(value, (rows, prod(value.shape) // rows))
    return Value(Kind.MOVE, "output", table.shape, (table,), identity, 0, (0,), pull=pulls.unchanged)


def without_false_taps(root: Value, *, is_dynamic: bool) -> Value:
    """Drops the taps that turned out to be pooling, or the sums inside a hand-written softmax."""
    signal = set(signal_path(root))

    def is_false(value: Value, tap: Tap) -> bool:
        if not tap.joins_nodes or (tap.is_hand_written and value not in signal):
            return True
        tables = [] if tap.follows_data else [gather.operands[0] for gather in gathers_behind(value)]
        if is_dynamic and tables:
            # Top-k pooling that keeps every node still puts them in another order.
            return not any(table.nodes for table in tables)
        # What is sent to the nodes may come from other things, such as clusters.
        return bool(tables) and not any(tap.aggregated_rows in table.shape for table in tables)

    def change(old: Value, value: Value) -> Value:
        return value.operands[0] if isinstance(old.site, Tap) and is_false(old, old.site) else value

    return rewrite(root, change)


def with_geometry_held(root: Value, graph: Graph) -> Value:
    """Marks the coordinates that layers have moved, as an EGNN's do, so that relevance passes them by."""
    shapes = {tuple(graph.tensor(a).shape) for a in graph.attributes if a.role == "coordinates"}

    def change(_: Value, value: Value) -> Value:
        fixed = [operand.tensor for operand in value.operands if operand.tensor is not None]
        moves = value.name == "add" and any(t.shape in shapes and bool((t != t[:1]).any()) for t in fixed)
        return replace(value, geometric=True) if moves else value

    held = rewrite(root, change) if shapes else root
    # If the moved coordinates are themselves the prediction, there is nothing else to explain.
    return root if held.geometric else held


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
        self.signature: Signature = ()
        self.precision = 0.0
        """The machine epsilon of a model that computes in fewer than 32 bits."""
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

    @cached_property
    def rounding(self) -> float:
        """How far rounding may move an output that is small beside the numbers that it is made from."""
        largest = float(self.outputs.nan_to_num(0.0, 0.0, 0.0).abs().max())
        signal = set(() if self.opaque else self.signal)
        with torch.inference_mode():
            for value, tensor in replayed(self.root) if signal else ():
                if value in signal and value.kind is Kind.SUM and tensor.numel():
                    # Far larger numbers stand for minus infinity, and mask an entry.
                    sizes = tensor.abs()
                    largest = max(largest, float(torch.where(sizes < 1e8, sizes, 0).max()))
        return largest * max(32 * torch.finfo(self.outputs.dtype).eps, 4 * self.precision)

    def first_row(self, member: int) -> int:
        """Where the predictions for one graph of a batch begin."""
        if self.level == "graph" or not member:
            return member
        return int(self.graph.starts[self.level == "edge"][member])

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
