"""Each class's own features, and what zeroing them does to each class's accuracy (Hu, Li & Dong 2020)."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, compress
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import Field as setting
from scipy.sparse import csc_array

from ..case import Case
from ..engine.arrays import Array, to_array
from ..engine.field import Progress
from ..engine.trace import Trace
from ..errors import GlassgraphError
from ..explanation import Explanation
from ..task import Task
from . import needs
from .report import Chart, Report
from .sampling import SampleSettings, draw, explain_all, labelled, names_for, stage
from .study import Study

_SHARES = (0, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4)
_RANDOM_ORDERS = 3
_MOST_RANKING = 20_000
_MOST_CHARTED = 12
_NOTHING_PREDICTED = "This study needs a model that predicts some of the labelled classes."


class ClassFeatureSettings(SampleSettings):
    share: float = setting(
        0.4, gt=0, le=1, description="For the table: the share of features that is zeroed."
    )
    top: int = setting(10, ge=1, le=1000, description="How many of each class's features to list.")


def _gives(task: Task, outputs: Array) -> Array:
    """Predictions × classes: flags for the one class, or for all the labels, that each prediction gives."""
    if not task.picks_class:
        return outputs > 0
    flags: Array = task.default_targets(outputs)[:, None] == np.arange(task.target_count(outputs.shape[1]))
    return flags


def _members(case: Case, settings: ClassFeatureSettings) -> tuple[list[Any], Array]:
    """Labelled predictions and their classes. One that has several labels is listed once for each."""
    pairs = [
        (index, own)
        for index, label in labelled(case, settings).items()
        for own in ([label] if case.task.picks_class else np.flatnonzero(np.equal(label, 1)))
    ]
    return [index for index, _ in pairs], np.array([own for _, own in pairs], dtype=np.int64)


def _predicted(case: Case, seed: int, progress: Progress) -> tuple[list[Any], Iterator[Explanation]]:
    """A sample of predictions, and their explanations for each class or label that they give."""
    indices = draw(case.indices(), _MOST_RANKING, seed)
    if case.task.picks_class:
        return indices, explain_all(case, indices, "lrp", progress)
    gives = _gives(case.task, to_array(case.predict_many(indices)))
    most, count = max(_MOST_RANKING // gives.shape[1], 1), gives.shape[1]
    groups = [draw(list(compress(indices, flags)), most, seed) for flags in gives.T]
    return list(chain(*groups)), chain.from_iterable(
        explain_all(case, group, "lrp", stage(progress, own / count, (own + 1) / count), target=own)
        for own, group in enumerate(groups)
    )


class _Blinded:
    """Runs the model itself on whole graphs, with some feature columns zeroed in every node."""

    def __init__(self, case: Case, indices: list[Any], classes: Array) -> None:
        self._task, self._classes = case.task, classes
        context: Any = case.field(indices[0]).context
        self._reader = context.binding.reader
        self._places: dict[Trace, list[tuple[int, int]]] = defaultdict(list)
        for position, question in enumerate(context.questions(indices, None, None)):
            self._places[question.place.trace].append((position, question.place.row))

    @torch.no_grad()
    def are_right(self, columns: Array) -> Array:
        """Whether each prediction still gives its class."""
        found = np.empty(len(self._classes), dtype=bool)
        for trace, places in self._places.items():
            data = copy.copy(trace.graph.data)
            data.x = data.x.index_fill(1, torch.from_numpy(columns).to(data.x.device), 0)
            positions, rows = np.array(places).T
            outputs = to_array(self._reader.call(data, trace.span, len(trace.outputs)))[rows]
            if not np.isfinite(outputs).all():
                raise GlassgraphError(
                    "The model gives NaN or infinity once features are zeroed, as dividing by their sum does."
                )
            found[positions] = _gives(self._task, outputs)[np.arange(len(rows)), self._classes[positions]]
        return found


def _relevance(case: Case, explanations: Iterator[Explanation]) -> tuple[csc_array, Array]:
    """Predictions × features, summed over each one's nodes, and the predicted classes."""
    trace = needs.trace_of(case)
    first = next(start for source, start in trace.columns[0].items() if source.attribute.name == "x")
    width, columns, values, classes = trace.graph.data.x.size(1), [], [], []
    for explanation in explanations:
        scores = explanation.feature_scores
        assert scores is not None
        if scores.is_sparse:
            totals = np.bincount(to_array(scores.indices())[1], to_array(scores.values()), scores.size(1))
        else:
            totals = to_array(scores).sum(0)
        totals = totals[first : first + width]
        columns.append(np.flatnonzero(totals))
        values.append(totals[columns[-1]])
        classes.append(explanation.target)
    rows = np.arange(len(classes)).repeat(list(map(len, columns)))
    entries = np.concatenate(values), (rows, np.concatenate(columns))
    return csc_array(entries, shape=(len(classes), width)), np.array(classes)


