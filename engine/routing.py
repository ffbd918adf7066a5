"""Lowers the calls that pick, place or aggregate rows to one gather and one scatter."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import algebra, pulls
from .arrays import Array, to_array, to_tensor
from .calls import Call
from .graph import matrix_entries
from .origins import Endpoints
from .precision import widened
from .rows import Index
from .tape import Kind, Value, gathers_behind
from .taps import ELSEWHERE, Tap

# In the forms that no lowering takes, these still only copy entries.
COPIES = frozenset(
    {"constant_pad_nd", "diagonal", "gather", "index", "index_put", "masked_select", "scatter"}
)


def _positions(call: Call, index: Tensor) -> Array:
    if call.notebook.varies(index):
        call.notebook.freeze(call.operation.name)
    return np.flatnonzero(to_array(index)) if index.dtype is torch.bool else to_array(index).ravel()


def _gather(call: Call, operand: Value, dim: int, positions: Array, link: Tensor | None = None) -> Value:
    if operand.axis not in (None, dim):
        columns = to_tensor(positions % operand.shape[dim], call.result.device)
        shape = algebra.resized(operand.shape, dim, len(positions))
        return _across_columns(Kind.MOVE, lambda t, c: t.index_select(dim, c), operand, columns, shape)
    origin = None if link is None else call.notebook.origin(link)
    if origin and isinstance(origin.source, Endpoints) and origin.source.is_link:
        sides = to_array(origin.entries()).ravel()
        if len(sides) == len(positions) and (sides >= 0).all():
            return algebra.gather(operand, dim, Index(positions.copy(), operand.shape[dim], sides % 2))
        call.notebook.link_is_replaceable = False
    return algebra.gather(operand, dim, call.notebook.index(positions, operand.shape[dim]))


def _across_columns(
    kind: Kind, function: algebra.Function, operand: Value, columns: Tensor, shape: tuple[int, ...]
) -> Value:
    operands, axis = (operand, algebra.constant(columns)), operand.axis
    return Value(kind, "columns", shape, operands, function, axis, (axis, None), real=operand.real)


def _scatter_sum(call: Call, operand: Value, dim: int, positions: Array, size: int) -> Value:
    if operand.axis in (None, dim):
        return algebra.scatter(operand, dim, call.notebook.index(positions, size))
    columns, shape = (
        to_tensor(positions % size, call.result.device),
        algebra.resized(operand.shape, dim, size),
    )
    return _across_columns(
        Kind.SUM, lambda t, c: algebra.scatter_sum(t, dim, c, size), operand, columns, shape
    )


def _per_row(call: Call, values: Array, dim: int, like: Value) -> Value:
    tensor = algebra.along(to_tensor(values, call.result.device), dim, len(like.shape))
    return algebra.constant(tensor if values.dtype == bool else tensor.to(widened(call.result[:0]).dtype))


def _is_zero(value: Value) -> bool:
    return value.kind is Kind.CONSTANT and value.tensor is not None and not value.tensor.any()


def put(call: Call, base: Value, dim: int, positions: Array, source: Value) -> Value:
    """`base` with the entries at distinct `positions` along `dim` replaced."""
    source = algebra.expand(source, algebra.resized(base.shape, dim, len(positions)))
    placed = _scatter_sum(call, source, dim, positions, base.shape[dim])
    replaced = np.zeros(base.shape[dim], dtype=bool)
    replaced[positions] = True
    return placed if _is_zero(base) else algebra.choose(_per_row(call, replaced, dim, base), placed, base)


def _aggregate(
    call: Call,
    base: Value | None,
    dim: int,
    positions: Array,
    source: Value,
    how: str,
    with_base: bool,
    size: int | None = None,
) -> Value | None:
    size = call.result.shape[dim] if size is None else size
    if how in ("sum", "mean"):
        total = _scatter_sum(call, source, dim, positions, size)
    elif how in ("amax", "amin") and source.axis in (None, dim):
        flip = (lambda v: v) if how == "amax" else (lambda v: algebra.multiply(v, call.value(-1)))
        total = algebra.scatter_max(flip(source), dim, call.notebook.index(positions, size))
        if base and with_base:
            pair = [algebra.reshape(value, (*base.shape, 1)) for value in (total, flip(base))]
            last = len(base.shape)
            total = algebra.reshape(algebra.maximum(algebra.join(pair, last), (last,)), base.shape)
        total = flip(total)
    else:
        return None
    base = None if base is None or (_is_zero(base) and not (with_base and how[0] == "a")) else base
    if base and with_base and how in ("sum", "mean"):
        total, base = algebra.add(base, total), None
    if how == "mean" or base:
        counts = np.bincount(positions, minlength=size)
        if how == "mean":
            total = algebra.divide(total, _per_row(call, np.maximum(counts + with_base, 1), dim, total))
        if base:
            total = algebra.choose(_per_row(call, counts > 0, dim, total), total, base)
    return total


def _messages(call: Call, source: Value, dim: int, index: Tensor, receivers: Tensor) -> Value:
    """Taps a scatter along edges, where no `MessagePassing` layer does."""
    notebook = call.notebook
    origin, name = notebook.origin(index), notebook.where or "the model"
    endpoints = origin.source if origin and isinstance(origin.source, Endpoints) else None
    if endpoints and endpoints.is_link:
        notebook.link_is_replaceable = False
        return source
    if endpoints is ELSEWHERE or notebook.inside_layer or (dim and index.dim() > 1):
        return source
    if endpoints:
        return algebra.gate(source, dim, Tap(notebook.graph, name, receivers, origin))
    # The edges are the model's own, so their senders are the nodes that the messages were gathered from.
    rows, count = to_array(receivers).ravel(), notebook.graph.num_nodes
    gathers = (value for value in gathers_behind(source) if value.index and value.operands[0].nodes)
    senders = {g.index for g in gathers if g.index and not np.array_equal(g.index.rows, rows)}
    if len(senders) != 1 or call.result.shape[dim] != count or len((only := senders.pop()).rows) != len(rows):
        return source
    tap = Tap(notebook.graph, name, to_tensor(np.stack([only.rows, rows]), receivers.device), None)
    tap.aggregated_rows, tap.is_hand_written = count, True
    return algebra.gate(source, dim, tap)


def _one_per_row(index: Tensor, dim: int, shape: tuple[int, ...]) -> Tensor | None:
    """The vector behind an index that is the same in every column."""
    if tuple(index.shape) != shape or 0 in algebra.resized(shape, dim, 1):
        return None
    first = index[tuple(slice(None) if axis == dim else 0 for axis in range(index.dim()))]
    expanded = all(
        axis == dim or index.stride(axis) == 0 or index.size(axis) == 1 for axis in range(index.dim())
    )
    return first if expanded or bool((index == algebra.along(first, dim, index.dim())).all()) else None


def _scatter(call: Call) -> Value | None:
    source = call.arguments.get("src", call.arguments.get("source"))
    if source is None or call.arguments.get("alpha", 1) != 1:
        return None
    dim, index, value = call.dim, call["index"], call.value(source)
    rows = index if call.operation.name.startswith("index") else _one_per_row(index, dim, value.shape)
    if rows is None or algebra.resized(value.shape, dim, 1) != algebra.resized(call.result.shape, dim, 1):
        return None
    positions = _positions(call, rows)
    how = call.arguments.get("reduce", "sum" if call.operation.name.endswith("add") else "put")
    if how == "put":
        return put(call, call.operand, dim, positions, value) if _all_differ(positions) else None
    value = _messages(call, value, dim, index, rows)
    return _aggregate(
        call, call.operand, dim, positions, value, how, call.arguments.get("include_self", True)
    )


def _all_differ(positions: Array) -> bool:
    return len(np.unique(positions)) == len(positions)


def _single_index(call: Call) -> tuple[int, Tensor] | None:
    given = [(dim, index) for dim, index in enumerate(call["indices"]) if index is not None]
    return given[0] if len(given) == 1 else None


def _index(call: Call) -> Value | None:
    dim, index = _single_index(call) or (0, None)
    if index is None or (index.dtype is torch.bool and not index.dim()):
        if any(map(call.notebook.varies, filter(torch.is_tensor, call["indices"]))):
            call.notebook.freeze("index")
        return None
    operand = call.operand
    if index.dtype is torch.bool:
        shape = (*operand.shape[:dim], index.numel(), *operand.shape[dim + index.dim() :])
        operand = algebra.reshape(operand, shape)
    picked = _gather(call, operand, dim, _positions(call, index), index)
    return algebra.reshape(picked, call.result.shape)


def _index_put(call: Call) -> Value | None:
    dim, index = _single_index(call) or (0, None)
    base, source = call.operand, call.value(call["values"])
    if index is not None and index.dtype is torch.bool and not source.shape and not call["accumulate"]:
        shape = (*index.shape, *(1,) * (len(base.shape) - dim - index.dim()))
        return algebra.choose(algebra.reshape(call.value(index), shape), source, base)
    if index is None or index.dim() != 1:
        return None
    positions = _positions(call, index)
    if not call["accumulate"]:
        return put(call, base, dim, positions, source) if _all_differ(positions) else None
    source = algebra.expand(source, algebra.resized(base.shape, dim, len(positions)))
    return _aggregate(call, base, dim, positions, _messages(call, source, dim, index, index), "sum", True)


def _take_along(call: Call) -> Value | None:
    shape = algebra.resized(call.operand.shape, call.dim, call["index"].size(call.dim))
    rows = _one_per_row(call["index"], call.dim, shape)
    return None if rows is None else _gather(call, call.operand, call.dim, to_array(rows), call["index"])


def slice_positions(call: Call) -> Array:
    """The positions that a `slice` or a `select` takes."""
    everything = np.arange(call.first.size(call.dim))
    if call.operation.name == "select":
        return everything[[call["index"]]]
    return everything[call["start"] : call["end"] : call["step"]]


def _slice(call: Call) -> Value:
    operand, dim, positions = call.operand, call.dim, slice_positions(call)
    if len(positions) == operand.shape[dim]:
        part = operand
    elif operand.axis == dim and call.operation.name == "slice":
        part = _gather(call, operand, dim, positions)
    else:
        start, stop = (int(positions[0]), int(positions[-1]) + 1) if len(positions) else (0, 0)
        part = algebra.part(operand, dim, slice(start, stop, call.arguments.get("step")))
    return algebra.reshape(part, call.result.shape)


def _cat(call: Call) -> Value:
    dim = call["dim"] % call.result.dim()
    parts = [call.value(tensor) for tensor in call["tensors"]]
    if call.operation.name == "stack":
        parts = [algebra.reshape(part, algebra.resized(call.result.shape, dim, 1)) for part in parts]
    parts = [part for part in parts if len(part.shape) == call.result.dim()]
    if call.operation.name == "stack" or not any(part.axis == dim for part in parts):
        return algebra.join(parts, dim)
    # Rows stacked on rows, as when self-loops are appended to edge features.
    stops = np.cumsum([part.shape[dim] for part in parts])
    placed = [
        _scatter_sum(call, part, dim, np.arange(stop - part.shape[dim], stop), int(stops[-1]))
        for part, stop in zip(parts, stops, strict=True)
        if not _is_zero(part)
    ]
    return reduce(algebra.add, placed)


def adjacency_product(call: Call, left: Tensor, right: Tensor) -> Value | None:
    """`left @ right` as the messages that it stands for, if one of the two is an adjacency matrix."""
    notebook = call.notebook
    if left.dim() < 2 or (not notebook.varies(left) and not notebook.varies(right)):
        return None
    if right.dim() == 1:
        states = algebra.reshape(call.value(right), (len(right), 1))
        column = _propagate(call, left, states) if _is_fixed_adjacency(call, left, states) else None
        return column and algebra.reshape(column, call.result.shape)
    if _is_fixed_adjacency(call, left, call.value(right)):
        return algebra.reshape(_propagate(call, left, call.value(right)), call.result.shape)
    if notebook.varies(left) and notebook.varies(right):
        return _attend(call, left, call.value(right))
    # As in DiffPool's `s.mT @ adj`, where the nodes are the columns of the left side.
    turned = _turned(call.value(left))
    if turned.axis == left.dim() - 2 and _is_fixed_adjacency(call, right, turned) and _on_edges(call, right):
        return algebra.reshape(_turned(_propagate(call, right.mT, turned)), call.result.shape)
    return None


def _turned(value: Value) -> Value:
    count = len(value.shape)
    return algebra.permute(value, (*range(count - 2), count - 1, count - 2))


def _is_fixed_adjacency(call: Call, matrix: Tensor, states: Value) -> bool:
    """Whether the matrix mixes rows by fixed weights. Dense layers put an axis of length one in front."""
    if call.notebook.varies(matrix) or matrix.dim() < 2 or matrix.shape[:-2].numel() != 1:
        return False
    if matrix.layout is not torch.strided:
        return len(states.shape) == 2
    is_square = matrix.shape[-2:] == (call.notebook.graph.num_nodes,) * 2
    return (
        states.axis == len(states.shape) - 2 and (is_square or matrix.dim() == len(states.shape) == 2)
    ) or (is_square and states.axis is None and states.varies and _on_edges(call, matrix) is not None)


def _on_edges(call: Call, matrix: Tensor) -> tuple[Array, Array] | None:
    """The rows and columns of the entries that are edges or self-loops, if the matrix has no others.

    A node without edges may attend to all nodes, since its whole row was masked.
    """
    graph = call.notebook.graph
    if graph.typed or matrix.shape[-2:] != (graph.num_nodes,) * 2 or not graph.num_edges:
        return None
    support = to_array((matrix.to_dense() != 0).reshape(-1, *matrix.shape[-2:]).any(0))
    allowed = np.eye(graph.num_nodes, dtype=bool)
    allowed[tuple(graph.edge_index)] = allowed[tuple(graph.edge_index[::-1])] = True
    is_spread: Any = support.all(1) & ~allowed.all(1)
    if is_spread.all() or (support & ~allowed)[~is_spread].any():
        return None
    rows, columns = (support & allowed & ~is_spread[:, None]).nonzero()
    return rows, columns


def _tapped(call: Call, messages: Value, receivers: Array, senders: Array, shape: tuple[int, ...]) -> Value:
    """Aggregates the messages of a matrix of this shape."""
    notebook, dim = call.notebook, len(messages.shape) - 2
    endpoints = to_tensor(np.stack([receivers, senders]), call.result.device)
    tap = Tap(notebook.graph, notebook.where or "the model", endpoints, None, receiver_row=0)
    tap.aggregated_rows = shape[-2] if shape[-2] == shape[-1] else None
    how = call.arguments.get("reduce", "sum")
    how = {"max": "amax", "min": "amin"}.get(how, how)
    result = _aggregate(call, None, dim, receivers, algebra.gate(messages, dim, tap), how, False, shape[-2])
    assert result is not None
    return result


def _for_each_edge(call: Call, receivers: Array, senders: Array) -> tuple[Array, Array, Array, Array]:
    """Parallel edges share their matrix entry evenly. Returns each message's ends, entry and fellow count."""
    graph = call.notebook.graph
    keys = np.sort(graph.edge_index[0] * graph.num_nodes + graph.edge_index[1])
    along, against = (
        keys.searchsorted(wanted, "right") - keys.searchsorted(wanted)
        for wanted in (senders * graph.num_nodes + receivers, receivers * graph.num_nodes + senders)
    )
    counts = np.maximum(
        np.where(along > 0, along, against) * (call.arguments.get("reduce", "sum") == "sum"), 1
    )
    entries = np.arange(len(counts)).repeat(counts)
    return receivers[entries], senders[entries], entries, counts[entries]


