"""Cuts a field's scores into one `Explanation` a target, in the user's own numbering."""

import math
import warnings
from contextlib import nullcontext
from dataclasses import fields
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..engine.arrays import Array, copies_of, rows_of, to_array
from ..engine.field import Field
from ..engine.graph import Span
from ..engine.scores import Scores, SparseRows
from ..errors import GlassgraphError
from ..explanation import EDGE_FIELDS, NODE_FIELDS, Explanation, HeteroExplanation, TypeScores

# torch 2.11 asks for a choice about these checks even of a call that makes one.
warnings.filterwarnings("ignore", "Sparse invariant checks are implicitly", module=r"glassgraph\.")

# Each score's axis that runs over nodes or over edges.
_ON_NODES = {"node_scores": 0, "feature_scores": 0, "self_scores": 0}
_ON_EDGES = {"edge_scores": 0, "edge_feature_scores": 0, "layer_edge_scores": 1}


Column = tuple[Array | SparseRows, int, list[int]]
"""One kind of number for all of a field's targets, its axis, and where each target's part begins."""


class _Part:
    """A tensor of an explanation, made on first use: making all ten takes longer than LRP of many targets."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, share: "_Share", _: type) -> Tensor | None:
        column = share.columns.get(self._name)
        # A tensor that was made in inference mode could never be changed, or differentiated through.
        with torch.inference_mode(False) if torch.is_inference_mode_enabled() else nullcontext():
            tensor: Tensor | None = vars(share).setdefault(self._name, column and _cut(*column, share.copy))
        return tensor


class _Share(Explanation):
    """One target's share of a field's columns."""

    columns: dict[str, Column]
    copy: int

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Explanation, tuple(getattr(self, own.name) for own in fields(Explanation))


for _name in (*NODE_FIELDS, *EDGE_FIELDS, "graph_feature_scores"):
    setattr(_Share, _name, _Part(_name))


def explanations(field: Field, scores: Scores, method: str, settings: dict[str, Any]) -> list[Any]:
    field = scores.field or field
    edges, nodes, focus = rows_of(field.edges), rows_of(field.nodes), rows_of(field.focus)
    ends = field.graph.edge_index.take(edges, axis=1)
    if field.graph.num_graphs > 1:
        members, edge_copies = [question.place.member for question in field.questions], copies_of(field.edges)
        first_nodes, first_edges = (starts[members] for starts in field.graph.starts)
        nodes, focus = nodes - first_nodes[copies_of(field.nodes)], focus - first_nodes[:, None]
        edges, ends = edges - first_edges[edge_copies], ends - first_nodes[edge_copies]
    on_nodes, on_edges = field.bounds(field.nodes), field.bounds(field.edges)
    columns: dict[str, Column] = {
        "nodes": (nodes, 0, on_nodes),
        "edges": (edges, 0, on_edges),
        "edge_index": (ends, 1, on_edges),
        "reach": (field.reach, 1, on_edges),
    }
    for bounds, axes in ((on_nodes, _ON_NODES), (on_edges, _ON_EDGES)):
        for name, axis in axes.items():
            if (values := getattr(scores, name)) is not None:
                columns[name] = _checked(values, field, bounds[-1], axis, f"{method}'s {name}"), axis, bounds
    if scores.graph_feature_scores is not None:
        table: Any = _checked(
            scores.graph_feature_scores, field, field.count, 0, f"{method}'s graph features"
        )
        columns["graph_feature_scores"] = table.ravel(), 0, list(range(0, table.size + 1, table.shape[1]))

    ledgers = {name: amounts.tolist() for name, amounts in (scores.ledger or {}).items()}
    foci, outputs, sizes = focus.tolist(), field.output.tolist(), field.graph.sizes
    flat = [object.__new__(_Share) for _ in field.questions]
    for copy, question in enumerate(field.questions):
        vars(flat[copy]).update(
            columns=columns,
            copy=copy,
            method=method,
            index=question.index,
            target=question.target,
            versus=question.versus,
            output=outputs[copy],
            settings=settings.copy(),
            focus=tuple(foci[copy]),
            graph_size=sizes[question.place.member],
            ledger={name: amounts[copy] for name, amounts in ledgers.items()} or None,
            details=scores.details[copy] if scores.details else {},
        )
    return [_by_type(field, explanation) for explanation in flat] if field.graph.typed else flat


def _checked(values: Any, field: Field, count: int, axis: int, what: str) -> Array | SparseRows:
    dtype = field.output.dtype
    if isinstance(values, SparseRows):
        numbers = values.values.astype(dtype, copy=False)
        checked: Array | SparseRows = SparseRows(values.rows, values.columns, numbers, values.width)
    else:
        checked = numbers = (to_array(values) if isinstance(values, Tensor) else np.asarray(values)).astype(
            dtype, copy=False
        )
        if numbers.shape[axis : axis + 1] != (count,):
            raise GlassgraphError(
                f"{what} have shape {list(numbers.shape)}, and the field needs {count} of them."
            )
    if not math.isfinite(numbers.sum()):
        raise GlassgraphError(
            f"{what} came out as NaN or infinity: the model has no derivative here, as with a root or a norm "
            "at zero. Try occlusion, which needs none."
        )
    return checked


def _cut(values: Array | SparseRows, axis: int, bounds: list[int], copy: int) -> Tensor:
    start, stop = bounds[copy : copy + 2]
    if not isinstance(values, SparseRows):
        return torch.from_numpy(values[:, start:stop].copy() if axis else values[start:stop])
    own = slice(*values.rows.searchsorted((start, stop)))
    return torch.sparse_coo_tensor(
        torch.from_numpy(np.array((values.rows[own] - start, values.columns[own]))),
        torch.from_numpy(values.values[own]),
        (stop - start, values.width),
        device="cpu",
        is_coalesced=True,
        check_invariants=False,
    )


def _by_type(field: Field, flat: Explanation) -> HeteroExplanation:
    graph, starts = field.graph, field.trace.columns[0]

    def part(ids: Tensor, span: Span, axes: dict[str, int]) -> dict[str, Any]:
        rows = ((ids >= span.start) & (ids < span.stop)).nonzero()[:, 0]
        width = max(
            (starts[source] + source.width for source in starts if source.attribute.span == span), default=0
        )
        picked = {}
        for name, axis in axes.items():
            if (values := getattr(flat, name)) is not None:
                picked[name] = values.index_select(axis, rows)
                if name.endswith("feature_scores"):
                    columns = torch.arange(width, device="cpu")
                    picked[name] = picked[name].index_select(1, columns) if width else None
        return picked

    types = {}
    for key, span in graph.node_spans.items():
        picked = part(flat.nodes, span, {"nodes": 0, **_ON_NODES})
        types[key] = TypeScores(span.count, **picked | {"nodes": picked["nodes"] - span.start})
    for key, span in graph.edge_spans.items():
        picked = part(flat.edges, span, {"edges": 0, "edge_index": 1, "reach": 1, **_ON_EDGES})
        firsts = torch.tensor([[end.start] for end in graph.ends(key)], device="cpu")
        own = {"edges": picked["edges"] - span.start, "edge_index": picked["edge_index"] - firsts}
        types[key] = TypeScores(span.count, **picked | own)
    return HeteroExplanation(flat, types)
