"""One ATen call as the recorder saw it, and what the recorder knows of each tensor."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from .algebra import constant
from .aliases import Layout, Memory, Write, seen_by
from .arrays import Array
from .graph import Attribute, Graph
from .origins import Endpoints, Origin
from .precision import wide_type
from .rows import Index
from .tape import Value


@dataclass(frozen=True)
class Operation:
    name: str
    """Without the underscore of an in-place operation."""
    overload: str
    in_place: bool
    writes: bool
    """Whether it changes the numbers of its first argument, and not just its shape."""
    outs: tuple[str, ...]
    """The names of its `out=` arguments."""
    aliases: bool
    """Whether its result may share memory with an argument."""
    functional: Any
    """Computes the same without writing to an argument."""
    defaults: dict[str, Any]
    composite: bool
    pointwise: bool
    random: bool
    """Whether it draws random numbers, for some of its arguments at least."""
    dynamic_shape: bool
    """Whether the shape of the result depends on the arguments' numbers."""


@cache
def describe(function: Any) -> Operation:
    name = function.overloadpacket.__name__
    schema = function._schema
    written = [argument for argument in schema.arguments if argument.is_write]
    in_place = bool(written) and written[0].name == schema.arguments[0].name and not written[0].is_out
    name = name.removesuffix("_") if in_place and not name.endswith("__") else name
    composite = function.has_kernel_for_dispatch_key("CompositeImplicitAutograd")
    functional = getattr(torch.ops.aten, name, None) if in_place else function
    overloads = [getattr(functional, o) for o in functional.overloads()] if in_place and functional else []
    return Operation(
        name,
        function.__name__,
        in_place,
        in_place and torch.Tag.inplace_view not in function.tags,
        tuple(argument.name for argument in written if argument.is_out),
        any(result.alias_info is not None for result in schema.returns),
        functional,
        {argument.name: argument.default_value for argument in schema.arguments},
        composite,
        pointwise=any(torch.Tag.pointwise in overload.tags for overload in [function, *overloads]),
        random=torch.Tag.nondeterministic_seeded in function.tags,
        dynamic_shape=torch.Tag.dynamic_output_shape in function.tags
        or name.lstrip("_").startswith("unique"),
    )


def tensors_in(arguments: Iterable[Any]) -> Iterator[Tensor]:
    for argument in arguments:
        if isinstance(argument, Tensor):
            yield argument
        elif isinstance(argument, list | tuple):
            yield from (item for item in argument if isinstance(item, Tensor))


class Entries(NamedTuple):
    """A sparse tensor as two dense ones. Entries in one place add up."""

    indices: Tensor
    values: Tensor


@dataclass(slots=True)
class Note:
    notebook: object
    value: Value | None = None
    origin: Origin | None = None
    chosen_by: str | None = None
    """The operation that made these integers out of feature values."""
    category: Literal["index", "one_hot"] | None = None
    """Set if they are merely a feature that was stored as a real number."""
    entries: Entries | None = None
    writes_seen: int = 0
    """How many of the writes to its storage the note accounts for."""


