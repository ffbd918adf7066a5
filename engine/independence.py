"""Proves that nothing crosses between graphs that run as one batch.

1. The model runs on one graph, and on that graph beside another. An axis that grows from the first run to the
   second runs over nodes, edges or graphs.
2. Every operation must keep such an axis's rows apart, or move them only by the graph's own ids, which never
   lead from one graph to another. A largest degree, a padding, or a node's number used as a value all fail.
3. A size that the model reads in Python leaves no operation behind. But it changes the run's signature, the
   list of its operations and their plain arguments, so each later batch must have the proven signature.
"""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from ..errors import GlassgraphError
from .inference import UNSIGNED, Signature
from .journal import (
    BLANKS,
    COPIES,
    GATHERS,
    LOOKALIKES,
    MOVES,
    PARTS_OF_MATRIX,
    PERMUTES,
    PRODUCTS,
    RESHAPES,
    Entry,
    Journal,
    Symbol,
)
from .runner import Runner
from .schema import Schema

_FREE = RESHAPES | COPIES | PERMUTES | BLANKS | LOOKALIKES | {"cat", "expand", "repeat", "stack"}
_VIEWS = RESHAPES | UNSIGNED
_COMPARISONS = frozenset({"eq", "ge", "gt", "le", "lt", "ne"})
# These work on each row of their first operand alone.
_BY_ROW = frozenset(
    "adaptive_max_pool2d avg_pool2d convolution hardsigmoid hardswish hardtanh leaky_relu "
    "log_sigmoid_forward max_pool2d_with_indices native_group_norm prelu rrelu softplus threshold".split()
)
_MOST_PROOFS, _MOST_BLOCKS = 16, 1024
SMALL = 128
"""Up to this many nodes or edges, a graph is cheap to run alone."""

logger = logging.getLogger(__name__)


class Crossing(Exception):
    """An operation that may let one graph affect another."""


@dataclass
class Proof:
    depth: float
    """How many edges away the structure can change a constant: 1 for a degree, infinite for a size."""
    refuted: bool = False
    _checked: tuple[set[int], set[int]] = field(default_factory=lambda: (set(), set()))
    """The numbers of nodes, and of edges, for which a graph has been run alone."""

    def has_checked(self, size: Sequence[int]) -> bool:
        """Whether graphs with this many nodes, and with this many edges, have been run alone.

        Code can branch on a size without leaving an operation behind.
        """
        return _size_class(size[0]) in self._checked[0] and _size_class(size[1]) in self._checked[1]

    def stands(self, size: Sequence[int], same_signature: bool, agrees: bool) -> bool:
        """Takes note of how a graph did alone, and says whether the proof covers it."""
        if same_signature and agrees:
            for count, checked in zip(size, self._checked, strict=True):
                checked.add(_size_class(count))
        self.refuted |= same_signature and not agrees
        return same_signature and agrees


def _size_class(count: int) -> int:
    """Large graphs are dear to run alone, so their sizes are told apart only to within a tenth."""
    return count if count < SMALL else SMALL + int(10 * math.log(count / SMALL))


