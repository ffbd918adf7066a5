"""Real edits of one graph, for the oracles. Each returns a new graph and the prediction's new row."""

import copy

import torch

from .data import ADJACENCIES, PER_EDGE, PER_LINK, PER_NODE


def _like(dense, stored):
    return dense if stored.layout == torch.strided else dense.to_sparse(layout=stored.layout)


def _renumber(ids, kept):
    """Raises a ValueError for an id that is gone, which leaves the edit without a meaning."""
    return torch.tensor([kept.index(old) for old in ids.flatten().tolist()], dtype=torch.long).view(ids.shape)


def _take(graph, names, rows):
    for name in names:
        if name in graph:
            graph[name] = graph[name][torch.tensor(rows, dtype=torch.long)]


def _within(pairs, nodes):
    return [at for at, (a, b) in enumerate(pairs.T.tolist()) if a in nodes and b in nodes]


def focus(level, graph, row):
    """The nodes that a prediction is about."""
    if level in ("edge", "link"):
        return graph["edge_index" if level == "edge" else "edge_label_index"][:, row].tolist()
    return [row] if level == "node" else []


def with_edges(level, graph, row, edges):
    """Only these columns of `edge_index`, in this order."""
    graph = copy.copy(graph)
    graph.edge_index = graph.edge_index[:, torch.tensor(edges, dtype=torch.long)]
    _take(graph, [*PER_EDGE, *["edge_label"] * (level == "edge")], edges)
    if "rev_edge_index" in graph:
        graph.rev_edge_index = _renumber(graph.rev_edge_index, edges)
    return graph, edges.index(row) if level == "edge" else row


def with_nodes(level, graph, row, nodes):
    """Only these nodes, numbered in this order."""
    if not nodes:
        raise ValueError("No node is left.")
    graph = copy.copy(graph)
    if "edge_index" in graph:
        graph, row = with_edges(level, graph, row, _within(graph.edge_index, nodes))
    if level == "link":
        links = _within(graph.edge_label_index, nodes)
        graph.edge_label_index, row = graph.edge_label_index[:, links], links.index(row)
        _take(graph, [*PER_LINK, "edge_label"], links)
    _take(graph, [*PER_NODE, *["y"] * (level == "node")], nodes)
    for name in ("edge_index", "edge_label_index", "root_index"):
        if name in graph:
            graph[name] = _renumber(graph[name], nodes)
    for name in ADJACENCIES:
        if name in graph:
            graph[name] = _like(graph[name].to_dense()[nodes][:, nodes], graph[name])
    if "num_nodes" in graph:
        graph.num_nodes = len(nodes)
    return graph, nodes.index(row) if level == "node" else row


def matrix_name(graph):
    return next((name for name in ADJACENCIES if name in graph), None)


def pairs_of(graph):
    """Each edge's source and destination."""
    name = matrix_name(graph)
    pairs = graph[name].to_dense().T.nonzero() if name else graph.edge_index.T
    return [tuple(pair) for pair in pairs.tolist()]


def without_edges(level, graph, row, edges):
    """`edges` are positions in `pairs_of(graph)`. A matrix loses those entries, and is not renormalised."""
    pairs, name = pairs_of(graph), matrix_name(graph)
    if not name:
        return with_edges(level, graph, row, [edge for edge in range(len(pairs)) if edge not in edges])
    graph, dense = copy.copy(graph), graph[name].to_dense().clone()
    for edge in edges:
        dense[pairs[edge][::-1]] = 0
    graph[name] = _like(dense, graph[name])
    return graph, row


def with_more_edges(graph, pairs):
    graph = copy.copy(graph)
    graph.edge_index = torch.cat([graph.edge_index, torch.tensor(pairs).T], 1)
    return graph


def with_value(graph, names, where, value=0.0):
    """Sets these entries of those of the named attributes that hold real numbers."""
    graph = copy.copy(graph)
    for name in names:
        if graph[name].is_floating_point():
            graph[name] = graph[name].clone()
            graph[name][where] = value
    return graph


def moved(graph):
    """Turned and shifted at random."""
    graph, turn = copy.copy(graph), torch.linalg.qr(torch.randn(3, 3, dtype=torch.float64)).Q
    graph.pos = (graph.pos.double() @ (turn * turn.det()) + 2 * torch.randn(3)).to(graph.pos.dtype)
    return graph
