"""The nodes, and the edge, that a prediction is about, in the flat numbering of its graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..case import Case
from ..engine.arrays import Array
from ..engine.graph import Graph
from .levels import Index, Parts, is_one_graph, traits_of
from .per_case import per_case


@per_case
def lone_graph(case: Case) -> Graph | None:
    """The one graph that holds all the case's indices, if there is just one."""
    return case.structure(case.default_index) if is_one_graph(case) else None


def structure_of(case: Case, index: Index) -> Graph:
    return lone_graph(case) or case.structure(index)


@per_case
def _predicted_types(case: Case) -> tuple[list[Any], Any]:
    """The types of the explained nodes and of the explained edge, for indices that name none."""
    place = case.field(case.default_index).questions[0].place
    graph = place.trace.graph
    nodes = [
        next(key for key, span in graph.node_spans.items() if span.start <= node < span.stop)
        for node in place.focus
    ]
    if not graph.typed or traits_of(case).counts != "edges":
        return nodes, None
    number = Parts.of(case, case.default_index).numbers[0]
    fitting = (
        key
        for key, span in graph.edge_spans.items()
        if number < span.count and tuple(graph.edge_index[:, span.start + number]) == place.focus
    )
    return nodes, next(fitting)


def flat_edges(case: Case, graph: Graph, indices: Sequence[Index]) -> Array:
    """Each index's column among all the edges of `graph`, in an edge task."""
    parts, usual = [Parts.of(case, index) for index in indices], _predicted_types(case)[1]
    return np.array([graph.edge_spans[p.type or usual].start + p.numbers[0] for p in parts], dtype=np.int64)


def flat_nodes(case: Case, graph: Graph, indices: Sequence[Index]) -> Array:
    """Indices × their one node or their two ends. All the indices lie in `graph`."""
    traits = traits_of(case)
    if traits.counts == "edges":
        return graph.edge_index[:, flat_edges(case, graph, indices)].T
    nodes = [
        graph.node_spans[key].start + number
        for index in indices
        for key, number in typed_nodes(case, index, Parts.of(case, index))
    ]
    return np.array(nodes, dtype=np.int64).reshape(len(indices), traits.ends)


def typed_nodes(case: Case, index: Index, parts: Parts) -> list[tuple[Any, int]]:
    """The type of each explained node, and its number within that type. `parts` are the index's."""
    keys = _predicted_types(case)[0]
    if traits_of(case).counts == "nodes":
        return [(parts.type or key, number) for key, number in zip(keys, parts.numbers, strict=False)]
    graph = structure_of(case, index)
    ends = flat_nodes(case, graph, [index])[0].tolist()
    return [(key, node - graph.node_spans[key].start) for key, node in zip(keys, ends, strict=True)]
