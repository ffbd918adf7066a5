"""The nodes and edges that every pane draws: an explanation's field, cut down when it is large."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from ..explanation import Explanation
from .directory import Directory, Flag
from .layout import place_nodes
from .levels import Parts
from .molecules import Depiction, depict
from .view import NODE_COUNTS

EDGES_PER_NODE = 2.5
"""More are a tangle. The limit grows as the pane is expanded."""
LEAST_AT_RIM = 0.05
"""Of the largest score. The rim has many nodes, and nearly all of them are negligible."""

Ids = NDArray[np.int64]


class DrawnNode(TypedDict):
    id: int
    x: float
    y: float
    label: str
    short: str
    title: str
    note: str
    twin: str
    """The same for a node in every drawing of a scene, and for the matching atoms of aligned molecules."""
    flags: list[bool]
    type: int
    focus: bool
    opens: str | None
    """The index that a click on the node explains."""


class DrawnEdge(TypedDict):
    source: int
    target: int
    title: str
    note: str
    added: bool
    unbonded: bool
    """An edge of a molecule that is not one of its bonds, such as one of a radius graph."""
    column: int | None
    """Given where each edge has a prediction of its own, so that parallel ones are drawn apart."""
    focus: bool
    opens: str | None


class DrawnStroke(TypedDict):
    source: int
    target: int
    points: list[float]


class Drawing(TypedDict):
    molecule: bool
    directed: bool
    types: list[str]
    flags: list[Flag]
    nodes: list[DrawnNode]
    edges: list[DrawnEdge]
    strokes: list[DrawnStroke]
    hidden_nodes: int
    hidden_edges: int


def edge_ends(explanation: Explanation, directed: bool) -> Ids:
    """Edges × 2. Both directions of an undirected edge get the same ends, and are drawn as one."""
    ends: Ids = explanation.edge_index.numpy().T
    return ends if directed else np.sort(ends, axis=1)


def edge_keys(ends: Ids, columns: Ids | None, width: int) -> Ids:
    """Equal for the messages that are drawn as one edge. An edge that an edit added has no column."""
    pairs: Ids = ends[:, 0] * width + ends[:, 1]
    return pairs if columns is None else np.where(columns < 0, -1 - pairs, columns)


def draw(
    directory: Directory, explanations: Sequence[Explanation], most: int, like: Directory | None = None
) -> Drawing:
    """One drawing, of up to `most` nodes, for explanations of one example. `like` is the scene's first."""
    directed, depiction = directory.directed, directory.depiction
    if depiction and like and like.depiction:
        depiction = depict(depiction.source, like.depiction.source)
    apart = directory.explained_edge is not None and not directory.depiction
    directed = directed or apart
    field = np.unique(np.concatenate([e.nodes.numpy() for e in explanations]))
    if depiction:
        field = np.arange(len(depiction.symbols))
    messages = np.searchsorted(field, np.concatenate([edge_ends(e, directed) for e in explanations]))
    columns = np.concatenate([e.edges.numpy() for e in explanations])
    keys = edge_keys(messages, columns if apart else None, len(field))
    _, firsts, pair_of = np.unique(keys, return_index=True, return_inverse=True)
    pairs, explained = messages[firsts], np.zeros(len(firsts), dtype=bool)
    explained[pair_of[columns == directory.explained_edge]] = True
    columns, focus = columns[firsts], explanations[0].focus

    most_edges = int(most * max(1, EDGES_PER_NODE * min(len(field) / NODE_COUNTS[0], 1)))
    kept, kept_pairs = np.arange(len(field)), np.arange(len(pairs))
    rim = _rim(explanations, field) if most <= NODE_COUNTS[0] else np.zeros(len(field), dtype=bool)
    if depiction is None and (len(field) > most or len(pairs) > most_edges or rim.any()):
        node_weights, pair_weights = _relevance(explanations, field, pairs, pair_of)
        node_weights[rim & (node_weights < LEAST_AT_RIM)] = -1
        kept = _most_relevant(node_weights, pairs, np.searchsorted(field, focus), most)
        kept_pairs = np.flatnonzero(np.isin(pairs, kept).all(axis=1))
        # Each node's strongest edge comes first, so that none floats free.
        ranked = kept_pairs[np.argsort(-pair_weights[kept_pairs], kind="stable")]
        pair_weights[ranked[np.unique(pairs[ranked], return_index=True)[1] // 2]] += 1
        pair_weights[explained] = np.inf
        kept_pairs = np.sort(kept_pairs[np.argsort(-pair_weights[kept_pairs], kind="stable")[:most_edges]])

    ids = field[kept].tolist()
    if depiction is None:
        positions = place_nodes(len(kept), np.searchsorted(kept, pairs[kept_pairs])).round(1).tolist()
    else:
        positions = [[depiction.positions[atom].real, depiction.positions[atom].imag] for atom in ids]
    same_graph = (
        like is None or like.graph is directory.graph or _member(like) == _member(directory) is not None
    )
    core, flags = (depiction.core, []) if depiction else ({}, directory.flags)
    nodes = [
        DrawnNode(
            id=node,
            x=x,
            y=y,
            label=depiction.labels[node] if depiction else directory.label(node),
            short=directory.short_title(node) if depiction else directory.label(node),
            title=directory.title(node),
            twin=str(node if same_graph else core.get(node, f"{directory.index}/{node}")),
            flags=[directory.features(node)[flag["feature"]] == 1 for flag in flags],
            note=directory.node_note(node, explanations[0].target),
            type=directory.locate(node)[0],
            focus=node in focus,
            opens=directory.opens(node),
        )
        for node, (x, y) in zip(ids, positions, strict=True)
    ]
    titles, joint = {node["id"]: node["title"] for node in nodes}, "→" if directed else "–"
    bonds = {frozenset((stroke.begin, stroke.end)) for stroke in depiction.strokes} if depiction else set()
    edges = [
        DrawnEdge(
            source=a,
            target=b,
            title=f"{titles[a]} {joint} {titles[b]}" + directory.edge_number(column),
            note=directory.edge_note(column),
            added=column < 0,
            unbonded=bool(depiction and column >= 0 and frozenset((a, b)) not in bonds),
            column=column if apart else None,
            focus=is_explained,
            opens=None if is_explained else directory.edge_opens(column),
        )
        for (a, b), column, is_explained in zip(
            field[pairs[kept_pairs]].tolist(),
            columns[kept_pairs].tolist(),
            explained[kept_pairs].tolist(),
            strict=True,
        )
    ]
    return Drawing(
        molecule=depiction is not None,
        directed=directed,
        types=directory.node_types,
        flags=flags,
        nodes=nodes,
        edges=edges,
        strokes=_strokes(depiction, set(ids)) if depiction else [],
        hidden_nodes=len(field) - len(kept),
        hidden_edges=len(pairs) - len(kept_pairs),
    )


def _member(directory: Directory) -> int | str | None:
    """Which graph of a list holds the explained node, edge or link."""
    return Parts.of(directory.case, directory.index).graph if directory.focus else None


def _rim(explanations: Sequence[Explanation], field: Ids) -> NDArray[np.bool_]:
    """The nodes that only a deletion brings into the field, by changing their neighbours' degrees."""
    if not explanations[0].focus or all(e.settings.get("removal") != "delete" for e in explanations):
        return np.zeros(len(field), dtype=bool)
    reached = [e.edge_index[:, e.reach.any(0)].numpy().ravel() for e in explanations]
    return ~np.isin(field, np.concatenate([*reached, explanations[0].focus]))


def _relevance(
    explanations: Sequence[Explanation], field: Ids, pairs: Ids, pair_of: Ids
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each node's and pair's share of the largest score, in the pane where that share is highest."""
    node_weights, pair_weights = np.zeros(len(field)), np.zeros(len(pairs))
    pair_parts = np.split(pair_of, np.cumsum([len(e.edges) for e in explanations])[:-1])
    for explanation, own_pairs in zip(explanations, pair_parts, strict=True):
        if explanation.node_scores is not None:
            places = np.searchsorted(field, explanation.nodes.numpy())
            np.maximum.at(node_weights, places, _relative(explanation.node_scores.numpy()))
        if explanation.edge_scores is not None:
            sizes = _relative(explanation.edge_scores.numpy())
            np.maximum.at(pair_weights, own_pairs, sizes)
            if explanation.node_scores is None:
                np.maximum.at(node_weights, pairs[own_pairs].ravel(), sizes.repeat(2))
    return node_weights, pair_weights


def _relative(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    sizes = np.abs(scores)
    return np.asarray(sizes / (sizes.max(initial=0) or 1))


def _most_relevant(weights: NDArray[np.float64], pairs: Ids, focus: Ids, most: int) -> Ids:
    """The explained nodes, then the most relevant others, each with the path that ties it to them.

    A node of negative weight is drawn only as part of such a path.
    """
    if len(focus) == 0:
        return np.sort(np.argsort(-weights, kind="stable")[:most])
    joined = coo_array((np.ones(len(pairs)), pairs.T.astype(np.int32)), shape=(len(weights),) * 2)
    hops, parents, _ = dijkstra(
        joined, directed=False, indices=focus, min_only=True, return_predecessors=True
    )
    kept = set(focus.tolist())
    for node in np.lexsort((hops, -weights))[: min(2 * most, (weights >= 0).sum())].tolist():
        path = []
        while node >= 0 and node not in kept:
            path.append(node)
            node = int(parents[node])
        if len(kept) + len(path) <= most:
            kept.update(path)
    return np.array(sorted(kept))


def _strokes(depiction: Depiction, atoms: set[int]) -> list[DrawnStroke]:
    """Each line's two ends, as offsets from the two atoms of its bond."""
    strokes = []
    for stroke in depiction.strokes:
        if stroke.begin in atoms and stroke.end in atoms:
            start = stroke.segment[0] - depiction.positions[stroke.begin]
            stop = stroke.segment[1] - depiction.positions[stroke.end]
            points = [round(value, 2) for value in (start.real, start.imag, stop.real, stop.imag)]
            strokes.append(DrawnStroke(source=stroke.begin, target=stroke.end, points=points))
    return strokes
