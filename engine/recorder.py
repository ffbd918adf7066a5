"""Watches one forward pass at the level of ATen operations, and writes what depends on features on a tape.

At that level a module, a function, a method and TorchScript all look the same, and nothing is patched.
"""

from typing import Any

import torch
from torch import Tensor

from . import algebra, decisions, lowering, origins, routing
from .calls import Call, Notebook, describe, tensors_in
from .decompositions import DECOMPOSITIONS
from .graph import Attribute
from .inference import Inference
from .origins import Endpoints, Origin
from .tape import Kind, Value
from .taps import Source

_VIEWS = frozenset({"slice", "select", "view", "squeeze", "unsqueeze"})


def input_value(source: Source) -> Value:
    return algebra.gate(
        Value(Kind.INPUT, "input", tuple(source.tensor.shape), axis=0, site=source), 0, source
    )


class Recorder(Inference):
    def __init__(self, notebook: Notebook) -> None:
        super().__init__()
        self.notebook = notebook
        self._excursions = decisions.Excursions(notebook)
        self._busy = False
        """Whether it is the recorder that is at work, and not the model."""

    def leaves(self, tensor: Tensor, how: str) -> None:
        if not self._busy:
            self._excursions.leave(tensor, how)

    def run(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        was_busy, self._busy = self._busy, True
        try:
            result = self._record(func, args, kwargs)
        finally:
            self._busy = was_busy
        if func is torch.ops.aten.lift_fresh.default and not was_busy:
            self._excursions.enter(result)
        return result

    def _record(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        notebook, operation = self.notebook, describe(func)
        notes = [note for tensor in tensors_in((*args, *kwargs.values())) if (note := notebook.read(tensor))]
        if not notes and operation.name not in _VIEWS:
            return func(*args, **kwargs)
        arguments = operation.defaults | dict(zip(operation.defaults, args, strict=False)) | kwargs
        call = Call(notebook, operation, arguments)
        varies = any(note.value and note.value.varies for note in notes)
        if operation.name in origins.CASTS or operation.name.endswith("_as"):
            varies = notebook.varies(call.first)
        varies = varies and operation.name not in lowering.SHAPE_ONLY

        if varies and operation.overload in DECOMPOSITIONS:
            with self:
                return DECOMPOSITIONS[operation.overload](*arguments.values())
        if varies and operation.composite and not lowering.has_lowering(operation.name):
            with self:
                return func.decompose(*args, **kwargs)

        if operation.in_place:
            self._preserve(call.first, varies)
        call.result = func(*args, **kwargs)
        self._follow(call, func, args, kwargs)
        if varies:
            decisions.watch_varying(call)
            self._write(call)
        else:
            self._watch_constants(call)
        if operation.name not in lowering.SHAPE_ONLY:
            decisions.watch_integers(call, varies)
        if operation.name in _VIEWS and not operation.in_place and call.first.is_floating_point():
            notebook.note(call.result).view_of = Call(notebook, operation, arguments, call.first)
        return call.result

    def _preserve(self, tensor: Tensor, needed: bool) -> None:
        """Constants on the tape must keep the numbers that they had before an in-place write."""
        note = self.notebook.note(tensor)
        value = self.notebook.value(tensor) if needed else note.value
        if value and value.tensor is not None:
            value.tensor = value.tensor.clone()
        if note.view_of:
            self._preserve(note.view_of.first, needed)
        note.origin = None
        note.value = value if needed else None

    def _follow(self, call: Call, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Passes origins on through moves and casts."""
        notebook, name = self.notebook, call.operation.name
        if (name not in origins.MOVES and name not in origins.CASTS) or call.operation.in_place:
            return
        known = [notebook.origin(tensor) for tensor in tensors_in(args[:1])]
        if not any(known):
            return
        single = isinstance(call.result, Tensor)
        for part, tensor in enumerate([call.result] if single else call.result):
            moved = name in origins.MOVES
            origin = origins.moved(func, args, kwargs, known, None if single else part) if moved else known[0]
            notebook.note(tensor).origin = origin

    def _write(self, call: Call) -> None:
        notebook, name, result = self.notebook, call.operation.name, call.result
        single = isinstance(result, Tensor)
        for part, tensor in enumerate(tensors_in([result])):
            if decisions.is_whole(tensor):
                continue
            lower = lowering.LOWERINGS.get(name) if part == 0 else None
            value = (lower and lower(call)) or lowering.generic(call, None if single else part)
            value.where = value.where or notebook.where
            self._assign(call, tensor, value)

    def _assign(self, call: Call, tensor: Tensor, value: Value) -> None:
        note = self.notebook.note(tensor)
        note.value = value
        if call.operation.in_place and (view := note.view_of):
            base = self.notebook.value(view.first)
            if view.operation.name in ("slice", "select"):
                positions = routing.slice_positions(view)
                value = algebra.reshape(value, algebra.resized(base.shape, view.dim, len(positions)))
                value = routing.put(view, base, view.dim, positions, value)
            self._assign(call, view.first, algebra.reshape(value, base.shape))

    def _watch_constants(self, call: Call) -> None:
        """Finds where integer features turn into real numbers, and any use of the link but to pick rows."""
        notebook, name = self.notebook, call.operation.name
        if name in lowering.SHAPE_ONLY:
            return
        for tensor in tensors_in(call.arguments.values()):
            if (origin := notebook.origin(tensor)) is None:
                continue
            passes_on = isinstance(call.result, Tensor | list) and (
                name in origins.MOVES or name in origins.CASTS
            )
            passes_on = passes_on and any(tensor is moved for moved in tensors_in([call.first]))
            if isinstance(origin.source, Endpoints):
                notebook.link_is_replaceable &= passes_on or not origin.source.is_link
            elif isinstance(call.result, Tensor) and not tensor.is_floating_point():
                self._embed(call, tensor, origin.source, origin)

    def _embed(self, call: Call, integers: Tensor, attribute: Attribute, origin: Origin) -> None:
        name, result, note = call.operation.name, call.result, self.notebook.note(call.result)
        if integers.dim() == 0 or result.shape[: integers.dim()] != integers.shape:
            return
        if not result.is_floating_point():
            if name == "one_hot":
                note.origin = Origin(attribute, lambda: origin.entries().unsqueeze(-1).expand(result.shape))
            elif call.operation.pointwise and result.shape == integers.shape:
                note.origin = origin
        elif name == "embedding" or attribute.is_feature:
            width = self.notebook.graph.tensor(attribute).shape[1:].numel()
            note.value = input_value(Source.embedded(attribute, width, origin.entries(), result.clone()))
