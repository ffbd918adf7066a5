"""What the model says about all of a case's nodes, links or graphs, or about a sample of very many."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..case import Case
from ..engine.arrays import Array
from ..engine.graph import Graph
from ..engine.outputs import class_logits
from .indices import Index, per_case

MOST_ROWS = {"node": 20_000, "graph": 10_000, "link": 5_000}
MOST_HOST_GRAPHS = 150
"""For nodes in many graphs, the sample is of whole graphs: each one costs a run of the model."""


@dataclass(frozen=True, eq=False)
class Catalogue:
    """A row for each index. What is not known is NaN. Of several regression outputs it holds the first."""

    indices: list[Index]
    predicted: Array
    """A class's number, or a value."""
    label: Array
    confidence: Array
    """The predicted class's probability."""
    error: Array
    """The probability that goes to other classes than the true one, or the distance from the true value."""
    degree: Array
    """A node's incoming edges, those of both ends of a link, or a graph's nodes."""
    split: Array

    @cached_property
    def positions(self) -> dict[Index, int]:
        return {index: at for at, index in enumerate(self.indices)}


@per_case
def index_count(case: Case) -> int:
    return len(case.indices())


@per_case
def catalogue_of(case: Case) -> Catalogue:
    indices, most = case.indices(), MOST_ROWS[case.level]
    if case.level == "node" and not lone_graph(case) and len(case.data) > MOST_HOST_GRAPHS:
        hosts = set(np.random.default_rng(0).choice(len(case.data), MOST_HOST_GRAPHS, replace=False).tolist())
        indices = [index for index in indices if index[0] in hosts]
    if len(indices) > most:
        indices = [
            indices[at] for at in np.sort(np.random.default_rng(0).choice(len(indices), most, replace=False))
        ]
    return tabulate(case, indices)


def tabulate(case: Case, indices: Sequence[Index]) -> Catalogue:
    outputs = case.predict_many(indices).double()
    labels = (case.label(index) for index in indices)
    label = np.array([np.nan if known is None else np.ravel(known)[0] for known in labels], dtype=float)
    if case.is_classification:
        probabilities = class_logits(outputs).softmax(1).numpy()
        predicted, confidence = probabilities.argmax(1).astype(float), probabilities.max(1)
        on_label = probabilities[np.arange(len(label)), np.nan_to_num(label).astype(int)]
        error = np.where(np.isnan(label), np.nan, 1 - on_label)
    else:
        predicted, confidence = outputs[:, 0].numpy(), np.full(len(label), np.nan)
        error = np.abs(predicted - label)
    split = np.array([_splits(case).get(index, "") for index in indices], dtype=object)
    return Catalogue(list(indices), predicted, label, confidence, error, _degrees(case, indices), split)


@per_case
def _splits(case: Case) -> dict[Index, str]:
    return {index: name for name in reversed(case.splits) for index in case.indices(name)}


@per_case
def lone_graph(case: Case) -> Graph | None:
    """The one graph that holds all the case's indices, if there is just one."""
    return Graph(case.data) if case.level != "graph" and case.graph(case.default_index) is case.data else None


def flat_nodes(case: Case, indices: Sequence[Index]) -> Array:
    """In a lone graph: indices × their one node, or their two ends."""
    graph = lone_graph(case)
    assert graph
    if case.level == "link":
        place = case.field(case.default_index).questions[0].place
        ends: Array = np.array(indices, dtype=np.int64).reshape(-1, 2)
        ends += np.subtract(place.focus, case.default_index)
        return ends
    nodes = [
        graph.node_spans[index[0]].start + index[1] if isinstance(index, tuple) else index
        for index in indices
    ]
    return np.array(nodes, dtype=np.int64).reshape(-1, 1)


def _degrees(case: Case, indices: Sequence[Index]) -> Array:
    if case.level == "graph":
        return np.array([case.graph(index).num_nodes for index in indices], dtype=float)
    if graph := lone_graph(case):
        return np.asarray((graph.degrees[flat_nodes(case, indices)] - 1).sum(1), dtype=float)
    pairs = [index for index in indices if isinstance(index, tuple)]
    degrees = {which: Graph(case.graph((which, 0))).degrees - 1 for which in {which for which, _ in pairs}}
    return np.array([degrees[which][node] for which, node in pairs], dtype=float)
