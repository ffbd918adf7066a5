"""What if: the same model on an edited copy of a graph.

An edit is a line of the address, so it belongs to one browser tab, and the stored data is never touched.
Nodes keep their original numbers in every edit, however many others are gone.
"""

import copy
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData

from ..case import Case
from ..engine.arrays import Array
from ..engine.graph import Graph, Span
from ..errors import GlassgraphError
from ..explanation import Explanation
from .directory import Directory
from .indices import Index, format_index, parse_index
from .subject import Subject
from .view import View

KEPT_CASES = 4
"""Each holds a copy of its graph."""
MOST_OFFERED_FEATURES = 5000
FORMS = "remove:5, cut:3,7, join:3,9, set:NODE,FEATURE,VALUE or smiles:CCO"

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
        sources, targets = Graph(self.origin.case.graph(self.origin.index)).edge_index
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
    if subject.target is None and case.is_classification:
        subject = replace(subject, target=int(case.probabilities(subject.index).argmax()))
    typed = [at for at, edit in enumerate(edits) if edit.startswith("smiles:")]
    if typed:
        if case.featurize is None or case.level != "graph":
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
        edited, nodes, edges = _edited(case, case.default_index if _lone(case) else subject.index, edits)
    index: Index = subject.index
    if not _lone(case):
        index = 0 if case.level == "graph" else (0, int(nodes.searchsorted(focus[0])))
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
        words.append(f"{'Add' if verb == 'join' else 'Remove'} {', '.join(names)}")
    return words


def features_of(variant: Variant, node: int) -> dict[int, float]:
    """A node's features after the edits, those that are not zero first."""
    row = Directory(variant.origin.case, variant.origin.index).features(node)
    values = {at: variant.changes.values.get((node, at), value) for at, value in enumerate(row)}
    return dict(sorted(values.items(), key=lambda item: not item[1])[:MOST_OFFERED_FEATURES])


def _lone(case: Case) -> bool:
    return case.level != "graph" and isinstance(case.data, Data | HeteroData)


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
    directory = Directory(case, index)
    changes, graph = _read(directory, edits), Graph(directory.graph)
    data = copy.copy(directory.graph)
    if any("adj_t" in store for store in data.edge_stores):
        raise GlassgraphError("A graph that is given as `adj_t` cannot be edited. Give it as `edge_index`.")
    # Where a model or another attribute may refer to nodes by number, a removed node stays: alone, and blank.
    numbered = any("index" in name and name != "edge_index" for name in data.keys())  # noqa: SIM118
    renumber = not (_lone(case) or numbered)
    nodes = np.setdiff1d(np.arange(graph.num_nodes), list(changes.removed) if renumber else [])
    if not len(nodes):
        raise GlassgraphError("That would leave no node at all. Remove fewer.")
    _edit_nodes(graph, data, changes, nodes)
    edges = _edit_edges(graph, data, changes, nodes)
    if _lone(case):
        return case.with_data(data, node_names=case.node_names), nodes, edges
    return case.with_data([data]), nodes, edges


def _within(ids: Array, span: Span) -> Array:
    inside: Array = ids[(ids >= span.start) & (ids < span.stop)]
    return inside


def _edit_nodes(graph: Graph, data: Any, changes: Changes, nodes: Array) -> None:
    for key, span in graph.node_spans.items():
        store, kept = graph.store(key, data), _within(nodes, span) - span.start
        values = {
            (n - span.start, f): v for (n, f), v in changes.values.items() if span.start <= n < span.stop
        }
        blank = _within(np.array(sorted(changes.removed), dtype=np.int64), span) - span.start
        if values or (len(blank) and "x" in store):
            store["x"] = _with_values(store.get("x"), values)
            store["x"][blank] = 0
        if len(kept) < span.count:
            for attribute in graph.attributes:
                if attribute.level == "node" and attribute.span == span:
                    store[attribute.name] = store[attribute.name][kept]
            if isinstance(store.get("node_names"), list):
                store.node_names = [store.node_names[node] for node in kept]
            store.num_nodes = len(kept)


def _with_values(x: torch.Tensor | None, values: dict[tuple[int, int], float]) -> torch.Tensor:
    if x is None:
        raise GlassgraphError("These nodes have no features `x` to change.")
    changed = x.to_dense().clone(memory_format=torch.contiguous_format)
    rows = changed.view(len(x), -1)
    for (node, feature), value in values.items():
        if feature >= rows.size(1):
            raise GlassgraphError(f"There is no feature {feature}. Give one from 0 to {rows.size(1) - 1}.")
        if not x.is_floating_point() and not (value.is_integer() and 0 <= value <= rows[:, feature].max()):
            raise GlassgraphError(f"This feature is a whole number from 0 to {int(rows[:, feature].max())}.")
        rows[node, feature] = value
    return changed if x.layout == torch.strided else changed.to_sparse(layout=x.layout)


def _edit_edges(graph: Graph, data: Any, changes: Changes, nodes: Array) -> Array:
    """A new edge takes the first type that fits its ends, and the most typical attributes of that type."""
    count, ends = graph.num_nodes, graph.edge_index
    keys = ends[0] * count + ends[1]
    for pairs, wanted, problem in (
        (changes.cut, True, "no edge"),
        (changes.joined, False, "already an edge"),
    ):
        there = np.isin([a * count + b for a, b in sorted(pairs)], keys)
        for (a, b), found in zip(sorted(pairs), there, strict=True):
            if found != wanted:
                raise GlassgraphError(f"There is {problem} from node {a} to node {b}. Choose other nodes.")
    alive = ~np.isin(keys, [a * count + b for a, b in changes.cut]) & ~np.isin(
        ends, list(changes.removed)
    ).any(0)
    waiting, origins = sorted(p for p in changes.joined if not changes.removed.intersection(p)), []
    for key, span in graph.edge_spans.items():
        store, sides = graph.store(key, data), graph.ends(key)
        new = [p for p in waiting if all(s.start <= n < s.stop for n, s in zip(p, sides, strict=True))]
        waiting = [pair for pair in waiting if pair not in new]
        kept = _within(np.flatnonzero(alive), span)
        both = np.concatenate([ends[:, kept], np.array(new, dtype=np.int64).reshape(-1, 2).T], axis=1)
        local = [_within(nodes, side).searchsorted(row) for row, side in zip(both, sides, strict=True)]
        store.edge_index = torch.from_numpy(np.array(local))
        for attribute in graph.attributes:
            if attribute.level == "edge" and attribute.span == span and "edge_label" not in attribute.name:
                old = graph.tensor(attribute)
                store[attribute.name] = torch.cat([old[kept - span.start], *[_typical(old) for _ in new]])
        origins += [kept, np.full(len(new), -1)]
    if waiting:
        raise GlassgraphError(f"No type of edge leads from node {waiting[0][0]} to node {waiting[0][1]}.")
    return np.concatenate(origins)


def _typical(rows: torch.Tensor) -> torch.Tensor:
    """The row nearest to the median, since the median of one-hot rows may be no valid row at all."""
    if not len(rows):
        return rows.new_zeros(1, *rows.shape[1:])
    flat = rows.reshape(len(rows), -1).float()
    return rows[(flat - flat.median(0).values).abs().sum(1).argmin()].unsqueeze(0)