def _propagate(call: Call, matrix: Tensor, states: Value) -> Value:
    if matrix.layout is torch.sparse_coo and not matrix.is_coalesced():
        # It still has an entry for each of several parallel edges.
        (receivers, senders), weights = to_array(matrix._indices()), matrix._values()
    else:
        pairs, weights = matrix_entries(matrix if matrix.dim() == 2 else matrix.reshape(matrix.shape[-2:]))
        receivers, senders, entries, counts = _for_each_edge(call, *to_array(pairs))
        weights = widened(weights)[to_tensor(entries, matrix.device)] / to_tensor(counts, matrix.device)
    sent = algebra.gather(states, len(states.shape) - 2, call.notebook.index(senders, states.shape[-2]))
    messages = algebra.multiply(sent, algebra.constant(widened(weights).unsqueeze(1)))
    return _tapped(call, messages, receivers, senders, matrix.shape)


def _attend(call: Call, weights: Tensor, states: Value) -> Value | None:
    """Dense attention that is masked to the edges. The other entries stay a plain product, so it is exact."""
    dim, count = len(states.shape) - 2, weights.size(-1)
    if weights.shape[:-2] != states.shape[:-2] or states.axis not in (None, dim):
        return None
    if not (coefficients := call.value(weights)).is_coefficient or not (entries := _on_edges(call, weights)):
        return None
    receivers, senders, _, counts = _for_each_edge(call, *entries)
    cells = algebra.reshape(coefficients, (*weights.shape[:-2], count * count, 1))
    picked = algebra.gather(cells, dim, Index(receivers * count + senders, count * count))
    if (counts > 1).any():
        picked = algebra.divide(picked, _per_row(call, counts, dim, picked))
    sent = algebra.gather(states, dim, call.notebook.index(senders, count))
    messages = algebra.pointwise(Kind.PRODUCT, "mul", torch.mul, sent, picked, held=1, pull=pulls.multiply)
    others = torch.ones(count, count, dtype=widened(weights).dtype, device=weights.device)
    others[receivers, senders] = 0
    rest = algebra.matmul(algebra.multiply(coefficients, algebra.constant(others)), states)
    return algebra.add(_tapped(call, messages, receivers, senders, weights.shape), rest)


def _embedding(call: Call) -> Value:
    rows = _gather(call, call.operand, 0, _positions(call, call["indices"]), call["indices"])
    return algebra.reshape(rows, call.result.shape)


LOWERINGS: dict[str, Callable[[Call], Value | None]] = {
    **dict.fromkeys(["scatter", "scatter_add", "scatter_reduce"], _scatter),
    **dict.fromkeys(["index_add", "index_copy", "index_reduce"], _scatter),
    **dict.fromkeys(["slice", "select"], _slice),
    **dict.fromkeys(["cat", "stack"], _cat),
    "index": _index,
    "index_put": _index_put,
    "index_select": lambda call: _gather(
        call, call.operand, call.dim, _positions(call, call["index"]), call["index"]
    ),
    "gather": _take_along,
    "embedding": _embedding,
}
