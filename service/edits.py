"""What if: the same model on an edited copy of a graph.

An edit is a line of the address, so it belongs to one browser tab, and the stored data is never touched.
Nodes keep their original numbers in every edit, however many others are gone.
"""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from ..case import Case
from ..engine.arrays import Array
from ..engine.deletion import require_deletion
from ..engine.editing import GraphEditor, with_edges, with_values
from ..engine.graph import Graph
from ..errors import GlassgraphError
from ..explanation import Explanation
from .directory import Directory
from .indices import Index, format_index, parse_index
from .levels import is_one_graph
from .subject import Subject
from .view import View

KEPT_CASES = 4
"""Each holds a copy of its graph."""
MOST_OFFERED_FEATURES = 5000
FORMS = "remove:5, cut:3,7, join:3,9, set:NODE,FEATURE,VALUE or smiles:CCO"

_VERBS = {"remove": "Remove", "cut": "Cut", "join": "Add"}
_building = threading.Lock()


@dataclass(frozen=True)
class Changes:
    """The net effect of some edits. An undirected edge is there in both directions."""

    removed: set[int] = field(default_factory=set)
    cut: set[tuple[int, int]] = field(default_factory=set)
    joined: set[tuple[int, int]] = field(default_factory=set)
    values: dict[tuple[int, int], float] = field(default_factory=dict)
    """By node and feature."""


@dataclass(frozen=True)
class Variant:
    origin: Subject
    """Whose graph the edits refer to: the subject itself, or the molecule that was typed in its place."""
    subject: Subject
    changes: Changes
    nodes: Array | None = None
    """The original number of each node of the edited graph."""
    edges: Array | None = None
    """The original column of each edge, or −1 for a new one."""

    def neighbours(self, node: int) -> set[int]:
        """Where the node's edges lead after the edits."""
        sources, targets = self.origin.case.structure(self.origin.index).edge_index
        cut, joined = (
            {b for a, b in pairs if a == node} for pairs in (self.changes.cut, self.changes.joined)
        )
        return (set(targets[sources == node].tolist()) - cut | joined) - self.changes.removed

    def restore(self, explanation: Explanation) -> Explanation:
        """An explanation of the edited graph, in the original numbering."""
        if self.nodes is None or self.edges is None:
            return explanation
        nodes, details = torch.from_numpy(self.nodes), dict(explanation.details)
        if "walks" in details:
            details["walks"] = [
                (tuple(int(nodes[node]) if node >= 0 else node for node in walk), score)
                for walk, score in details["walks"]
            ]
        return replace(
            explanation,
            nodes=nodes[explanation.nodes],
            edges=torch.from_numpy(self.edges)[explanation.edges],
            edge_index=nodes[explanation.edge_index],
            focus=tuple(int(nodes[node]) for node in explanation.focus),
            details=details,
        )


def apply_edits(subject: Subject) -> Variant:
    """The subject after its view's edits. It is asked about the same class as before."""
    case, edits = subject.case, subject.view.edits
    if subject.target is None and case.task.has_probabilities:
        subject = replace(subject, target=int(case.task.default_targets(case.predict(subject.index).numpy())))
    typed = [at for at, edit in enumerate(edits) if edit.startswith("smiles:")]
    if typed:
        if case.featurize is None or case.task.is_about_nodes:
            raise GlassgraphError(f"{case.name!r} takes no SMILES. Remove or add nodes and edges instead.")
        subject = replace(subject, index=parse_index(case, edits[typed[-1]].removeprefix("smiles:")))
        case.graph(subject.index)
        edits = edits[typed[-1] + 1 :]
    if not edits:
        return Variant(subject, subject, Changes())
    directory = Directory(case, subject.index)
    changes, focus = _read(directory, edits), directory.focus
    if gone := changes.removed.intersection(focus):
        raise GlassgraphError(f"Node {min(gone)} is the explained one, so it cannot be removed.")
    # Every node of a lone graph shares one edited copy. The charts ask for it all at once.
    with _building:
        edited, nodes, edges = _edited(
            case, case.default_index if is_one_graph(case) else subject.index, edits
        )
    index = case.renumbered(subject.index, nodes, edges)
    return Variant(subject, replace(subject, case=edited, index=index), changes, nodes, edges)


def what_if(case: Case, index: Index, edits: Sequence[str]) -> tuple[Case, Index]:
    """The case and the index to explain after `edits`, which are written as in the page's address."""
    after = apply_edits(Subject.of(case, View.read({"index": format_index(index), "edits": edits}))).subject
    return after.case, after.index


def describe_edits(subject: Subject) -> list[str]:
    """Each edit in words."""
    directory, words = Directory(subject.case, subject.index), []
    for edit in subject.view.edits:
        if edit.startswith("smiles:"):
            text = edit.removeprefix("smiles:")
            directory = Directory(subject.case, parse_index(subject.case, text))
            words.append(f"Change to {text}")
            continue
        verb, numbers, value = _parse(directory, edit)
        if verb == "set":
            feature = directory.feature_name(*numbers)
            words.append(f"Set {feature} of {directory.short_title(numbers[0])} to {value:g}")
            continue
        names = [directory.short_title(node) for node in numbers]
        if verb != "remove":
            joint = " → " if directory.directed else " – "
            names = [joint.join(pair) for pair in zip(names[::2], names[1::2], strict=True)]
        words.append(f"{_VERBS[verb]} {', '.join(names)}")
    return words


