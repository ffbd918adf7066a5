"""A list of every operation of one forward pass, with the shapes of its tensors and none of their numbers.

The tape holds only what depends on features. The journal also holds what the model does with the graph's
structure, so it shows what each input is used for, and whether anything crosses between graphs.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any
from weakref import proxy

import torch
from torch import Tensor
from torch_geometric.data import Batch

from .calls import Operation, describe
from .inference import Inference
from .precision import as_called
from .schema import counts_of

# Written out, these would lose the meaning that their name has.
_KEPT_WHOLE = frozenset(
    "_sparse_mm batch_norm cdist item layer_norm linear matmul one_hot pairwise_distance prelu "
    "rrelu scaled_dot_product_attention to".split()
)
RESHAPES = frozenset("_reshape_alias _unsafe_view squeeze unsqueeze view".split())
COPIES = frozenset("_to_copy alias clone detach lift_fresh to".split())
PERMUTES = frozenset({"permute", "t", "transpose"})
MOVES = (
    RESHAPES
    | COPIES
    | PERMUTES
    | frozenset(
        "cat expand flip gather index index_select masked_select repeat select slice split split_with_sizes "
        "stack unbind".split()
    )
)
GATHERS = frozenset({"embedding", "gather", "index", "index_select"})
SCATTERS = frozenset(
    "index_add index_copy index_fill index_put index_reduce scatter scatter_add scatter_reduce".split()
)
PRODUCTS = frozenset("_sparse_addmm _sparse_mm addmm baddbmm bmm dot matmul mm mv".split())
PARTS_OF_MATRIX = frozenset(
    "_indices _values ccol_indices col_indices crow_indices indices row_indices values".split()
)
# These read only the shape, the type or the device of their tensor.
BLANKS = frozenset("new_empty new_full new_ones new_zeros".split())
LOOKALIKES = frozenset("empty_like full_like ones_like zeros_like".split())


@dataclass(eq=False, slots=True)
class Symbol:
    """Stands for one tensor."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    is_sparse: bool = False
    held: bool = False
    """Whether the model had it before the call, as a weight or in any other way."""
    base: "Symbol | None" = None
    """The tensor that it is a view of."""

    @classmethod
    def of(cls, tensor: Tensor, **rest: Any) -> "Symbol":
        return cls(tuple(tensor.shape), tensor.dtype, tensor.layout is not torch.strided, **rest)

    @property
    def is_index(self) -> bool:
        return not self.dtype.is_floating_point and self.dtype is not torch.bool


@dataclass(frozen=True, slots=True)
class Lookup:
    """One index of a gather or a scatter, and the axis of the table that it runs over."""

    table: Symbol
    axis: int
    index: Symbol


@dataclass(slots=True)
class Entry:
    operation: Operation
    arguments: dict[str, Any]
    """By name, with a `Symbol` for each tensor."""
    results: list[Symbol]
    in_edge_utility: bool
    operands: list[Symbol] = field(init=False)

    def __post_init__(self) -> None:
        self.operands = list(_symbols(self.arguments.values()))

    @property
    def name(self) -> str:
        return self.operation.name

    @property
    def is_pointwise(self) -> bool:
        return self.operation.pointwise or self.name in ("copy", "fill", "masked_fill", "where", "zero")

    @property
    def axes(self) -> list[int] | None:
        """The axes of the first operand that the call names. None if it has no such argument."""
        key = next((key for key in ("dim", "dims") if key in self.arguments), None)
        if key is None or not self.operands:
            return None
        given, count = self.arguments[key], len(self.operands[0].shape)
        if given is None or given == []:
            return list(range(count))
        return [axis % count for axis in ([given] if isinstance(given, int) else given) if count]

    @property
    def lookups(self) -> list[Lookup]:
        if self.name not in GATHERS and self.name not in SCATTERS:
            return []
        table = self.operands[0]
        if self.name == "embedding":
            return [Lookup(table, 0, self.arguments["indices"])]
        if "indices" not in self.arguments:
            return [Lookup(table, axis, self.arguments["index"]) for axis in self.axes or ()]
        found, axis = [], 0
        for index in self.arguments["indices"]:
            if index is not None:
                found.append(Lookup(table, axis, index))
            axis += len(index.shape) if index is not None and index.dtype is torch.bool else 1
        return found

    @property
    def source(self) -> Symbol | None:
        """What a scatter writes."""
        given = (self.arguments.get(key) for key in ("src", "source", "values"))
        return next((symbol for symbol in given if isinstance(symbol, Symbol)), None)

    @property
    def factors(self) -> tuple[Symbol, Symbol]:
        """The two sides of a matrix product."""
        return self.operands[-2], self.operands[-1]