class Notebook:
    """The state of one recording. Notes sit on the tensors, so that dead ones are freed as usual."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.where = ""
        self.inside_layer = False
        self.dynamic: str | None = None
        """The first operation that let feature values decide the structure of the computation."""
        self.read_as_numbers: set[Attribute] = set()
        """The attributes of real numbers that are more to the model than categories to embed."""
        self.link_is_replaceable = True
        self.precision = 0.0
        """The machine epsilon of the coarsest type that was computed in, if that is below 32 bits."""
        self.memory = Memory()
        self._token = object()
        self._indices: dict[object, list[Index]] = {}

    def read(self, tensor: Tensor) -> Note | None:
        note: Note | None = tensor.__dict__.get("_glassgraph")
        note = note if note and note.notebook is self._token else None
        writes = self.memory.writes(tensor)[note.writes_seen if note else 0 :]
        if writes and (note or any(write.value for write in writes)):
            note = self.up_to_date(tensor)
            # A layer's hook may be asking, and then the recorder is watching.
            with _disable_current_modes():
                self._catch_up(tensor, note, writes)
        return note

    def note(self, tensor: Tensor) -> Note:
        return self.read(tensor) or self.up_to_date(tensor)

    def up_to_date(self, tensor: Tensor) -> Note:
        """The note of a tensor that is known to hold all writes so far, such as a result."""
        note: Note | None = tensor.__dict__.get("_glassgraph")
        if not note or note.notebook is not self._token:
            note = tensor.__dict__["_glassgraph"] = Note(self._token)
        note.writes_seen = len(self.memory.writes(tensor))
        return note

    def log_write(self, tensor: Tensor) -> None:
        """Makes what the note of `tensor` now says known to all tensors that share its memory."""
        if tensor.layout is torch.strided:
            value = self.value(tensor) if self.varies(tensor) else None
            self.memory.log(tensor).writes.append(Write(Layout.of(tensor), value))
            self.up_to_date(tensor)

    def _catch_up(self, tensor: Tensor, note: Note, writes: list[Write]) -> None:
        # An integer feature that is shifted or clipped in place is still that feature.
        if note.origin and (tensor.is_floating_point() or isinstance(note.origin.source, Endpoints)):
            note.origin = None
        value = note.value if note.value and note.value.varies else None
        if value or any(write.value for write in writes):
            # Wherever a constant was written last, the storage still holds it.
            value = value or self.constant(tensor)
            for layout, new in writes:
                new = new or self.constant(tensor.as_strided(*layout))
                value = seen_by(tensor, value, layout, new, self.index)
        note.value = value

    def constant(self, tensor: Tensor) -> Value:
        """The numbers that `tensor` holds now, whatever is written to it later."""
        value = constant(tensor.detach())
        self.memory.log(tensor).constants.append(value)
        return value

    def varies(self, tensor: Tensor) -> bool:
        note = self.read(tensor)
        return bool(note and note.value and note.value.varies)

    def origin(self, tensor: Tensor) -> Origin | None:
        note = self.read(tensor)
        return note.origin if note else None

    def value(self, tensor: Tensor) -> Value:
        note = self.note(tensor)
        note.value = note.value or self.constant(tensor)
        return note.value

    def place(self, name: str) -> str:
        return f"`{name}` in {self.where}" if self.where else f"`{name}`"

    def freeze(self, name: str) -> None:
        self.dynamic = self.dynamic or self.place(name)

    def index(self, rows: Array, size: int) -> Index:
        """Equal indices are one object: layers rebuild the same edge list again and again."""
        rows = np.where(rows < 0, rows + size, rows).astype(np.int64, copy=False)
        similar = self._indices.setdefault((len(rows), size, rows[:8].tobytes()), [])
        index = next((known for known in similar if np.array_equal(known.rows, rows)), None)
        if index is None:
            similar.append(index := Index(rows, size))
        return index


@dataclass(slots=True)
class Call:
    notebook: Notebook
    operation: Operation
    arguments: dict[str, Any]
    """By name, in the schema's order, defaults included."""
    result: Any = None

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    @property
    def first(self) -> Any:
        return next(iter(self.arguments.values()))

    @property
    def operand(self) -> Value:
        return self.notebook.value(self.first)

    def value(self, argument: Tensor | float) -> Value:
        """The tape value of a tensor argument, or of a number."""
        if isinstance(argument, Tensor):
            return self.notebook.value(argument)
        like = self.result if isinstance(self.result, Tensor) else self.result[0]
        return constant(torch.full((), argument, dtype=wide_type(like.dtype), device=like.device))

    @property
    def is_complex(self) -> bool:
        return any(tensor.is_complex() for tensor in tensors_in((*self.arguments.values(), self.result)))

    @property
    def dim(self) -> int:
        return int(self["dim"]) % max(self.first.dim(), 1)