def features_of(variant: Variant, node: int) -> dict[int, float]:
    """A node's features after the edits, those that are not zero first."""
    row = Directory(variant.origin.case, variant.origin.index).features(node)
    values = {at: variant.changes.values.get((node, at), value) for at, value in enumerate(row)}
    return dict(sorted(values.items(), key=lambda item: not item[1])[:MOST_OFFERED_FEATURES])


def _parse(directory: Directory, edit: str) -> tuple[str, list[int], float]:
    verb, _, rest = edit.partition(":")
    parts = rest.split(",")
    try:
        value = float(parts.pop()) if verb == "set" else 0.0
        numbers = [int(part) for part in parts]
    except ValueError:
        numbers, value = [], 0.0
    fits = {"remove": True, "set": len(numbers) == 2} | dict.fromkeys(("cut", "join"), len(numbers) % 2 == 0)
    if not numbers or not fits.get(verb) or min(numbers) < 0 or not abs(value) < 1e30:
        raise GlassgraphError(f"Cannot read the edit {edit[:60]!r}. Write it as {FORMS}.")
    count = directory.graph.num_nodes
    if (last := numbers[0] if verb == "set" else max(numbers)) >= count:
        raise GlassgraphError(f"There is no node {last}. Give a number from 0 to {count - 1}.")
    return verb, numbers, value


def _read(directory: Directory, edits: Sequence[str]) -> Changes:
    changes = Changes()
    for edit in edits:
        verb, numbers, value = _parse(directory, edit)
        if verb == "remove":
            changes.removed.update(numbers)
        elif verb == "set":
            changes.values[numbers[0], numbers[1]] = value
        else:
            pairs = set(zip(numbers[::2], numbers[1::2], strict=True))
            pairs |= set() if directory.directed else {(b, a) for a, b in pairs}
            done, undone = (changes.cut, changes.joined) if verb == "cut" else (changes.joined, changes.cut)
            done |= pairs - undone
            undone -= pairs
    return changes


@lru_cache(KEPT_CASES)
def _edited(case: Case, index: Index, edits: tuple[str, ...]) -> tuple[Case, Array, Array]:
    changes, original = _read(Directory(case, index), edits), case.structure(index)
    if len(changes.removed) == original.num_nodes:
        raise GlassgraphError("That would leave no node at all. Remove fewer.")
    _check_structure(original, changes)
    joined = sorted(pair for pair in changes.joined if not changes.removed.intersection(pair))
    graph = Graph(with_values(original, changes.values), original.schema)
    graph = Graph(with_edges(graph, joined), graph.schema) if joined else graph
    editor = GraphEditor.whole(graph)
    wanted = editor.unedited[[0]]
    wanted.nodes[0, list(changes.removed)] = False
    wanted.edges[0] = ~_among(graph, changes.cut)
    result = editor.assemble(wanted)
    nodes = np.flatnonzero(result.nodes[0] >= 0)
    if is_one_graph(case):
        edited = case.with_data(result.data, node_names=_names_of(case, original, nodes))
    else:
        edited = case.with_data([result.data])
    return edited, nodes, _origins(original, nodes[edited.structure(edited.default_index).edge_index])


def _among(graph: Graph, pairs: set[tuple[int, int]]) -> Array:
    """Which of a graph's edges join one of the pairs."""
    (sources, destinations), count = graph.edge_index, graph.num_nodes
    return np.isin(sources * count + destinations, [a * count + b for a, b in pairs])


def _check_structure(graph: Graph, changes: Changes) -> None:
    if changes.removed or changes.cut or changes.joined:
        over = "edges" if changes.cut or changes.joined else "nodes"
        require_deletion(graph, over, graph.num_edges > 0, "Change features instead")
    stored = graph.edge_index[:, : graph.num_stored_edges]
    named = _among(graph, changes.cut | changes.joined)[: graph.num_stored_edges]
    there = {(a, b) for a, b in stored[:, named].T.tolist()}
    for pairs, problem in ((changes.cut - there, "no edge"), (changes.joined & there, "already an edge")):
        for a, b in sorted(pairs):
            raise GlassgraphError(f"There is {problem} from node {a} to node {b}. Choose other nodes.")


def _origins(original: Graph, ends: Array) -> Array:
    """The original's edge between each pair of its nodes, or −1."""
    edges = original.find_edges(ends[0], ends[1])
    is_same = (np.pad(original.edge_index, ((0, 0), (0, 1)))[:, edges] == ends).all(0)
    return np.where(is_same, edges, -1)


def _names_of(case: Case, graph: Graph, nodes: Array) -> Any:
    def kept(key: Any, names: Sequence[str]) -> Sequence[str]:
        span = graph.node_spans[key]
        own = nodes[(nodes >= span.start) & (nodes < span.stop)] - span.start
        return names if len(own) == span.count else [names[node] for node in own]

    names = case.node_names
    if isinstance(names, Mapping):
        return {key: kept(key, own) for key, own in names.items() if key in graph.node_spans}
    return names if names is None or graph.typed else kept(None, names)