def _symbols(arguments: Any) -> Iterator[Symbol]:
    for argument in arguments:
        if isinstance(argument, Symbol):
            yield argument
        elif isinstance(argument, list):
            yield from _symbols(argument)


class _WatchedList(list[Any]):
    """Tells a journal when the model looks at its entries."""

    def __init__(self, entries: list[Any], journal: "Journal") -> None:
        super().__init__(entries)
        self._journal = proxy(journal)

    def _entries(self) -> list[Any]:
        self._journal.reads_words = True
        return list(super().__iter__())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._entries())

    def __getitem__(self, position: Any) -> Any:
        return self._entries()[position]

    def __contains__(self, entry: object) -> bool:
        return entry in self._entries()

    def __eq__(self, other: object) -> bool:
        return self._entries() == other

    def __ne__(self, other: object) -> bool:
        return self._entries() != other


class Journal(Inference):
    def __init__(self, data: Any) -> None:
        super().__init__()
        self.entries: list[Entry] = []
        self.exits: list[Symbol] = []
        """The tensors whose numbers went to NumPy or to a list."""
        self.reads_words = False
        """Whether the model looks into an attribute that a batch turns into a list, such as a name."""
        self._token = object()
        self._outside: dict[int, tuple[Tensor, Symbol]] = {}
        self.inputs: dict[tuple[Any, str], Symbol] = {}
        """The data's tensors, by node or edge type and name."""
        self.counts = [counts_of(store) for store in data.stores]
        for store in data.stores:
            for name, tensor in list(store.items()):
                if isinstance(tensor, Tensor):
                    self.inputs[store._key, name] = symbol = Symbol.of(tensor)
                    self._outside[id(tensor)] = tensor, symbol
                elif isinstance(tensor, list) and isinstance(data, Batch):
                    store[name] = _WatchedList(tensor, self)

    def symbol(self, tensor: Tensor) -> Symbol:
        token, made = tensor.__dict__.get("_glassgraph_symbol", (None, None))
        if token is self._token:
            symbol: Symbol = made
            return symbol
        if id(tensor) not in self._outside:
            self._outside[id(tensor)] = tensor, Symbol.of(tensor, held=True)
        return self._outside[id(tensor)][1]

    def reads_plain_value_of(self, graph: Any) -> bool:
        """Whether the call on a batch of one graph read something that is no tensor in the graph itself."""
        read = {operand for entry in self.entries for operand in entry.operands}
        plain = {
            (store._key, name)
            for store in graph.stores
            for name, v in store.items()
            if not torch.is_tensor(v)
        }
        return self.reads_words or any(self.inputs.get(key) in read for key in plain)

    def live(self, outputs: Iterable[Tensor]) -> list[Entry]:
        """Without the steps that lead only to results that are not used, such as an auxiliary loss."""
        needed, kept = {*map(self.symbol, outputs), *self.exits}, []
        for entry in reversed(self.entries):
            if (
                entry.operation.in_place
                or "out" in entry.arguments
                or not entry.results
                or needed.intersection(entry.results)
            ):
                needed.update(entry.operands)
                kept.append(entry)
        return kept[::-1]

    def leaves(self, tensor: Tensor, how: str) -> None:
        self.exits.append(self.symbol(tensor))

    def run(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        operation = describe(func)
        if operation.composite and operation.name not in _KEPT_WHOLE:
            with self:
                return as_called(func.decompose, args, kwargs)
        given = operation.defaults | dict(zip(operation.defaults, args, strict=False)) | kwargs
        arguments = {name: self._blank(argument) for name, argument in given.items()}
        result = super().run(func, args, kwargs)
        base = next(_symbols(arguments.values()), None) if func.is_view else None
        tensors = [
            t for t in (result if isinstance(result, tuple | list) else [result]) if torch.is_tensor(t)
        ]
        results = [self._result(tensor, base, written=operation.in_place) for tensor in tensors]
        if operation.name == "lift_fresh" and self.exits:
            # What comes back from NumPy or a list was computed in this call.
            results[0].held = False
        self.entries.append(Entry(operation, arguments, results, self.in_edge_utility))
        return result

    def _blank(self, argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [self._blank(item) for item in argument]
        return self.symbol(argument) if isinstance(argument, Tensor) else argument

    def _result(self, tensor: Tensor, base: Symbol | None, *, written: bool) -> Symbol:
        known = (
            id(tensor) in self._outside
            or tensor.__dict__.get("_glassgraph_symbol", (None,))[0] is self._token
        )
        if known and (not written or self.symbol(tensor).shape == tuple(tensor.shape)):
            return self.symbol(tensor)
        symbol = Symbol.of(tensor, base=base)
        tensor.__dict__["_glassgraph_symbol"] = self._token, symbol
        return symbol
