"""In-place writes, as every tensor that shares the written memory sees them.

1. A write is logged with its storage: where it went, and the value that it put there.
2. A tensor that is read later catches up with the log. Strides tell which of its entries each write covered,
   so it does not matter by which views either tensor was made.
3. Constants on the tape share memory with the model's tensors, so they are copied before a write.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from . import algebra
from .arrays import Array, to_tensor
from .rows import Index
from .tape import Value

MakeIndex = Callable[[Array, int], Index]


class Layout(NamedTuple):
    """Where a tensor's entries lie in its storage."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @classmethod
    def of(cls, tensor: Tensor) -> "Layout":
        return cls(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))

    def table(self, axis: int | None) -> Array:
        """The address of each entry, with a row for each position along `axis`, or else in one row."""
        addresses = np.array(self.offset)
        for dim in _rows_first(len(self.shape), axis):
            addresses = addresses[..., None] + np.arange(self.shape[dim]) * self.strides[dim]
        return addresses.reshape(1 if axis is None else self.shape[axis], -1)

    def axis_like(self, other: "Layout", axis: int | None) -> int | None:
        """The axis that steps through memory as `other`'s does."""
        stride = None if axis is None else other.strides[axis]
        alike = [dim for dim, own in enumerate(self.strides) if own == stride]
        return max(alike, key=self.shape.__getitem__, default=None)


class Write(NamedTuple):
    layout: Layout
    value: Value | None
    """None where the new numbers do not vary."""


@dataclass
class Log:
    writes: list[Write] = field(default_factory=list)
    constants: list[Value] = field(default_factory=list)

    def preserve_constants(self) -> None:
        for value in self.constants:
            assert value.tensor is not None
            value.tensor = value.tensor.clone()
        self.constants.clear()


class Memory:
    """The log of each storage, for as long as the storage lives."""

    def __init__(self) -> None:
        self._logs: WeakKeyDictionary[torch.UntypedStorage, Log] = WeakKeyDictionary()

    def log(self, tensor: Tensor) -> Log:
        if tensor.layout is not torch.strided:
            return Log()
        return self._logs.get(storage := tensor.untyped_storage()) or self._logs.setdefault(storage, Log())

    def writes(self, tensor: Tensor) -> list[Write]:
        log = self._logs.get(tensor.untyped_storage()) if tensor.layout is torch.strided else None
        return log.writes if log else []


def _rows_first(dimensions: int, axis: int | None) -> list[int]:
    return sorted(range(dimensions), key=lambda dim: dim != axis)


def _reordered(value: Value, dims: list[int]) -> Value:
    return value if dims == sorted(dims) else algebra.permute(value, dims)


def _overlap(ours: Array, theirs: Array) -> tuple[Array, Array] | None:
    """For two tables of addresses: their row for each of our rows, and the same for columns; −1 for none.

    None if what they share is not a block of whole rows and columns.
    """
    entries = np.full(max(ours.max(), theirs.max()) + 1, -1)
    entries[theirs.ravel()] = np.arange(theirs.size)
    found = entries[ours]
    rows = found.max(1) // theirs.shape[1]
    columns = np.where(found.max(0) < 0, -1, found.max(0) % theirs.shape[1])
    block = np.where((rows[:, None] < 0) | (columns < 0), -1, rows[:, None] * theirs.shape[1] + columns)
    return (rows, columns) if np.array_equal(found, block) else None


def seen_by(tensor: Tensor, old: Value, written: Layout, new: Value, make_index: MakeIndex) -> Value:
    """The value of `tensor`, which was `old`, once `new` lies at `written` in its storage."""
    layout = Layout.of(tensor)
    if layout == written:
        return new
    if not prod(layout.shape) or not prod(written.shape):
        return old
    axis = layout.axis_like(written, new.axis) if old.axis is None else old.axis
    axis = 0 if axis is None and new.axis is None and layout.shape else axis
    their_axis = written.axis_like(layout, axis) if new.axis is None else new.axis
    # Rows are kept apart where they can be, since that keeps receptive fields small.
    if (overlap := _overlap(layout.table(axis), written.table(their_axis))) is None:
        axis = their_axis = None
        overlap = _overlap(layout.table(None), written.table(None))
    assert overlap
    rows, columns = overlap
    if rows.max() < 0:
        return old

    count = 1 if their_axis is None else written.shape[their_axis]
    table = _reordered(new, _rows_first(len(written.shape), their_axis))
    table = algebra.reshape(table, (count, prod(written.shape) // count))
    if not np.array_equal(columns, np.arange(table.shape[1])):
        table = algebra.columns(table, to_tensor(np.maximum(columns, 0), tensor.device))
    if not np.array_equal(rows[rows >= 0], np.arange(count)):
        table = algebra.gather(table, 0, make_index(rows[rows >= 0], count))
    if rows.min() < 0:
        table = algebra.scatter(table, 0, make_index(np.flatnonzero(rows >= 0), len(rows)))

    dims = _rows_first(len(layout.shape), axis)
    shape, back = [layout.shape[dim] for dim in dims], np.argsort(dims).tolist()
    placed = _reordered(algebra.reshape(table, shape), back)
    covered = ((rows[:, None] >= 0) & (columns >= 0)).reshape(shape).transpose(back)
    if covered.all():
        return placed
    return algebra.choose(algebra.constant(to_tensor(covered.copy(), tensor.device)), placed, old)
