"""The numbers behind the charts that accompany the heat maps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..engine.removal import Items
from ..evaluation import contribution_ratios
from ..explainers.method import find
from ..explanation import Explanation
from .comparison import pane_ask
from .directory import Directory
from .inputs import Entries, top_edge_features, top_features, top_graph_features
from .kept import is_gated, kept_paths
from .levels import traits_of
from .molecules import SUBSCRIPTS
from .results import Ask, Results
from .subject import Subject
from .view import PaneView

MOST_RATIOS = 9
MOST_WALKS = 100
MOST_SOURCES = 3
MOST_LABELLED = 5000
LEDGER_ENTRIES = {
    "nodes": "Node features",
    "edge_features": "Edge features",
    "graph_features": "Graph features",
    "biases": "Biases",
    "stabiliser": "Stabiliser",
}


@dataclass(frozen=True)
class Ratios:
    names: list[str]
    """The explained nodes, the largest contributors, and last whatever else there is."""
    shares: dict[str, list[float]]


@dataclass(frozen=True)
class Walk:
    nodes: list[int]
    words: str
    relevance: float


class Evidence:
    """By method: about the first pane of each `ready` method that asks the view's own question."""

    def __init__(self, results: Results, subject: Subject, ready: list[str]) -> None:
        self.subject, self._results = subject, results
        self._asks: dict[str, Ask] = {}
        for entry, method in enumerate(subject.view.methods, 1):
            own = subject.view.panes.get(entry, PaneView())
            if method in ready and own.plain:
                self._asks.setdefault(method, pane_ask(subject, method, subject.view, own))
        self.directory = Directory(subject.case, subject.index)

    @cached_property
    def explanations(self) -> dict[str, Explanation]:
        return {method: self._results.explanation(ask) for method, ask in self._asks.items()}

    def ratios(self) -> Ratios:
        by_method: dict[str, dict[int, float]] = {}
        focus: tuple[int, ...] = ()
        for method, explanation in self.explanations.items():
            ratios, focus = contribution_ratios(explanation), explanation.focus
            if ratios is not None:
                by_method[method] = dict(zip(explanation.nodes.tolist(), ratios.tolist(), strict=True))
        ranked = sorted(
            set().union(*by_method.values()),
            key=lambda node: (node not in focus, -sum(shares.get(node, 0) for shares in by_method.values())),
        )
        top, rest = ranked[:MOST_RATIOS], ranked[MOST_RATIOS:]
        names = ["itself" if focus == (node,) else self.directory.short_title(node) for node in top]
        groups = [[node] for node in top]
        if rest:
            names.append(f"{len(rest)} more")
            groups.append(rest)
        return Ratios(
            names,
            {
                method: [sum(shares.get(node, 0.0) for node in group) for group in groups]
                for method, shares in by_method.items()
            },
        )

    def leading_node(self) -> int | None:
        """The explained node, or for a whole graph the node with the largest score."""
        for explanation in self.explanations.values():
            if explanation.focus:
                return explanation.focus[0]
            if explanation.node_scores is not None:
                return int(explanation.nodes[explanation.node_scores.abs().argmax()])
        return next((int(explanation.nodes[0]) for explanation in self.explanations.values()), None)

    def top_features(self, node: int) -> dict[str, Entries]:
        return {
            method: top_features(self.directory, explanation, node)
            for method, explanation in self.explanations.items()
            if explanation.feature_scores is not None
        }

    def edge_features(self) -> dict[str, Entries]:
        """Of the explained edge."""
        return {
            method: top_edge_features(self.directory, explanation)
            for method, explanation in self.explanations.items()
            if explanation.edge_feature_scores is not None and self.directory.explained_edge is not None
        }

    def graph_features(self) -> dict[str, Entries]:
        return {
            method: top_graph_features(self.directory, explanation)
            for method, explanation in self.explanations.items()
            if explanation.graph_feature_scores is not None
        }

    def ledgers(self) -> dict[str, Entries]:
        """Where LRP's relevance went. Kinds of input that the model does not have are left out."""
        return {
            method: [
                (title, float(explanation.ledger[entry]))
                for entry, title in LEDGER_ENTRIES.items()
                if explanation.ledger[entry] or not entry.endswith("_features")
            ]
            for method, explanation in self.explanations.items()
            if explanation.ledger is not None
        }

    def sources(self) -> dict[str, Entries]:
        """The explained nodes' own score beside their neighbours', by their true class or label.

        It is for the first method whose scores are signed shares of the output.
        """
        for method, explanation in self.explanations.items():
            additive = find(method).signed and find(method).unit == "output"
            if not explanation.focus or explanation.node_scores is None or not additive:
                continue
            own, totals = 0.0, dict[str | None, float]()
            labelled = len(explanation.nodes) <= MOST_LABELLED
            for node, score in zip(explanation.nodes.tolist(), explanation.node_scores.tolist(), strict=True):
                if node in explanation.focus:
                    own += score
                else:
                    label = self.directory.label_of(node, explanation.target) if labelled else None
                    totals[label] = totals.get(label, 0.0) + score
            largest = sorted(filter(None, totals), key=lambda label: -abs(totals[label]))[:MOST_SOURCES]
            entries = [(f"Neighbours: {label}", totals.pop(label)) for label in largest]
            if totals:
                entries.append(("Other neighbours" if entries else "Its neighbours", sum(totals.values())))
            return {method: [(traits_of(self.subject.case).own, own), *entries, *self._beyond(explanation)]}
        return {}

    def _beyond(self, explanation: Explanation) -> Entries:
        """The scores that belong to no node."""
        entries, column = [], self.directory.explained_edge
        if (scores := explanation.edge_feature_scores) is not None and column is not None:
            totals, own = scores.to_dense().sum(1), explanation.edges == column
            entries += [("The edge's own features", totals[own]), ("Other edges' features", totals[~own])]
        if explanation.graph_feature_scores is not None:
            entries.append((LEDGER_ENTRIES["graph_features"], explanation.graph_feature_scores))
        return [(title, float(part.sum())) for title, part in entries if part.any()]

    def joint_relevance(self) -> Entries:
        """What the view's group of nodes does together, which is not the sum of what each does alone."""
        subject, group = self.subject, sorted(set(self.subject.view.group))
        field = subject.case.field(subject.index, subject.target, subject.versus, perturbed=True)
        items, entries = Items(field, "nodes", "mask"), []
        if subject.case.methods()["walks"] is None:
            walks = self._results.explanation(Ask(subject, "walks", {"subgraph": group, "top": 1, "beam": 1}))
            entries.append(("Walks that stay inside", float(walks.details["subgraph_relevance"])))
        kept = ~np.isin(field.nodes - field.graph.starts[0][field.questions[0].place.member], group)
        lost = field.output[0] - items.explained(1, lambda _: kept[None])[0]
        return [*entries, ("Lost when all are masked", float(lost))]

    def kept_paths(self) -> dict[str, list[tuple[list[int], str]]]:
        """Each path's nodes, and its words, with the layer of each step."""
        name, subject = self.directory.label, self.subject
        return {
            method: [
                (
                    list(path.nodes),
                    "".join(
                        f"{name(n)} →{str(at).translate(SUBSCRIPTS)} "
                        for n, at in zip(path.nodes, path.layers, strict=False)
                    )
                    + name(path.nodes[-1]),
                )
                for path in kept_paths(subject.case.field(subject.index, perturbed=True), explanation)
            ]
            for method, explanation in self.explanations.items()
            if is_gated(explanation) and explanation.focus
        }

    def walks(self) -> dict[str, list[Walk]]:
        def words(nodes: tuple[int, ...]) -> str:
            name = self.directory.short_title if self.directory.depiction else self.directory.label
            return " → ".join(map(name, nodes))

        return {
            method: [
                Walk(list(nodes), words(nodes), float(score))
                for nodes, score in _strongest(explanation.details["walks"])
            ]
            for method, explanation in self.explanations.items()
            if "walks" in explanation.details
        }


def _strongest(walks: list[tuple[tuple[int, ...], float]]) -> list[tuple[tuple[int, ...], float]]:
    return sorted(walks, key=lambda walk: -abs(walk[1]))[:MOST_WALKS]
