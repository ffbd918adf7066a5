"""The numbers behind the charts that accompany the heat maps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..engine.masking import Over
from ..engine.removal import Removal
from ..evaluation import contribution_ratios
from ..explanation import Explanation
from .directory import Directory
from .results import Ask, Results
from .subject import Subject

RANDOM_ORDERS = 5
"""One random order can be lucky, so the control is the mean of several."""
MOST_RATIOS = 9
MOST_FEATURES = 10
MOST_WALKS = 100
LEDGER_ENTRIES = {
    "nodes": "Node features",
    "edge_features": "Edge features",
    "graph_features": "Graph features",
    "biases": "Biases",
    "stabiliser": "Stabiliser",
}

Entries = list[tuple[str, float]]


@dataclass(frozen=True)
class Line:
    fractions: list[float]
    outputs: list[float]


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
    """About the panes whose explanations are `ready`. Each result is by method, in the panes' order."""

    def __init__(self, results: Results, subject: Subject, ready: list[str]) -> None:
        self.subject, self._results = subject, results
        self._asks = {method: Ask.of(subject, method) for method in subject.view.methods if method in ready}
        self.directory = Directory(subject.case, subject.index)

    @cached_property
    def explanations(self) -> dict[str, Explanation]:
        return {method: self._results.explanation(ask) for method, ask in self._asks.items()}

    def occlusion(self, over: Over, removal: Removal) -> tuple[dict[str, Line], Line | None]:
        """A line for each method that scores nodes or edges, and the random control."""
        lines = {}
        for method, explanation in self.explanations.items():
            if explanation.node_scores is not None or explanation.edge_scores is not None:
                curve = self._results.curve(self._asks[method], over, removal)
                lines[method] = Line(curve.fractions.tolist(), curve.outputs.tolist())
        if not lines:
            return {}, None
        controls = [
            self._results.curve(Ask(self.subject, "random", {"seed": seed}), over, removal)
            for seed in range(RANDOM_ORDERS)
        ]
        mean = np.mean([curve.outputs for curve in controls], axis=0)
        return lines, Line(controls[0].fractions.tolist(), mean.tolist())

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
        tops = {}
        for method, explanation in self.explanations.items():
            if explanation.feature_scores is None:
                continue
            rows = (explanation.nodes == node).nonzero()[:, 0]
            scores = explanation.feature_scores.index_select(0, rows).to_dense().reshape(-1)
            order = scores.abs().argsort(descending=True, stable=True)[:MOST_FEATURES].tolist()
            tops[method] = [
                (self.directory.feature_name(node, at), float(scores[at])) for at in order if scores[at]
            ]
        return tops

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
