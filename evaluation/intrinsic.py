"""Two models that explain themselves, fitted to the same graph: a yardstick for the network.

Both read features that are propagated as a GCN would. They are fitted to the labels or to the network's
own predictions, and judged on targets that they did not see.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..engine.arrays import Array, to_array
from ..engine.binding import Target
from ..engine.graph import Graph
from ..engine.trace import Trace
from ..errors import GlassgraphError
from ..task import Task
from .examples import Examples


@dataclass(frozen=True)
class Quality:
    """On held-out targets: accuracy for classes and labels, and R² for values."""

    score: float | None
    """Against what the model was fitted to."""
    agreement: float | None
    """Against the network's predictions."""
    held_out: int


@dataclass(frozen=True)
class LinearExplanation:
    """`output` is exactly `bias` plus the sum of `node_scores`."""

    target: int
    prediction: int | float
    """A class, or 1 or 0 for the label `target`, or the value `target`."""
    output: float
    bias: float
    nodes: Tensor
    node_scores: Tensor
    feature_scores: Tensor
    quality: Quality


@dataclass(frozen=True)
class Decision:
    feature: int
    place: str
    """Whose feature it is: "own", "neighbours", "source" and so on."""
    value: float
    threshold: float


@dataclass(frozen=True)
class TreePath:
    decisions: list[Decision]
    prediction: int | float
    leaf_size: int
    quality: Quality


class Propagation:
    """The linear maps from one graph's feature rows to a target's inputs."""

    def __init__(self, graph: Graph) -> None:
        blocks = [graph.store(key).get("x") for key in graph.node_spans]
        if all(block is None for block in blocks):
            raise GlassgraphError("An intrinsic model reads node features from `x`, and the data has no `x`.")
        for (_, name), meaning in graph.schema.meanings.items():
            if name == "x" and meaning.role != "node_feature":
                raise GlassgraphError(
                    f"An intrinsic model reads node features from `x`, and here its role is {meaning.role}."
                )
        tables = [
            sparse.csr_array(
                (span.count, 0)
                if x is None
                else to_array(x.cpu().to_dense().double()).reshape(span.count, -1),
                dtype=np.float64,
            )
            for span, x in zip(graph.node_spans.values(), blocks, strict=True)
        ]
        self.graph, self.features = graph, sparse.block_diag(tables, format="csr")
        source, destination = graph.edge_index[:, graph.edge_index[0] != graph.edge_index[1]]
        adjacency = sparse.csr_array(
            (np.ones(len(source)), (destination, source)), shape=(graph.num_nodes,) * 2
        )
        scale = sparse.diags_array(graph.degrees**-0.5)
        self.gcn = scale @ (adjacency + sparse.eye_array(graph.num_nodes)) @ scale
        self.mean = sparse.diags_array(1 / np.maximum(graph.degrees - 1, 1)) @ adjacency

    def selections(self, places: Sequence[Target]) -> list[Any]:
        """Targets × nodes, once for each explained node; for a graph, the sum of its nodes."""
        count, total = len(places), self.graph.num_nodes
        if places[0].focus:
            ends = np.array([place.focus for place in places]).T
            return [
                sparse.csr_array((np.ones(count), (np.arange(count), end)), shape=(count, total))
                for end in ends
            ]
        starts = self.graph.starts[0]
        members = sparse.csr_array((np.ones(total), np.arange(total), starts), shape=(len(starts) - 1, total))
        return [members[[place.member for place in places]]]


class _Intrinsic:
    """Subclasses say how node rows are mixed into inputs, and which estimator is fitted.

    Where the network has independent labels or values, the model is fitted to the one in `column`.
    """

    def __init__(
        self, train: Examples, held_out: Examples, task: Task, column: int | None, depth: int
    ) -> None:
        self.task, self.column, self.depth = task, column, depth
        self._propagations: dict[Trace, Propagation] = {}
        self.estimator = self._fit(self._inputs(train.places), train.goals)
        scores: list[float | None] = [None, None]
        if len(held_out.places) > 1:
            inputs = self._inputs(held_out.places)
            scores = [
                float(self.estimator.score(inputs, truth)) for truth in (held_out.goals, held_out.network)
            ]
        self.quality = Quality(scores[0], scores[1], len(held_out.places))

    def _fit(self, inputs: Any, goals: Array) -> Any:
        raise NotImplementedError

    def _mixes(self, propagation: Propagation, places: Sequence[Target]) -> list[Any]:
        raise NotImplementedError

    def _propagation(self, trace: Trace) -> Propagation:
        return self._propagations.get(trace) or Propagation(trace.graph)

    def _inputs(self, places: Sequence[Target]) -> Any:
        positions: dict[Trace, list[int]] = {}
        for position, place in enumerate(places):
            positions.setdefault(place.trace, []).append(position)
        blocks = []
        for trace, own in positions.items():
            propagation = self._propagation(trace)
            if len(own) > 1:
                self._propagations[trace] = propagation
            mixes = self._mixes(propagation, [places[position] for position in own])
            blocks.append(sparse.hstack([mix @ propagation.features for mix in mixes]))
        rows = sparse.vstack(blocks, format="csr")[np.argsort(np.concatenate(list(positions.values())))]
        # scikit-learn's trees take only 32-bit indices.
        return sparse.csr_matrix(
            (rows.data, rows.indices.astype(np.int32), rows.indptr.astype(np.int32)), rows.shape
        )


