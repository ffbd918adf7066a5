"""A model's forward pass as a graph of values, each made by one tensor operation."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import count
from typing import Any

from torch import Tensor

from .graph import Span
from .pulls import Pull
from .rows import Index
from .taps import Tap


class Kind(Enum):
    """What an operation means to a backward rule."""

    CONSTANT = auto()
    INPUT = auto()
    GATE = auto()
    """The identity, at a place where methods may scale or read each row."""
    MOVE = auto()
    """Copies entries: reshapes, gathers, joins, choices."""
    SUM = auto()
    PRODUCT = auto()
    ACTIVATION = auto()
    MAXIMUM = auto()
    FLAT = auto()
    """Has no useful derivative: comparisons, signs, rounding."""
    OTHER = auto()
    """Differentiable, but with no relevance rule."""
    TANGENT = auto()
    """A softmax, or a step on probabilities. Relevance follows its tangent, whose offset is a bias."""


WEIGHT_MAPS = frozenset({"linear", "project", "matmul", "convolution"})
OUTSIDE = {"numpy": "in NumPy", "tolist": "on Python lists"}
"""The names of values that were computed outside PyTorch, and where that was."""
_COEFFICIENTS = frozenset({"sigmoid", "hardsigmoid", "softmax", "_softmax", "exp", "rsqrt", "reciprocal"})
_LINEAR = (Kind.GATE, Kind.MOVE, Kind.SUM, Kind.PRODUCT)
_serials = count()


def identity(tensor: Tensor) -> Tensor:
    return tensor


@dataclass(eq=False, slots=True, repr=False)
class Value:
    kind: Kind
    name: str
    shape: tuple[int, ...]
    operands: tuple["Value", ...] = ()
    function: Callable[..., Tensor] = identity
    axis: int | None = None
    """The axis along which rows can be computed one by one. None: the value is only ever computed whole."""
    operand_axes: tuple[int | None, ...] = ()
    """For each operand, its axis that lines up with those rows. None: every row needs all of it."""
    index: Index | None = None
    """For a gather or a scatter. `function` is then also given the index, and a scatter its size."""
    held: int | None = None
    """The factor of a product that relevance treats as a constant: a gate, or a divisor."""
    geometric: bool = False
    """Whether it comes from coordinates alone, which relevance holds constant even if layers move them."""
    dims: tuple[int, ...] = ()
    tensor: Tensor | None = None
    site: Any = None
    """What an input or a gate stands for: a `Source`, a `Tap`, or a mark of a method's own."""
    real: bool = True
    broadcasts: bool = False
    pull: Pull | None = None
    """Its derivative. Without one, autograd finds it."""
    where: str = ""

    serial: int = field(init=False)
    varies: bool = field(init=False)
    smooth: bool = field(init=False)
    """Whether a derivative leads from here to an input or a message."""
    carriers: tuple[bool, ...] = field(init=False)
    """The operands that relevance flows to."""
    is_coefficient: bool = field(init=False)
    """Whether this looks like an attention weight or a gate, and not like a signal."""
    depth: int = field(init=False)
    """The rounds of messages before this value."""
    tap: Tap | None = field(init=False)
    """The messages that these rows are, until they are aggregated."""
    nodes: Span | None = field(init=False)
    """The node type that these rows are, if they are nodes."""

    def __post_init__(self) -> None:
        operands, site = self.operands, self.site
        self.serial = next(_serials)
        self.varies = site is not None or any(operand.varies for operand in operands)
        differentiable = self.real and self.kind is not Kind.FLAT
        live = [operand.smooth and not operand.geometric for operand in operands]
        self.geometric = self.geometric or (any(o.geometric for o in operands) and not any(live))
        held = None if self.name != "div" and any(o.geometric for o in operands) else self.held
        self.carriers = tuple(differentiable and alive and i != held for i, alive in enumerate(live))
        self.smooth = site is not None or (differentiable and any(operand.smooth for operand in operands))
        carried = [operand for operand, carries in zip(operands, self.carriers, strict=True) if carries]
        self.is_coefficient = self.name in _COEFFICIENTS or (
            self.kind in _LINEAR
            and self.name not in WEIGHT_MAPS
            and bool(carried)
            and all(operand.is_coefficient for operand in carried)
        )
        self.depth = max((operand.depth for operand in operands), default=0) + isinstance(site, Tap)
        self.tap, self.nodes = self._meaning_of_rows()

    def _meaning_of_rows(self) -> tuple[Tap | None, Span | None]:
        if isinstance(self.site, Tap):
            return self.site, None
        if self.kind is Kind.INPUT:
            attribute = self.site.attribute
            all_nodes = attribute.level == "node" and self.shape[0] == attribute.span.count
            return None, attribute.span if all_nodes else None
        if self.index is not None:
            tap = self.operands[0].tap
            span = tap.routes.receiver_span if tap and self.scatters and tap.joins_nodes else None
            return None, span if span and span.count == self.index.size else None
        aligned = [o for o, axis in zip(self.operands, self.operand_axes, strict=True) if axis is not None]
        tap = next((operand.tap for operand in aligned if operand.tap), None)
        return tap, next((operand.nodes for operand in aligned if operand.nodes), None)

    @property
    def scatters(self) -> bool:
        return self.index is not None and self.kind is not Kind.MOVE

    @property
    def row_size(self) -> int:
        size = 1
        for axis, length in enumerate(self.shape):
            size *= 1 if axis == self.axis else length
        return size

    def __str__(self) -> str:
        return f"`{self.name}` in {self.where}" if self.where else f"`{self.name}`"


def ordered(root: Value, follow: Callable[[Value], Iterable[Value]] = lambda v: v.operands) -> list[Value]:
    """Everything that `root` is computed from, operands first."""
    seen, stack = {root}, [root]
    while stack:
        for operand in follow(stack.pop()):
            if operand not in seen:
                seen.add(operand)
                stack.append(operand)
    return sorted(seen, key=lambda value: value.serial)


def carried(value: Value) -> list[Value]:
    return [operand for operand, carries in zip(value.operands, value.carriers, strict=True) if carries]


def signal_path(root: Value) -> list[Value]:
    """The values that relevance flows through. The rest only sets gates, attention and divisors."""
    return ordered(root, carried)


def gathers_behind(messages: Value) -> list[Value]:
    """The gathers whose rows line up with the messages' rows."""

    def aligned(value: Value) -> list[Value]:
        pairs = zip(value.operands, value.operand_axes, strict=True)
        return [] if value.index else [operand for operand, axis in pairs if axis is not None]

    return [value for value in ordered(messages, aligned) if value.name == "gather"]


def rewrite(root: Value, change: Callable[[Value, Value], Value]) -> Value:
    """A new tape. `change` gets each value as it was, and as it is on the rewritten operands."""
    rewritten: dict[Value, Value] = {}
    for value in ordered(root):
        operands = tuple(rewritten[operand] for operand in value.operands)
        rebuilt = value if operands == value.operands else replace(value, operands=operands)
        rewritten[value] = change(value, rebuilt)
    return rewritten[root]
