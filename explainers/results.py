"""Cuts a field's scores into one `Explanation` a target, in the user's own numbering."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..engine.arrays import Array, copies_of, rows_of, to_array
from ..engine.field import Field
from ..engine.graph import Span
from ..engine.scores import Scores, SparseRows
from ..errors import GlassgraphError
from ..explanation import Explanation, HeteroExplanation, TypeScores

# Each score's axis that runs over nodes or over edges.
_ON_NODES = {"node_scores": 0, "feature_scores": 0, "self_scores": 0}
_ON_EDGES = {"edge_scores": 0, "edge_feature_scores": 0, "layer_edge_scores": 1}


def explanations(field: Field, scores: Scores, method: str, settings: dict[str, Any]) -> list[Any]:
    field = scores.field or field
    node_starts, edge_starts = field.graph.starts
    members = [question.place.member for question in field.questions]
    edges = rows_of(field.edges)
    nodes, focus, ends = (
        rows_of(field.nodes),
        rows_of(field.focus),
        field.graph.edge_index.take(edges, axis=1),
    )
    if field.graph.num_graphs > 1:
        first_nodes, edge_copies = node_starts[members], copies_of(field.edges)
        nodes, focus = nodes - first_nodes[copies_of(field.nodes)], focus - first_nodes[:, None]
        edges, ends = edges - edge_starts[members][edge_copies], ends - first_nodes[edge_copies]
    on_nodes: dict[str, tuple[Any, int]] = {"nodes": (nodes, 0)}
    on_edges: dict[str, tuple[Any, int]] = {
        "edges": (edges, 0),
        "edge_index": (ends, 1),
        "reach": (field.reach, 1),
    }
    parts: dict[str, list[Tensor]] = {}
    for keys, columns, axes in ((field.nodes, on_nodes, _ON_NODES), (field.edges, on_edges, _ON_EDGES)):
        for name, axis in axes.items():
            if (values := getattr(scores, name)) is not None:
                columns[name] = _checked(values, field, len(keys), axis, f"{method}'s {name}"), axis
        bounds = field.bounds(keys)
        parts |= {name: _split(values, axis, bounds) for name, (values, axis) in columns.items()}

    ledgers = {name: amounts.tolist() for name, amounts in (scores.ledger or {}).items()}
    foci, outputs, sizes = focus.tolist(), field.output.tolist(), field.graph.sizes
    flat = [
        Explanation(
            method,
            question.index,
            question.target,
            question.versus,
            outputs[copy],
            settings.copy(),
            tuple(foci[copy]),
            sizes[question.place.member],
            **{name: pieces[copy] for name, pieces in parts.items()},
            ledger={name: amounts[copy] for name, amounts in ledgers.items()} or None,
            details=scores.details[copy] if scores.details else {},
        )
        for copy, question in enumerate(field.questions)
    ]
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


def _split(values: Array | SparseRows, axis: int, bounds: list[int]) -> list[Tensor]:
    spans = pairwise(bounds)
    if not isinstance(values, SparseRows):
        return [torch.from_numpy(values[:, a:b].copy() if axis else values[a:b]) for a, b in spans]
    entries = values.rows.searchsorted(bounds).tolist()
    return [
        torch.sparse_coo_tensor(
            torch.from_numpy(np.array((values.rows[first:last] - a, values.columns[first:last]))),
            torch.from_numpy(values.values[first:last]),
            (b - a, values.width),
            device="cpu",
            is_coalesced=True,
            check_invariants=False,
        )
        for (a, b), (first, last) in zip(spans, pairwise(entries), strict=True)
    ]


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