class LinearModel(_Intrinsic):
    """A linear model on Â^depth · X (SGC, Wu et al. 2019)."""

    def _mixes(self, propagation: Propagation, places: Sequence[Target]) -> list[Any]:
        mixes = propagation.selections(places)
        for _ in range(self.depth):
            mixes = [mix @ propagation.gcn for mix in mixes]
        return mixes

    def _fit(self, inputs: Any, goals: Array) -> Any:
        from sklearn.linear_model import LogisticRegression, Ridge

        if self.task.has_probabilities and len(np.unique(goals)) < 2:
            wanted = "of two classes or more" if self.task.picks_class else "with and without this label"
            raise GlassgraphError(f"A linear model needs examples {wanted}. Try the other `fit`.")
        # The penalty follows the size of the inputs, so that their unit does not matter.
        penalty = 0.01 * inputs.multiply(inputs).sum() / inputs.shape[0] or 1.0
        estimator = (
            LogisticRegression(C=1 / penalty, max_iter=1000)
            if self.task.has_probabilities
            else Ridge(penalty / 10, tol=1e-8)
        )
        return estimator.fit(inputs, goals)

    def explain(self, place: Target, target: int | None) -> LinearExplanation:
        prediction = self.estimator.predict(self._inputs([place]))[0].item()
        weights, biases = np.atleast_2d(self.estimator.coef_), np.atleast_1d(self.estimator.intercept_)
        row = 0
        if self.column is not None:
            target = self.column
        else:
            target = prediction if target is None else target
            if target not in self.estimator.classes_:
                raise GlassgraphError(
                    f"The linear model saw no example of class {target}. Choose another class."
                )
            row = self.estimator.classes_.tolist().index(target)
            if len(weights) == 1:
                weights, biases = np.concatenate([-weights, weights]), np.concatenate([-biases, biases])
        propagation = self._propagation(place.trace)
        mixes = sparse.vstack(self._mixes(propagation, [place]), format="csr")
        nodes = np.unique(mixes.indices).astype(np.int64)
        scores = propagation.features[nodes].toarray() * (
            mixes[:, nodes].T @ weights[row].reshape(mixes.shape[0], -1)
        )
        return LinearExplanation(
            target,
            prediction,
            float(scores.sum() + biases[row]),
            float(biases[row]),
            torch.from_numpy(nodes - propagation.graph.starts[0][place.member]),
            torch.from_numpy(scores.sum(1)),
            torch.from_numpy(scores),
            self.quality,
        )


class DecisionTree(_Intrinsic):
    """A shallow tree on a node's own features and its neighbours' mean."""

    def _mixes(self, propagation: Propagation, places: Sequence[Target]) -> list[Any]:
        return [mix for own in propagation.selections(places) for mix in (own, own @ propagation.mean)]

    def _fit(self, inputs: Any, goals: Array) -> Any:
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        kind = DecisionTreeClassifier if self.task.has_probabilities else DecisionTreeRegressor
        return kind(max_depth=self.depth, min_samples_leaf=2, random_state=0).fit(inputs, goals)

    def explain(self, place: Target) -> TreePath:
        inputs, tree = self._inputs([place]), self.estimator.tree_
        owners = {
            0: ["summed over the graph", "neighbours' mean, summed over the graph"],
            1: ["own", "neighbours' mean"],
            2: ["source", "source's neighbours", "destination", "destination's neighbours"],
        }[len(place.focus)]
        width = inputs.shape[1] // len(owners)
        *forks, leaf = self.estimator.decision_path(inputs).indices
        decisions = [
            Decision(int(column % width), owners[column // width], float(inputs[0, column]), float(threshold))
            for column, threshold in zip(tree.feature[forks], tree.threshold[forks], strict=True)
        ]
        return TreePath(
            decisions, self.estimator.predict(inputs)[0].item(), int(tree.n_node_samples[leaf]), self.quality
        )