def _work(case: Case, settings: ClassFeatureSettings, _: list[Any], progress: Progress) -> Report:
    tested, labels = _members(case, settings)
    present = np.unique(labels).tolist()
    if len(present) < 2:
        found = f"only {case.class_names[present[0]]!r}" if present else "none"
        raise GlassgraphError(
            f"This study needs labels of at least two classes, and the sample has {found}. "
            "Choose another `split`, or raise `count`."
        )
    ranked, explanations = _predicted(case, settings.seed, stage(progress, 0, 0.4))
    if not ranked:
        raise GlassgraphError(_NOTHING_PREDICTED)
    matrix, predicted = _relevance(case, explanations)
    width = matrix.shape[1]
    names, generator = names_for(case.feature_names, width, "feature"), np.random.default_rng(settings.seed)

    features, orders, ties = [], {}, generator.random(width)
    behind: dict[str, list[list[Any]]] = {"features": [], "curves": [], "accuracy": []}
    for own in np.intersect1d(present, predicted).tolist():
        members = predicted == own
        means = members @ matrix / members.sum()
        orders[own] = np.lexsort((ties, -means))
        for rank, column in enumerate(orders[own][: settings.top].tolist(), 1):
            about = {"class": case.class_names[own], "rank": rank, "column": column, "feature": names[column]}
            features.append(about | {"relevance": means[column]})
            shares = matrix[:, [column]].toarray()[:, 0] * members
            behind["features"].append([ranked[at] for at in np.argsort(-shares)[: (shares > 0).sum()]])
    if not orders:
        raise GlassgraphError(_NOTHING_PREDICTED)

    chosen = math.ceil(settings.share * width)
    counts = sorted({chosen, *(math.ceil(share * width) for share in _SHARES)})
    blinded, onwards = _Blinded(case, tested, labels), stage(progress, 0.4, 1)
    runs = [*orders.values(), *(generator.permutation(width) for _ in range(_RANDOM_ORDERS))]
    right = np.empty((len(runs), len(counts), len(tested)), dtype=bool)
    for run, point in np.ndindex(right.shape[:2]):
        onwards((run + point / len(counts)) / len(runs))
        same = run and not point
        right[run, point] = right[0, 0] if same else blinded.are_right(runs[run][: counts[point]])
    by_class, at_random, before = (
        dict(zip(orders, right, strict=False)),
        right[len(orders) :].mean(0),
        right[0, 0],
    )

    def spoiled(after: Array, among: Array) -> list[Any]:
        return list(dict.fromkeys(compress(tested, among & before & (after < 0.5))))

    curves, accuracy = [], []
    for own, after in by_class.items():
        members = labels == own
        lines = {
            "this class": (after, members),
            "other classes": (after, ~members),
            "random": (at_random, members),
        }
        for line, (outcomes, among) in lines.items():
            for count, outcome in zip(counts, outcomes, strict=True):
                about = {
                    "class": case.class_names[own],
                    "line": line,
                    "features": count,
                    "zeroed": count / width,
                }
                curves.append(about | {"accuracy": outcome[among].mean()})
                behind["curves"].append(spoiled(outcome, among))
    point = counts.index(chosen)
    outcomes = [("none", before), *((case.class_names[own], by_class[own][point]) for own in by_class)]
    for name, outcome in [*outcomes, ("random", at_random[point])]:
        for other in present:
            about = {"zeroed": name, "class": case.class_names[other]}
            accuracy.append(about | {"accuracy": outcome[labels == other].mean()})
            behind["accuracy"].append(spoiled(outcome, labels == other))
    tables = {
        "accuracy": pd.DataFrame(accuracy),
        "curves": pd.DataFrame(curves),
        "features": pd.DataFrame(features),
    }
    findings = _findings(tables, chosen, len(set(tested)))
    if not case.task.picks_class:
        findings.append(
            "Each label counts as a class. Its accuracy is the share of its positives that are found."
        )
    return Report(findings, tables, _charts(tables, chosen / width), behind)


