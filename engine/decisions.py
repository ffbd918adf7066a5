"""Notices each way in which feature values decide what the model computes, and freezes the recording there.

The tape holds such a decision fixed, which is right for a derivative and wrong once an input is changed.
"""

import torch
from torch import Tensor

from . import origins
from .calls import Call, Notebook, tensors_in
from .graph import Attribute
from .precision import widened
from .tape import Kind, Value

PICKS = {
    **dict.fromkeys(["index", "index_put", "_index_put_impl"], "indices"),
    **dict.fromkeys(["masked_select", "masked_scatter"], "mask"),
}
"""The operations that a boolean mask can steer, each with the argument that holds it."""
_SHIFTS = frozenset({"add", "sub", "clamp", "clamp_min", "clamp_max"})


def is_whole(tensor: Tensor) -> bool:
    """Whether it holds integers, which the tape does not compute. Masks are computed."""
    return not (tensor.is_floating_point() or tensor.is_complex()) and tensor.dtype.itemsize > 1


def watch_varying(call: Call) -> None:
    """For a call that has been made on a tensor that varies."""
    notebook, name = call.notebook, call.operation.name
    results = list(tensors_in([call.result]))
    if name in PICKS:
        decides = any(map(notebook.varies, tensors_in([call[PICKS[name]]]))) and not _only_fills(call)
    else:
        decides = call.operation.dynamic_shape or isinstance(call.result, bool | int | float | complex)
    if decides or (call.operation.writes and is_whole(call.first)):
        notebook.freeze(name)
    if name not in origins.MOVES and name not in origins.CASTS:
        for tensor in tensors_in(call.arguments.values()):
            _count_as_numbers(notebook, tensor)
    for tensor in filter(is_whole, results):
        note = notebook.note(tensor)
        note.chosen_by = notebook.place(name)
        note.category = "index" if note.origin and name in origins.CASTS else None


def _count_as_numbers(notebook: Notebook, tensor: Tensor) -> None:
    origin = notebook.origin(tensor)
    attribute = origin and origin.source
    if isinstance(attribute, Attribute) and notebook.graph.tensor(attribute).is_floating_point():
        notebook.read_as_numbers.add(attribute)


def _decide_by(notebook: Notebook, integers: Tensor) -> None:
    notebook.dynamic = notebook.dynamic or notebook.note(integers).chosen_by
    _count_as_numbers(notebook, integers)


def _only_fills(call: Call) -> bool:
    """`h[mask] = 0` is a `where`, which the tape can compute for any mask."""
    if call.operation.name != "index_put" or call["accumulate"] or call["values"].dim():
        return False
    return [index.dtype for index in tensors_in([call["indices"]])] == [torch.bool]


def watch_integers(call: Call, varies: bool) -> None:
    """Any use of integers that came from feature values is a decision, except to embed a category."""
    notebook = call.notebook
    for tensor in tensors_in(call.arguments.values()):
        note = notebook.read(tensor)
        if not note or not note.chosen_by:
            continue
        if call.operation.name == "squeeze" and not note.category:
            # Pooling along one axis tidies up positions that nobody may read.
            notebook.note(call.result).chosen_by = note.chosen_by
        elif varies or not note.category or not _only_embeds(call, tensor):
            _decide_by(notebook, tensor)


def _only_embeds(call: Call, categories: Tensor) -> bool:
    """Whether the call embeds the categories, or hands them on. If it does, its results are marked too."""
    notebook, name = call.notebook, call.operation.name
    note, results = notebook.note(categories), list(tensors_in([call.result]))
    if results and all(tensor.is_floating_point() for tensor in results):
        return (name == "embedding" or note.category == "one_hot") and all(map(notebook.varies, results))
    if name == "one_hot":
        hands_on = call["num_classes"] > 0
    else:
        moves = name in origins.MOVES or name in origins.CASTS or name in _SHIFTS
        hands_on = moves and any(tensor is categories for tensor in tensors_in([call.first]))
    if not hands_on or not all(is_whole(tensor) and notebook.origin(tensor) for tensor in results):
        return False
    for tensor in results:
        own = notebook.note(tensor)
        own.chosen_by, own.category = note.chosen_by, "one_hot" if name == "one_hot" else note.category
    return True


class Excursions:
    """Follows numbers that leave PyTorch, as an array or a list, and those that come back."""

    def __init__(self, notebook: Notebook) -> None:
        self._notebook = notebook
        self._left: dict[Value, str] = {}

    def leave(self, tensor: Tensor, how: str) -> None:
        notebook = self._notebook
        if (note := notebook.read(tensor)) and note.chosen_by:
            _decide_by(notebook, tensor)
        elif notebook.varies(tensor):
            notebook.freeze(how)
            _count_as_numbers(notebook, tensor)
            if tensor.is_floating_point():
                self._left[notebook.value(tensor)] = how

    def enter(self, tensor: Tensor) -> None:
        """Real numbers may be any function of all that left. A lone number is held fixed, as `item` is."""
        if not self._left or not tensor.is_floating_point() or not tensor.dim():
            return
        numbers, left = widened(tensor.clone()), tuple(self._left)
        self._notebook.note(tensor).value = Value(
            Kind.OTHER,
            "numpy" if "numpy" in self._left.values() else "tolist",
            tuple(tensor.shape),
            left,
            lambda *_: numbers.clone(),
            None,
            (None,) * len(left),
            where=self._notebook.where,
        )
