"""Slices a tape: which rows of each value the targets need, and the steps that compute just those.

1. Walk backwards from the output. A gather needs the rows that it reads, a scatter those that feed it, and
   any other step the same rows of its operands. A step that mixes rows needs them all.
2. Lay the steps out over numbered slots. Slots that depend on the targets (indices, and rows of constants)
   get a function that fills them from a `Cut`.

Degrees and other constants come from the whole graph, so the result is exact.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from . import pulls
from .algebra import picked
from .arrays import Array, rows_of, to_tensor
from .pulls import Pull
from .rows import TARGETS, Cut, Index, RowAlgebra, Rows
from .tape import Kind, Value, ordered, signal_path
from .taps import Source, Tap

_IN_PLACE: dict[str, Callable[..., Tensor]] = {"add": Tensor.add_, "relu": torch.relu_}


@dataclass(eq=False, slots=True)
class Step:
    value: Value
    function: Callable[..., Tensor]
    operands: tuple[int, ...]
    slot: int
    rows: Rows | None
    """None: all rows."""
    signal: bool
    pull: Pull
    smooth: tuple[int, ...]
    """The positions of the operands that a gradient flows to."""
    in_place: Callable[..., Tensor] | None = None
    """Does the same by writing to the first operand, which nothing else reads."""
    frees: tuple[int, ...] = ()
    """The slots that no later step reads."""
    read: Callable[[list[Any]], Sequence[Any]] = field(init=False)
    """Takes the operands out of the slots."""

    def __post_init__(self) -> None:
        first, *rest = self.operands or [0]
        self.read = itemgetter(first, *rest) if rest else itemgetter(slice(first, first + len(self.operands)))


@dataclass(frozen=True)
class Inlet:
    """Where an input enters. A sparse one takes four slots: non-zeros, columns, row starts and rows."""

    value: Value
    rows: Rows | None
    slot: int
    sparse: bool

    @property
    def row_size(self) -> int:
        nonzeros = self.value.site.nonzeros if self.sparse else None
        return 1 + len(nonzeros[2]) // len(nonzeros[0]) if nonzeros else self.value.row_size


def _sparse_project(entries: Tensor, weight: Tensor, columns: Tensor, starts: Tensor, _: Tensor) -> Tensor:
    return torch.embedding_bag(weight, columns, starts, False, 0, False, entries)[0]


def _sparse_pull(
    _position: int, slope: Tensor, _result: Tensor, _entries: Tensor, *operands: Tensor
) -> Tensor:
    pulled: Tensor = torch.ops.aten._embedding_bag_per_sample_weights_backward.default(slope, *operands, 0)
    return pulled


class Plan:
    def __init__(self, root: Value, algebra: RowAlgebra, device: torch.device) -> None:
        self.root, self.device, self._algebra = root, device, algebra
        self.template: list[Any] = []
        self.fillers: list[tuple[int, Callable[[Cut], Any]]] = []
        """No filler may refer to the plan: in a cycle, its tensors would wait for the garbage collector."""
        self.inlets: list[Inlet] = []
        self.steps: list[Step] = []
        self.step_of: dict[Value, Step] = {}
        self._slots: dict[object, int] = {}
        values = [value for value in ordered(root) if value.kind is not Kind.CONSTANT]
        self._signal = set(signal_path(root))
        self.rows = self._needs(values)
        self._sparse = self._sparse_inputs(values)
        for value in values:
            self._emit(value)
        self.step_at = {step.slot: step for step in self.steps}
        self.output = self.steps[-1].slot
        self.backwards = [step for step in reversed(self.steps) if step.smooth]
        self._economise()
        gates = [step for step in self.steps if step.value.kind is Kind.GATE]
        self.message_gates = [step for step in gates if isinstance(step.value.site, Tap)]
        self.input_gates = [step for step in gates if isinstance(step.value.site, Source)]
        self.scored = [inlet.slot for inlet in self.inlets] + [step.slot for step in self.message_gates]
        """The slots of the inputs, and then of the messages."""
        self.sites = [(i.value, i.rows) for i in self.inlets] + [
            (s.value, s.rows) for s in self.message_gates
        ]
        self.widest_projection = max((v.shape[1] for v in values if v.name == "project"), default=1)
        self.separable = all(rows is not None for value, rows in self.rows.items() if value.varies)
        """Whether several targets can be computed side by side, each on rows of its own."""

    def _economise(self) -> None:
        """Memory that is reused is still in the CPU's caches."""
        readers = Counter(slot for step in self.steps for slot in step.operands)
        last_reader = {slot: step for step in self.steps for slot in step.operands if slot in self.step_at}
        for slot, step in last_reader.items():
            step.frees += (slot,)
        for step in self.steps:
            value, earlier = step.value, self.step_at.get(step.operands[0])
            # No backward pass needs the results of these.
            if earlier and earlier.value.name in ("linear", "add") and readers[earlier.slot] == 1:
                constants = [operand.tensor for operand in value.operands[1:]]
                alike = all(c is not None and c.dtype is torch.float32 for c in constants)
                if alike and value.shape == earlier.value.shape and earlier.value.real:
                    step.in_place = _IN_PLACE.get(value.name)

    @cached_property
    def _row_sizes(self) -> dict[Rows | None, int]:
        sizes: dict[Rows | None, int] = {}
        for step in self.steps:
            size = prod(step.value.shape) if step.rows is None else step.value.row_size
            sizes[step.rows] = sizes.get(step.rows, 0) + size
        return sizes

    def size(self, cut: Cut) -> int:
        """How many numbers one run computes."""
        return sum(size * (len(cut.keys(rows)) if rows else 1) for rows, size in self._row_sizes.items())

    def _wanted(self, value: Value, rows: Rows | None, axis: int | None) -> Rows | None:
        """The rows of an operand, along `axis`, that it takes to compute `rows` of `value`."""
        if rows is None or axis is None:
            return None
        if value.index is None:
            return rows
        return (self._algebra.feeding if value.scatters else self._algebra.read_by)(rows, value.index)

    def _needs(self, values: list[Value]) -> dict[Value, Rows | None]:
        requests: dict[Value, list[Rows | None]] = {self.root: [TARGETS]}
        needs = {}
        for value in reversed(values):
            sets = [rows for rows in requests[value] if rows]
            rows = needs[value] = self._algebra.union(sets) if len(sets) == len(requests[value]) else None
            for operand, axis in zip(value.operands, value.operand_axes, strict=True):
                wanted = self._wanted(value, rows, axis) if axis == operand.axis else None
                requests.setdefault(operand, []).append(wanted)
        return needs

    def _sparse_inputs(self, values: list[Value]) -> set[Value]:
        projections = [value for value in values if value.name == "project"]
        used_densely = {o for value in values if value.name != "project" for o in value.operands}
        sparse = {value.operands[0] for value in projections} - used_densely
        sparse = {value for value in sparse if value.site.nonzeros}
        for value in projections:
            if value.operands[0] in sparse:
                self.rows[value] = self.rows[value.operands[0]]
        return sparse

    def _slot(self, key: object, content: Any = None, fill: Callable[[Cut], Any] | None = None) -> int:
        if key not in self._slots:
            self._slots[key] = len(self.template)
            # Tensors from the recording cannot be saved for a backward pass; their clones can.
            self.template.append(
                content.clone() if torch.is_tensor(content) and content.is_inference() else content
            )
            if fill:
                self.fillers.append((self._slots[key], fill))
        return self._slots[key]

    def _positions(self, key: object, compute: Callable[[Cut], Array]) -> int:
        device = self.device
        return self._slot(key, fill=lambda cut: to_tensor(cut.remember(key, lambda: compute(cut)), device))

    def _operand(self, operand: Value, axis: int | None, wanted: Rows | None) -> int:
        """The slot that holds exactly the `wanted` rows of an operand."""
        if (tensor := operand.tensor) is not None:
            if wanted is None or axis is None:
                return self._slot(operand, tensor)
            device = self.device
            return self._slot(
                (operand, axis, wanted),
                fill=lambda cut: tensor.index_select(axis, to_tensor(rows_of(cut.keys(wanted)), device)),
            )
        have = self.rows[operand]
        if wanted is None or axis is None or have is wanted:
            return self._slots[operand]
        if (key := (operand, axis, wanted)) not in self._slots:
            positions = self._positions(
                ("within", wanted, have), lambda cut: cut.locate(cut.keys(wanted), have)
            )
            subset = picked(operand, "subset", axis, operand.shape, None)
            self._add(subset, key, (self._slots[operand], positions), wanted, operand in self._signal)
        return self._slots[key]

    def _add(
        self, value: Value, key: object, operands: tuple[int, ...], rows: Rows | None, signal: bool
    ) -> Step:
        flows = value.real and value.kind is not Kind.FLAT
        smooth = tuple(
            position for position, operand in enumerate(value.operands) if flows and operand.smooth
        )
        pull = value.pull or pulls.by_autograd(value.function)
        self.steps.append(
            step := Step(value, value.function, operands, self._slot(key), rows, signal, pull, smooth)
        )
        return step

    def _emit(self, value: Value) -> None:
        rows = self.rows[value]
        if value.kind is Kind.INPUT:
            self.inlets.append(Inlet(value, rows, self._slot(value), value in self._sparse))
            for part in ("columns", "starts", "rows"):
                self._slot((value, part))
            return
        first = value.operands[0]
        sparse = value.name == "project" and first in self._sparse
        if sparse:
            weight = value.operands[1].tensor
            assert weight is not None
            entries = self._slots[first]
            operands: tuple[int, ...] = (
                entries,
                self._slot((value, "weight"), weight.t().contiguous()),
                *range(entries + 1, entries + 4),
            )
        elif value.index is None:
            pairs = zip(value.operands, value.operand_axes, strict=True)
            operands = tuple(self._operand(operand, axis, rows) for operand, axis in pairs)
        else:
            operands = self._routed(value, value.index, rows)
        step = self.step_of[value] = self._add(value, value, operands, rows, value in self._signal)
        if sparse:
            step.function, step.pull = _sparse_project, _sparse_pull

    def _routed(self, value: Value, index: Index, rows: Rows | None) -> tuple[int, ...]:
        operand = value.operands[0]
        if rows is None:
            slots = self._operand(operand, None, None), self._slot(index, to_tensor(index.rows, self.device))
            return (*slots, self._slot((index, "size"), index.size)) if value.scatters else slots
        if value.scatters:
            feeding = self._algebra.feeding(rows, index)
            positions = self._positions(
                ("route", feeding, index, rows), lambda cut: cut.locate(cut.through(feeding, index), rows)
            )
            size = self._slot((rows, "size"), fill=lambda cut: len(cut.keys(rows)))
            return self._operand(operand, value.axis, feeding), positions, size
        have = self.rows.get(operand)
        positions = self._positions(
            ("route", rows, index, have), lambda cut: cut.locate(cut.through(rows, index), have)
        )
        return self._operand(operand, None, None), positions