def _findings(tables: dict[str, pd.DataFrame], chosen: int, tested: int) -> list[str]:
    curves, cells = tables["curves"], tables["accuracy"]
    means = curves.groupby(["line", "features"])["accuracy"].mean()
    share = curves.loc[curves["features"] == chosen, "zeroed"].iloc[0]
    own, others, random = (means[line] for line in ("this class", "other classes", "random"))
    grid = cells["accuracy"].to_numpy().reshape(len(curves) // len(means) + 2, -1)
    classes = grid.shape[1]
    falls = cells.assign(fall=(grid[0] - grid).ravel())[classes:-classes]
    worst = falls.loc[falls["fall"].where(falls["zeroed"] != falls["class"]).idxmax()]
    return [
        f"Zeroing a class's top {chosen:,} features ({share:.0%}) takes its accuracy from {own[0]:.0%} to "
        f"{own[chosen]:.0%}, on average. Zeroing as many at random leaves {random[chosen]:.0%}.",
        f"The other classes go from {others[0]:.0%} to {others[chosen]:.0%}. The worst hit is "
        f"{worst['class']!r} without the features of {worst['zeroed']!r}: from "
        f"{worst['accuracy'] + worst['fall']:.0%} to {worst['accuracy']:.0%}.",
        f"Accuracy is measured on {tested:,} labelled predictions, with no retraining.",
    ]


def _charts(tables: dict[str, pd.DataFrame], share: float) -> list[Chart]:
    title = f"Accuracy with {share:.0%} of the features zeroed"
    note = "Each row zeroes one class's features."
    classes = [{"class": name} for name in tables["features"]["class"].unique()[:_MOST_CHARTED]]
    return [
        Chart("grid", title, "accuracy", "class", "zeroed", value="accuracy", note=note),
        *(
            Chart(
                "lines",
                f"Without the features of {own['class']}",
                "curves",
                "zeroed",
                "accuracy",
                "line",
                where=own,
            )
            for own in classes
        ),
        *(
            Chart(
                "bars",
                f"The features of {own['class']}",
                "features",
                "feature",
                "relevance",
                where=own,
                most=15,
            )
            for own in classes
        ),
    ]


CLASS_FEATURES = Study(
    name="class_features",
    title="Class features",
    question="Which features does each class rest on, and does it fall without them?",
    paper="Hu, Li & Dong 2020",
    settings=ClassFeatureSettings,
    tables={
        "accuracy": "Each class's accuracy with one class's features zeroed, or none, or random ones.",
        "curves": "Accuracy as more of a class's features are zeroed: its own, the others', and at random.",
        "features": "Each class's features with the highest mean relevance.",
    },
    needs=(needs.classes, needs.labels, needs.real_features, needs.relevance),
    work=_work,
)
