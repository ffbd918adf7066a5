"""What the model says about all of a case's nodes, edges, links or graphs, or about a sample of very many."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np
import torch

from ..case import Case
from ..engine.arrays import Array
from ..task import Task
from .focus import flat_nodes, structure_of
from .levels import Index, Parts, is_one_graph, traits_of
from .per_case import per_case
from .predictions import truth_of

MOST_HOST_GRAPHS = 150
"""For indices inside many graphs, the sample is of whole graphs: each one costs a run of the model."""


@dataclass(frozen=True, eq=False)
class Catalogue:
    """A row for each index. What is not known is NaN."""

    indices: list[Index]
    task: Task
    outputs: Array
    truth: Array
    """One column of classes, or a column for each label or value."""
    degree: Array
    """A node's incoming edges, those of both ends of an edge or a link, or a graph's nodes."""
    split: Array
    target: int = 0
    """The label or regression output that the columns below are about."""

    def about(self, target: int | None) -> "Catalogue":
        return self if self.task.picks_class or not target else replace(self, target=target)

    @cached_property
    def positions(self) -> dict[Index, int]:
        return {index: at for at, index in enumerate(self.indices)}

    @cached_property
    def predicted(self) -> Array:
        """A class's number, 1 or 0 for a label, or a value."""
        return np.asarray(self.task.answers(self.outputs, self.target), dtype=float)

    @property
    def label(self) -> Array:
        return self.truth[:, self.target]

    @cached_property
    def confidence(self) -> Array:
        """The probability of the predicted class, or of the label."""
        if not self.task.has_probabilities:
            return np.full(len(self.indices), np.nan)
        return self._probability(self.predicted if self.task.picks_class else self.target)

    @cached_property
    def error(self) -> Array:
        """The probability that misses the true answer, or the distance from the true value."""
        if self.task.picks_class:
            return np.where(np.isnan(self.label), np.nan, 1 - self._probability(np.nan_to_num(self.label)))
        said = self.confidence if self.task.has_probabilities else self.predicted
        return np.asarray(np.abs(said - self.label))

    def _probability(self, columns: Array | int) -> Array:
        probabilities = self.task.probabilities(torch.from_numpy(self.outputs)).numpy()
        return np.asarray(probabilities[np.arange(len(probabilities)), np.asarray(columns, dtype=int)])


@per_case
def index_count(case: Case) -> int:
    return len(case.indices())


@per_case
def catalogue_of(case: Case) -> Catalogue:
    indices, most = case.indices(), traits_of(case).most_rows
    if case.task.is_about_nodes and not is_one_graph(case) and len(case.data) > MOST_HOST_GRAPHS:
        hosts = set(np.random.default_rng(0).choice(len(case.data), MOST_HOST_GRAPHS, replace=False).tolist())
        indices = [index for index in indices if index[0] in hosts]
    if len(indices) > most:
        indices = [
            indices[at] for at in np.sort(np.random.default_rng(0).choice(len(indices), most, replace=False))
        ]
    return tabulate(case, indices)


def tabulate(case: Case, indices: Sequence[Index]) -> Catalogue:
    outputs = case.predict_many(indices).double().numpy()
    truth = np.full((len(indices), 1 if case.task.picks_class else outputs.shape[1]), np.nan)
    for row, index in enumerate(indices):
        truth[row] = truth_of(case, index)
    split = np.array([_splits(case).get(index, "") for index in indices], dtype=object)
    return Catalogue(list(indices), case.task, outputs, truth, _degrees(case, indices), split)


@per_case
def _splits(case: Case) -> dict[Index, str]:
    return {index: name for name in reversed(case.splits) for index in case.indices(name)}


def by_graph(case: Case, indices: Sequence[Index]) -> Iterator[list[Index]]:
    """The runs of indices that lie in one graph."""
    return (list(run) for _, run in groupby(indices, lambda index: Parts.of(case, index).graph))


def _degrees(case: Case, indices: Sequence[Index]) -> Array:
    if not case.task.is_about_nodes:
        return np.array([case.graph(index).num_nodes for index in indices], dtype=float)
    degrees: list[float] = []
    for run in by_graph(case, indices):
        graph = structure_of(case, run[0])
        degrees += (graph.degrees[flat_nodes(case, graph, run)] - 1).sum(1).tolist()
    return np.array(degrees, dtype=float)
