"""Works out what each axis of each tensor runs over, from how a journal's operations line them up.

Two axes that an operation aligns run over the same things. Starting from what PyG fixes, such as the entries
of `edge_index` being nodes, that tells a tensor of nodes from one of edges even when both are equally long.
"""

from itertools import product
from math import prod

import torch

from .journal import (
    BLANKS,
    GATHERS,
    MOVES,
    PARTS_OF_MATRIX,
    PERMUTES,
    PRODUCTS,
    RESHAPES,
    Entry,
    Lookup,
    Symbol,
)


class Axis:
    """A set of axes that run over the same things, as a union-find."""

    def __init__(self, *labels: str) -> None:
        self._parent: Axis | None = None
        self._labels = set(labels)
        self._wholes: list[Axis] = []

    @property
    def root(self) -> "Axis":
        root = self
        while root._parent:
            root = root._parent
        return root

    def join(self, other: "Axis") -> None:
        mine, theirs = self.root, other.root
        if mine is not theirs:
            theirs._parent = mine
            mine._labels |= theirs._labels
            mine._wholes += theirs._wholes

    def mark(self, label: str) -> None:
        self.root._labels.add(label)

    def lies_in(self, whole: "Axis") -> None:
        """For a part of a concatenation, which may run over other things than the rest does."""
        self.root._wholes.append(whole)

    @property
    def labels(self) -> set[str]:
        root = self.root
        return root._labels or {label for whole in root._wholes for label in whole.root._labels}


# An axis whose length the model's weights fix, and one that is only pooled by `batch`.
FIXED, POOLED = "fixed", "pooled"


