"""Watches one forward pass at the level of ATen operations, and writes what depends on features on a tape.

At that level a module, a function, a method and TorchScript all look the same, and nothing is patched.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from . import algebra, decisions, lowering, origins, sparse
from .calls import Call, Notebook, describe, tensors_in
from .decompositions import decomposition_of
from .graph import Attribute
from .inference import Inference
from .origins import Endpoints, Origin
from .precision import is_coarse, model_autocasts, wide_type, widened
from .tape import Kind, Value
from .taps import Source

# Assigning to `tensor.data` shows only in this check, which precedes it.
_SET_DATA = "_has_compatible_shallow_copy_type"


def input_value(source: Source) -> Value:
    return algebra.gate(
        Value(Kind.INPUT, "input", tuple(source.tensor.shape), axis=0, site=source), 0, source
    )


def _decomposition(call: Call, func: Any) -> Callable[..., Any] | None:
    """Simpler operations that compute the same from the call's arguments, in their order."""
    operation = call.operation
    if written_out := decomposition_of(operation):
        return written_out
    if not operation.composite or lowering.has_lowering(operation.name):
        return None
    keywords = [argument.name for argument in func._schema.arguments if argument.kwarg_only]
    count = len(call.arguments) - len(keywords)
    return lambda *given: func.decompose(*given[:count], **dict(zip(keywords, given[count:], strict=True)))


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
        if operation.outs:
            return self._write_out(func, args, kwargs)
        notes = [note for tensor in tensors_in((*args, *kwargs.values())) if (note := notebook.read(tensor))]
        if not notes and not operation.in_place:
            return super().run(func, args, kwargs)
        if operation.name == _SET_DATA:
            args[0].__dict__["_glassgraph"] = replace(notebook.note(args[1]))
            return func(*args)
        arguments = operation.defaults | dict(zip(operation.defaults, args, strict=False)) | kwargs
        call = Call(notebook, operation, arguments)
        varies = any(note.value and note.value.varies for note in notes)
        if operation.name in origins.CASTS or operation.name.endswith("_as"):
            varies = notebook.varies(call.first)
        varies = varies and operation.name not in lowering.SHAPE_ONLY

        # Integer features are found where they are embedded, which this operation would hide.
        bags = operation.name == "embedding_bag" and notebook.origin(call["indices"])
        if (varies or bags) and (simpler := _decomposition(call, func)):
            result = self._decompose(call, simpler, lambda: Inference.run(self, func, args, kwargs))
            # Some composite operations fill their result by a kernel that the recorder cannot see.
            real = [tensor for tensor in tensors_in([result]) if tensor.is_floating_point()]
            if not real or not varies or operation.in_place or any(map(notebook.varies, real)):
                return result

        changed = list(tensors_in([call.first])) if operation.in_place else []
        for tensor in changed:
            notebook.note(tensor).value = notebook.value(tensor) if varies else None
            if operation.writes:
                notebook.memory.log(tensor).preserve_constants()
        call.result = super().run(func, args, kwargs)
        for tensor in tensors_in([call.result]) if operation.aliases and not changed else ():
            notebook.up_to_date(tensor)
        self._follow(call, func, args, kwargs)
        if varies and sparse.is_involved(call):
            sparse.record(call, self)
        elif varies:
            decisions.watch_varying(call)
            self._write(call)
        else:
            self._watch_constants(call)
        if operation.name not in lowering.SHAPE_ONLY:
            decisions.watch_integers(call, varies)
        for tensor in changed:
            self._after_change(call, tensor)
        return call.result

    def _write_out(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A call with `out=` is the plain call and a copy."""
        outs = describe(func).outs
        with self:
            results = func.overloadpacket(*args, **{k: v for k, v in kwargs.items() if k not in outs})
            targets = list(tensors_in(kwargs[name] for name in outs))
            for target, result in zip(targets, tensors_in([results]), strict=True):
                (target if target.shape == result.shape else target.resize_(result.shape)).copy_(result)
        return targets[0] if len(targets) == 1 else tuple(targets)

    def _decompose(self, call: Call, simpler: Callable[..., Any], own: Callable[[], Any]) -> Any:
        """Records simpler operations in the call's place. In few bits those would round differently."""
        arguments = call.arguments.values()
        coarse = model_autocasts() or any(is_coarse(tensor.dtype) for tensor in tensors_in(arguments))
        with self:
            if call.operation.aliases or not coarse:
                return simpler(*arguments)
            wide = simpler(*map(widened, arguments))
        result = own()
        for tensor, twin in zip(tensors_in([result]), tensors_in([wide]), strict=True):
            note, recorded = self.notebook.up_to_date(tensor), self.notebook.note(twin)
            note.value, note.chosen_by = recorded.value, recorded.chosen_by
            self._note_precision(tensor)
        return result

    def _note_precision(self, tensor: Tensor) -> None:
        if is_coarse(tensor.dtype):
            self.notebook.precision = max(self.notebook.precision, torch.finfo(tensor.dtype).eps)

    def _after_change(self, call: Call, tensor: Tensor) -> None:
        note = self.notebook.note(tensor)
        is_feature = note.origin and not isinstance(note.origin.source, Endpoints)
        # An integer feature that is shifted or clipped in place is still that feature.
        if not (is_feature and call.operation.pointwise and not tensor.is_floating_point()):
            note.origin = None
        if call.operation.writes:
            self.notebook.log_write(tensor)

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
        notebook, result = self.notebook, call.result
        single = isinstance(result, Tensor)
        for part, tensor in enumerate(tensors_in([result])):
            if decisions.is_whole(tensor):
                continue
            value = lowering.lower(call, None if single else part)
            value.where = value.where or notebook.where
            notebook.note(tensor).value = value
            self._note_precision(tensor)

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
            numbers = result.to(wide_type(result.dtype), copy=True)
            note.value = input_value(Source.embedded(attribute, width, origin.entries(), numbers))
            if self.notebook.graph.tensor(attribute).is_floating_point():
                # What reads these reads the embedding, and not the attribute's own numbers.
                note.origin = None
            self._note_precision(result)
