"""Sparse tensors whose values vary, such as a matrix of attention weights.

Each is followed as two dense tensors, its indices and its values. A product with it is then a gather and a
scatter, and its messages are tapped like any others.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor
from torch_geometric.utils import scatter, softmax

from .calls import Call, Entries, tensors_in
from .guards import guarded
from .precision import widened
from .tape import Kind, Value

_STRUCTURE = frozenset(
    "_dimI _dimV _indices _nnz ccol_indices col_indices crow_indices dense_dim indices is_coalesced "
    "row_indices sparse_dim".split()
)
_SAME_ENTRIES = frozenset(
    "_coalesce _coalesced _to_copy _to_sparse _to_sparse_csc _to_sparse_csr alias clone detach to".split()
)


def _is_sparse(tensor: Tensor) -> bool:
    return tensor.layout is not torch.strided


def is_involved(call: Call) -> bool:
    """Whether a call on something that varies has read or made a sparse tensor that varies."""
    given = filter(_is_sparse, tensors_in(call.arguments.values()))
    return any(map(_is_sparse, tensors_in([call.result]))) or any(map(call.notebook.varies, given))


def record(call: Call, watched: AbstractContextManager[Any]) -> None:
    """Notes the results of such a call. What is computed inside `watched` is recorded."""
    notebook, name = call.notebook, call.operation.name
    if name in _STRUCTURE:
        return
    compute = _in_dense_terms(call)
    with watched:
        twin = compute() if compute else None
    if isinstance(twin, Tensor):
        notebook.up_to_date(call.result).value = notebook.value(twin)
        return
    if twin is None:
        notebook.freeze(name)
    for tensor in tensors_in([call.result]):
        value, note = _unknown(call, tensor), notebook.up_to_date(tensor)
        note.value, note.entries = value, twin


def _unknown(call: Call, result: Tensor) -> Value:
    """The recorded numbers, as a function without a derivative of what they came from."""
    given = tuple(map(call.value, filter(call.notebook.varies, tensors_in(call.arguments.values()))))
    numbers = torch.zeros(()) if _is_sparse(result) else widened(result.clone())
    name, axes = call.operation.name, (None,) * len(given)
    value = Value(Kind.OTHER, name, tuple(numbers.shape), given, lambda *_: numbers.clone(), None, axes)
    return guarded(value, f"{call.notebook.place(name)} of a sparse tensor")


def _stored_indices(tensor: Tensor) -> Tensor:
    """In the order of its values."""
    if tensor.layout is torch.sparse_coo:
        return tensor._indices()
    by_row = tensor.layout is torch.sparse_csr
    starts = tensor.crow_indices() if by_row else tensor.ccol_indices()
    outer = torch.repeat_interleave(starts.diff().long())
    return torch.stack([outer, tensor.col_indices()] if by_row else [tensor.row_indices(), outer])


def _keys(indices: Tensor, shape: torch.Size) -> Tensor:
    keys = indices.new_zeros(indices.size(1))
    for row, length in zip(indices, shape, strict=False):
        keys = keys * length + row
    return keys


def _in_dense_terms(call: Call) -> Callable[[], Tensor | Entries] | None:
    """How to compute the call's result, or its entries, from dense tensors. None if that is not known."""
    name, first, result, notebook = call.operation.name, call.first, call.result, call.notebook
    if not isinstance(result, Tensor) or result.layout in (torch.sparse_bsr, torch.sparse_bsc):
        return None
    if "values" in call.arguments and "sparse" in name:
        indices = call.arguments["indices"] if "indices" in call.arguments else _stored_indices(result)
        return lambda: Entries(indices, call["values"].clone())
    if not isinstance(first, Tensor):
        return None
    if not _is_sparse(first) and name.startswith("_to_sparse"):
        # The values decide which entries there are.
        notebook.freeze("to_sparse")
        indices = _stored_indices(result)
        return lambda: Entries(indices, first[tuple(indices)])
    if name == "mul" and not notebook.varies(first) and not _is_sparse(call["other"]):
        indices, weights = _stored_indices(first), first._values() if first.is_sparse else first.values()
        return lambda: Entries(indices, weights * call["other"].expand(first.shape)[tuple(indices)])
    if not (entries := notebook.note(first).entries):
        return None
    indices, values = entries
    others = list(tensors_in(call.arguments.values()))[1:]
    if name in _SAME_ENTRIES:
        return lambda: Entries(indices, values.to(result.dtype))
    if name in ("values", "_values"):
        return _stored_values(first, entries)
    if name == "_to_dense":
        return lambda: values.new_zeros(first.shape).index_put(tuple(indices), values, accumulate=True)
    if name in ("mul", "div") and not any(other.dim() for other in others):
        return lambda: Entries(indices, getattr(torch, name)(values, call["other"]))
    if first.dim() != 2 or values.dim() != 1:
        return None
    return _of_matrix(call, entries, others)


def _stored_values(tensor: Tensor, entries: Entries) -> Callable[[], Tensor]:
    """Coalescing has sorted the entries, and summed those in one place."""
    stored = _stored_indices(tensor)
    if torch.equal(stored, entries.indices):
        return entries.values.clone
    keys, order = _keys(stored, tensor.shape).sort()
    places = order[torch.searchsorted(keys, _keys(entries.indices, tensor.shape))]
    return lambda: scatter(entries.values, places, 0, len(keys))


def _of_matrix(call: Call, entries: Entries, others: list[Tensor]) -> Callable[[], Tensor | Entries] | None:
    name, matrix, (indices, values) = call.operation.name, call.first, entries
    if name == "t" or (name == "transpose" and call["dim0"] % 2 != call["dim1"] % 2):
        return lambda: Entries(indices.flip(0), values)
    if name in ("mm", "matmul", "_sparse_mm") and not _is_sparse(others[0]) and others[0].dim() == 2:
        how = call.arguments.get("reduce", "sum")
        return lambda: scatter(values[:, None] * others[0][indices[1]], indices[0], 0, len(matrix), how)
    if name == "_sparse_sum" and len(call.arguments.get("dim", ())) == 1:
        return lambda: Entries(indices[1 - call["dim"][0] % 2][None], values)
    if name == "_sparse_softmax":
        stored = _stored_indices(call.result)
        summed = _stored_values(call.result, entries)
        own = indices if torch.equal(stored, indices) else stored
        return lambda: Entries(own, softmax(summed(), own[1 - call.dim]))
    return None
