"""Follows one input through a journal, to see what the model does with its numbers."""

from collections.abc import Iterable
from dataclasses import dataclass

from .journal import BLANKS, COPIES, LOOKALIKES, MOVES, PRODUCTS, SCATTERS, Entry, Symbol

_LEARNED = "learned"
_WEIGHT_MAPS = PRODUCTS | {"batch_norm", "convolution", "layer_norm", "linear"}
_JOINS = frozenset({"add", "cat", "copy", "stack", "sub"})
_AVERAGES = SCATTERS | {"div", "mean", "mul", "neg", "sum"}
_OF_DISTANCES = frozenset("_softmax cos exp le lt neg reciprocal rsub sort sub topk".split())
_LENGTHS = frozenset("linalg_vector_norm mul norm pow square".split())


@dataclass
class Geometry:
    """What becomes of a tensor that may hold coordinates."""

    distances: bool = False
    """Whether the lengths of differences between its rows are taken."""
    absolute: bool = False
    """Whether anything but a difference is computed from it."""
    inner_products: bool = False
    """Whether its rows are multiplied with each other, from which distances can be had as well."""
    absolute_features: bool = False
    relative_features: bool = False
    """Whether it, or a difference between its rows, goes into a layer as features do."""


class Usage:
    def __init__(self, entries: list[Entry], inputs: Iterable[Symbol], outputs: Iterable[Symbol]) -> None:
        """`inputs` are the data's tensors other than its edges."""
        self._entries = [e for e in entries if e.name not in BLANKS and e.name not in LOOKALIKES]
        self.read = {operand for entry in self._entries for operand in entry.operands}
        self._sources: dict[Symbol, frozenset[object]] = {symbol: frozenset([symbol]) for symbol in inputs}
        self._as_features: set[object] = set()
        for entry in self._entries:
            each = [self._of(operand) for operand in entry.operands]
            joined = frozenset().union(*each)
            mixes = entry.name in _JOINS or (entry.name in _WEIGHT_MAPS and {_LEARNED} in each[1:])
            if mixes and len(joined) > 1:
                self._as_features.update(*(sources for sources in each if len(sources) == 1))
            for result in entry.results:
                self._sources[result] = joined
                if entry.operation.in_place and result.base:
                    self._sources[result.base] = self._of(result.base) | joined
        self._as_features.update(*(own for own in map(self._of, outputs) if len(own) == 1))

    def _of(self, symbol: Symbol) -> frozenset[object]:
        return self._sources.get(symbol, frozenset([_LEARNED] if symbol.held else []))

    def only_scales(self, symbol: Symbol) -> bool:
        """Whether an input just multiplies other values, as an edge's weight does."""
        return symbol not in self._as_features

    def is_linear_weight(self, matrix: Symbol) -> bool:
        """Whether an entry of zero would send nothing, as it would not if it were a distance."""
        own = (entry for entry in self._entries if any(self._of(o) == {matrix} for o in entry.operands))
        return not any(entry.name in _OF_DISTANCES for entry in own)

    def is_embedded(self, integers: Symbol) -> bool:
        """Whether an integer input is looked up in an embedding, made one-hot, or read as a number."""
        carriers = {integers}
        for entry in self._entries:
            if entry.name in ("embedding", "one_hot"):
                if entry.operands[-1] in carriers:
                    return True
            elif (entry.name in MOVES or entry.is_pointwise) and carriers.intersection(entry.operands[:1]):
                if any(result.dtype.is_floating_point for result in entry.results):
                    return entry.name in COPIES or entry.name == "div"
                carriers.update(result for result in entry.results if result.is_index)
        return False

    def geometry(self, symbol: Symbol) -> Geometry:
        found, points, vectors = Geometry(), {symbol}, set[Symbol]()
        for entry in self._entries:
            name, reals = entry.name, [o for o in entry.operands if o.dtype.is_floating_point]
            own = [operand for operand in reals if operand in points]
            offsets = [operand for operand in reals if operand in vectors]
            if not own and not offsets:
                continue
            others = [o for o in reals if o not in points and o not in vectors and self._of(o)]
            feeds_layer = (name in _WEIGHT_MAPS or name in _JOINS) and bool(others)
            keeps_form = name in MOVES or name in _AVERAGES or name in _JOINS
            points.difference_update(entry.results)
            if feeds_layer:
                found.absolute |= bool(own)
                found.absolute_features |= bool(own)
                found.relative_features |= bool(offsets)
            elif len(own) == 2 and name in ("cdist", "pairwise_distance"):
                found.distances = True
            elif len(own) == 2 and name == "sub":
                vectors.update(entry.results)
            elif own and keeps_form and not (name == "mul" and len(own) == 2):
                points.update(entry.results)
            elif own:
                found.absolute = True
                found.inner_products |= name in PRODUCTS and len(own) == 2
            elif name in _LENGTHS and len(offsets) == len(reals) and (name != "mul" or len(offsets) == 2):
                found.distances = True
            elif keeps_form:
                vectors.update(entry.results)
        return found