class Axes:
    def __init__(self, entries: list[Entry], batches: list[Symbol]) -> None:
        self._axes: dict[Symbol, list[Axis]] = {}
        self._targets: dict[Symbol, Axis] = {}
        self._batches = set(batches)
        self._moved_from: dict[Symbol, set[Symbol]] = {}
        self.indexed: dict[Symbol, set[int]] = {}
        """For each integer tensor, the lengths of the axes that its entries have picked from."""
        self.held: list[tuple[Symbol, list[Axis]]] = []
        """Each use of a tensor that the model holds."""
        for entry in entries:
            self._follow(entry)

    def of(self, symbol: Symbol) -> list[Axis]:
        # A weight that is used twice does not make its two inputs alike, and neither does `batch`.
        if symbol.held:
            self.held.append((symbol, [Axis(FIXED) for _ in symbol.shape]))
            return self.held[-1][1]
        if symbol in self._batches:
            return [Axis(POOLED)]
        if symbol not in self._axes:
            self._axes[symbol] = [Axis() for _ in symbol.shape]
        return self._axes[symbol]

    def target(self, index: Symbol) -> Axis:
        """The axis that the entries of an integer tensor count along."""
        return self._targets.setdefault(index, Axis())

    def _pair(self, one: Symbol, other: Symbol, pairs: list[tuple[int, int]]) -> None:
        mine, theirs = self.of(one), self.of(other)
        for here, there in pairs:
            if one.shape[here] == other.shape[there] != 1:
                mine[here].join(theirs[there])

    def _broadcast(self, operand: Symbol, result: Symbol, skipped: int = 0) -> None:
        """Aligns two shapes at their ends, but for the last `skipped` axes."""
        common = min(len(operand.shape), len(result.shape))
        self._pair(operand, result, [(-axis, -axis) for axis in range(skipped + 1, common + 1)])

    def _follow(self, entry: Entry) -> None:
        name, results = entry.name, entry.results
        if entry.in_edge_utility or name in PARTS_OF_MATRIX:
            self._convert(entry)
            return
        if name == "arange":
            self.target(results[0]).join(self.of(results[0])[0])
        if not entry.operands or not results or name in BLANKS:
            return
        first, result = entry.operands[0], results[0]
        if name in MOVES and first.is_index:
            for operand, moved in product(entry.operands if name in ("cat", "stack") else [first], results):
                self.target(moved).join(self.target(operand))
                self._moved_from.setdefault(moved, set()).update(self._moved_from.get(operand, [operand]))
        if name in ("add", "sub") and result.is_index:
            # An id with an offset, such as where its graph begins in a batch, is still an id.
            for operand in entry.operands:
                self.target(result).join(self.target(operand))
        if entry.lookups:
            self._look_up(entry)
        elif entry.is_pointwise or name in ("expand", "repeat"):
            for operand in entry.operands:
                self._broadcast(operand, result)
        elif name in RESHAPES:
            starts = {prod(result.shape[:axis]): axis for axis, size in enumerate(result.shape) if size != 1}
            pairs = [(axis, starts.get(prod(first.shape[:axis]), -1)) for axis in range(len(first.shape))]
            self._pair(first, result, [pair for pair in pairs if pair[1] >= 0])
        elif name in PERMUTES:
            self._pair(first, result, [(old, new) for new, old in enumerate(permutation(entry))])
        elif name in ("cat", "stack"):
            self._concatenate(entry)
        elif name in PRODUCTS or name in ("linear", "cdist"):
            self._multiply(entry)
        elif name == "nonzero":
            for axis in self.of(first):
                self.target(result).join(axis)
        else:
            for result in results:
                gone = entry.axes or [] if len(result.shape) < len(first.shape) else []
                kept = [axis for axis in range(len(first.shape)) if axis not in gone]
                self._pair(first, result, list(zip(kept, range(len(result.shape)), strict=False)))

    def _convert(self, entry: Entry) -> None:
        """Edges that are put in another form still join the same nodes, and are still listed as they were."""
        nodes, edges = Axis(), Axis()
        for symbol in (*entry.operands, *entry.results):
            axes = self.of(symbol)
            if symbol.is_index:
                nodes.join(self.target(symbol))
            if symbol.is_sparse:
                for axis in axes[:2]:
                    nodes.join(axis)
            elif axes and entry.name not in BLANKS:
                edges.join(axes[-1 if symbol.is_index else 0])

    def _look_up(self, entry: Entry) -> None:
        table, lookups = entry.operands[0], entry.lookups
        axes = self.of(table)
        picked = [self._index(lookup, axes) for lookup in lookups]
        if entry.name not in GATHERS:
            self._broadcast(table, entry.results[0])
        moved = entry.results[0] if entry.name in GATHERS else entry.source
        if moved is None:
            return
        if entry.name == "gather" or entry.name.startswith("scatter"):
            self._broadcast(lookups[0].index, moved)
            others = [axis for axis in range(len(table.shape)) if axis != lookups[0].axis]
            self._pair(table, moved, [(axis, axis) for axis in others if axis < len(moved.shape)])
            return
        last = lookups[-1]
        after = last.axis + (len(last.index.shape) if last.index.dtype is torch.bool else 1)
        for indexed in picked:
            expected = [*axes[: lookups[0].axis], *indexed, *axes[after:]]
            if len(expected) == len(moved.shape):
                for axis, own, size in zip(expected, self.of(moved), moved.shape, strict=True):
                    if size != 1:
                        axis.join(own)

    def _index(self, lookup: Lookup, axes: list[Axis]) -> list[Axis]:
        """Ties an index to its table. Returns the axes that take the place of the indexed ones."""
        own = self.of(lookup.index)
        if lookup.index.dtype is not torch.bool:
            axes[lookup.axis].join(self.target(lookup.index))
            for origin in self._moved_from.get(lookup.index, [lookup.index]):
                self.indexed.setdefault(origin, set()).add(lookup.table.shape[lookup.axis])
            return own
        for axis, masked in zip(axes[lookup.axis :], own, strict=False):
            axis.join(masked)
        return own if len(own) == 1 else [Axis()]

    def _concatenate(self, entry: Entry) -> None:
        result = entry.results[0]
        along = entry.arguments["dim"] % len(result.shape)
        others = [axis for axis in range(len(result.shape)) if axis != along]
        for position, part in enumerate(entry.operands):
            if entry.name == "stack":
                self._pair(part, result, list(enumerate(others)))
            elif len(part.shape) == len(result.shape):
                self._pair(part, result, [(axis, axis) for axis in others])
                own, whole = self.of(part)[along], self.of(result)[along]
                # Layers append their self-loops, so the whole runs over what its first part does.
                own.lies_in(whole) if position or part.shape[along] == 1 else own.join(whole)

    def _multiply(self, entry: Entry) -> None:
        result, by_rows = entry.results[0], entry.name in ("linear", "cdist")
        left, right = entry.operands[:2] if by_rows else entry.factors
        if not left.shape or not right.shape:
            return
        flat = len(right.shape) == 1
        self._pair(left, right, [(-1, -1 if by_rows or flat else -2)])
        if flat:
            self._pair(left, result, [(axis, axis) for axis in range(len(result.shape))])
            return
        self._broadcast(left, result, skipped=1)
        self._broadcast(right, result, skipped=2)
        self._pair(right, result, [(-2 if by_rows else -1, -1)])


def permutation(entry: Entry) -> list[int]:
    """For each axis of the result of a permute or a transpose, the operand's axis."""
    count = len(entry.operands[0].shape)
    order = [axis % count for axis in entry.arguments.get("dims", range(count))]
    if entry.name != "permute" and count > 1:
        one, other = entry.arguments.get("dim0", 0), entry.arguments.get("dim1", 1)
        order[one], order[other] = order[other], order[one]
    return order