class Proofs:
    """The proof of each signature, or None where there is none."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Proof | None] = {}
        self._lock = threading.Lock()

    def get(self, signature: Hashable, attempt: Callable[[], Proof | None]) -> Proof | None:
        with self._lock:
            if signature not in self._known:
                if len(self._known) == _MOST_PROOFS:
                    del self._known[next(iter(self._known))]
                self._known[signature] = attempt()
            proof = self._known[signature]
        return None if proof is None or proof.refuted else proof


def attempt(
    runner: Runner, graphs: Callable[[], tuple[Any, Any]], schema: Schema, signature: Signature
) -> Proof | None:
    """`graphs` gives one graph, and a batch of it and another. Both must run with the given signature."""
    try:
        single, double = (runner.journal(data)[0] for data in graphs())
        if single.signature != signature:
            raise Crossing("the model reads the size of its input")
        return prove(single, double, schema)
    except (Crossing, GlassgraphError) as reason:
        logger.debug("Graphs run one at a time: %s", reason)
        return None


def prove(single: Journal, double: Journal, schema: Schema) -> Proof:
    """From the journals of one graph and of a batch of two. Raises `Crossing` if there is no proof."""
    if single.signature != double.signature:
        raise Crossing("the model reads the size of its input")
    walk = _Walk(single, double, schema)
    for entry, twin in _paired(single.entries, double.entries):
        walk.step(entry, twin) if twin else walk.convert(entry)
    if any(symbol in walk.rows for symbol in single.exits):
        raise Crossing("the model takes numbers out of PyTorch")
    return Proof(max(walk.hops.values(), default=0))


def _paired(entries: list[Entry], twins: list[Entry]) -> Iterator[tuple[Entry, Entry | None]]:
    """Passes over the views that only one of the runs has, where one of its axes has length one."""
    one, two = deque(entries), deque(twin for twin in twins if not twin.in_edge_utility)
    while one and two:
        if one[0].in_edge_utility:
            yield one.popleft(), None
        elif one[0].name == two[0].name:
            yield one.popleft(), two.popleft()
        elif (ahead := next((run for run in (one, two) if run[0].name in _VIEWS), None)) is not None:
            ahead.popleft()
        else:
            raise Crossing("the model reads the size of its input")
    if any(entry.name not in _VIEWS and not entry.in_edge_utility for entry in one + two):
        raise Crossing("the model reads the size of its input")


class _Walk:
    def __init__(self, single: Journal, double: Journal, schema: Schema) -> None:
        self.rows: dict[Symbol, set[int]] = {}
        """For each tensor that depends on the graphs, its axes that grow with them."""
        self.hops: dict[Symbol, float] = {}
        self._ids: dict[Symbol, set[int]] = {}
        """For a tensor of ids, the lengths in the double run of the axes that they may count along."""
        self._features: set[Symbol] = set()
        self._counts: set[Symbol] = set()
        self._matrices: set[Symbol] = set()
        self._twins: dict[Symbol, Symbol] = {}
        self._graph_ids: set[Symbol] = set()
        self._blocks: set[Symbol] = set()
        self._converted: set[Symbol] = set()
        lengths = {
            level: {each[level] for each in double.counts if level in each} for level in ("node", "edge")
        }
        for key, symbol in single.inputs.items():
            self._meet(symbol, double.inputs[key])
            meaning, name = schema.meanings.get(key), key[1]
            role = meaning.role if meaning else None
            if name in ("edge_index", "edge_label_index") or role == "node_ids":
                self._ids[symbol] = lengths["node"]
            elif role == "edge_ids":
                self._ids[symbol] = lengths["edge"]
            elif name == "batch":
                self._ids[symbol] = {2}
                self._graph_ids.add(symbol)
            elif name == "ptr":
                self._ids[symbol] = set()
            elif role == "adjacency":
                self._matrices.add(symbol)
            elif meaning and meaning.is_feature:
                self._features.add(symbol)
        self._node_counts = lengths["node"]
        self._follows_ids = bool(schema.named("node_ids", "edge_ids"))

    def _meet(self, symbol: Symbol, twin: Symbol) -> None:
        if len(symbol.shape) != len(twin.shape):
            # A batch of one graph has lost an axis to `squeeze`.
            grown = {0}
        else:
            pairs = enumerate(zip(symbol.shape, twin.shape, strict=True))
            # An empty axis, such as that of a graph's self-loops, may not be empty in another graph.
            grown = {axis for axis, (one, two) in pairs if one != two or not one}
        self._twins[symbol] = twin
        if grown:
            self.rows[symbol] = grown
        if symbol in self._converted and len(grown) > 1:
            self._matrices.add(symbol)
        elif symbol in self._converted and grown and symbol.is_index:
            self._ids[symbol] = self._node_counts

    def convert(self, entry: Entry) -> None:
        """For a step that puts edges in another form. What comes out holds ids, or is a matrix."""
        self._converted.update(entry.results)
        self._count_hops(entry)

    def step(self, entry: Entry, twin: Entry) -> None:
        if len(entry.results) != len(twin.results):
            raise Crossing("the model reads the size of its input")
        for symbol, other in zip(
            [*entry.operands, *entry.results], [*twin.operands, *twin.results], strict=False
        ):
            self._meet(symbol, other)
        if (
            entry.name == "mul"
            and len(entry.operands) == 1
            and entry.arguments["other"] != twin.arguments["other"]
        ):
            self._start_blocks(entry, twin.arguments["other"])
        elif entry.name in PARTS_OF_MATRIX and entry.operands[0] in self._matrices:
            self.convert(entry)
        elif not self._reads_count(entry) and any(s in self.rows for s in (*entry.operands, *entry.results)):
            if not self._keeps_apart(entry, twin):
                raise Crossing(f"`{entry.name}` may mix them")
            self._pass_on(entry)

    def _start_blocks(self, entry: Entry, factor: int) -> None:
        """A relation times the number of nodes is where that relation's block of rows begins."""
        [relations] = entry.operands
        if relations not in self.rows or relations in self._ids or factor not in self._node_counts:
            raise Crossing("the model reads the size of its input")
        self._blocks.update(entry.results)
        self._count_hops(entry)

    def _reads_count(self, entry: Entry) -> bool:
        """The largest id says how many there are. If it is used as more than a size, the signature shows."""
        operands = entry.operands
        if entry.name == "max" and len(operands) == 1 and operands[0] in self._ids and entry.axes is None:
            self._counts.update(entry.results)
            return True
        if not self._counts.intersection(operands):
            return False
        if entry.name not in ("add", "item", "_local_scalar_dense") or len(operands) > 1:
            raise Crossing(f"`{entry.name}` reads how many there are")
        self._counts.update(entry.results)
        return True

    def _keeps_apart(self, entry: Entry, twin: Entry) -> bool:
        name, operands, rows = entry.name, entry.operands, self.rows
        if any(len(rows.get(result, ())) > 1 for result in entry.results if result not in self._matrices):
            return False
        if not operands or name in BLANKS or name in LOOKALIKES:
            # Ones and zeros are the same everywhere, and a plain count is a list of ids.
            return name not in ("eye", "linspace", "logspace") and (
                name != "arange" or (entry.results[0].is_index and not entry.arguments.get("start"))
            )
        if entry.lookups:
            return self._blocks.isdisjoint(operands) and self._looks_up(entry)
        first, ids = operands[0], [operand in self._ids for operand in operands]
        if self._blocks.intersection(operands):
            return name == "add" and sorted(ids) == [False, True]
        if any(ids) and name not in MOVES:
            return name in _COMPARISONS and len(ids) == 2 and all(ids)
        if any(ids) and not (all(ids) and all(result.is_index for result in entry.results)):
            return False
        if name in PRODUCTS:
            left, right = entry.factors
            if left in self._matrices:
                return rows.get(right) == {0}
            return len(left.shape) - 1 not in rows.get(left, ()) and all(r in rows for r in entry.results)
        if self._matrices.intersection(operands) or not all(result in rows for result in entry.results):
            return False
        if name in _FREE or entry.is_pointwise:
            return bool(entry.results)
        if name == "slice" and twin.results[0].shape == twin.operands[0].shape:
            return True
        if name == "nonzero":
            return len(first.shape) == 1
        own = rows.get(first, set())
        if name == "mkldnn_rnn_layer":
            # Its input is steps × sequences × channels.
            return own == {1}
        if any(operand in rows for operand in operands[1:]) or not own:
            return False
        if entry.axes is not None:
            return not own.intersection(entry.axes) and name != "unique_dim"
        if name in ("layer_norm", "linear", "one_hot", "constant_pad_nd"):
            mixed = len(entry.arguments.get("normalized_shape", [0] * (name == "linear")))
            return max(own) < len(first.shape) - max(mixed, len(entry.arguments.get("pad", ())) // 2)
        return own == {0} and (name in _BY_ROW or (name == "batch_norm" and not entry.arguments["training"]))

    def _looks_up(self, entry: Entry) -> bool:
        table, source = entry.operands[0], entry.source
        if table in self._matrices or (source in self._ids and table not in self._ids):
            return False
        if not all(result in self.rows for result in entry.results):
            return False
        for lookup in entry.lookups:
            index, grows = lookup.index, lookup.axis in self.rows.get(table, ())
            if index.dtype is torch.bool:
                fits = index in self.rows if grows else index not in self.rows
            elif grows:
                length = self._twins[table].shape[lookup.axis]
                fits = length in self._ids.get(index, ())
            else:
                fits = index not in self._ids
            if not fits:
                return False
        return True

    def _pass_on(self, entry: Entry) -> None:
        name, operands = entry.name, entry.operands
        if name in BLANKS or name in LOOKALIKES:
            return
        for result in entry.results:
            if name == "arange":
                self._ids[result] = {self._twins[result].shape[0]}
            elif self._blocks.intersection(operands):
                counts = next(self._ids[operand] for operand in operands if operand in self._ids)
                self._ids[result] = {count * blocks for count in counts for blocks in range(1, _MOST_BLOCKS)}
            elif name == "nonzero":
                self._ids[result] = {self._twins[operands[0]].shape[0]}
            elif name in MOVES and operands[0] in self._ids:
                parts = operands if name in ("cat", "stack") else operands[:1]
                # The two rows of a stack may count different things, as atoms and their molecules.
                combine = set.union if name == "stack" else set.intersection
                self._ids[result] = combine(*(self._ids[part] for part in parts))
                if self._graph_ids.intersection(parts):
                    self._graph_ids.add(result)
        self._count_hops(entry)

    def _count_hops(self, entry: Entry) -> None:
        name, operands = entry.name, entry.operands
        for result in entry.results:
            if self._features.intersection(operands) and result.dtype.is_floating_point:
                # The tape knows how far the features reach.
                self._features.add(result)
                continue
            hops = max((self.hops.get(operand, 0) for operand in operands), default=0)
            for lookup in entry.lookups:
                if lookup.index in self._graph_ids or (self._follows_ids and lookup.index in self._ids):
                    hops = math.inf
                elif name not in GATHERS and lookup.index in self._ids:
                    hops += 1
            self.hops[result] = hops + (name in PRODUCTS and entry.factors[0] in self._matrices)
            if entry.operation.in_place and result.base:
                self.hops[result.base] = max(self.hops.get(result.base, 0), self.hops[result])
