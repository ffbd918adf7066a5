"""A trained model on its held-out examples, beside a baseline that ignores the input."""

from dataclasses import dataclass, field

import numpy as np
import scipy
from torch import nn

from ..graphs.file import quoted, some
from ..graphs.graph_set import GraphSet
from ..graphs.table import Array
from ..models.tasks import Part, losses, predictions, standardisation
from ..task import Task

_CHANCE = 0.05


@dataclass(frozen=True)
class Quality:
    examples: int
    baseline: str
    """What the baseline always answers."""
    measures: dict[str, tuple[float, float]]
    """The model's figure and the baseline's. The first decides the warning."""
    warning: str | None
    by_target: dict[str, "Quality"] = field(default_factory=dict)
    """For several labels or values: each that some held-out example has, on those that have it."""

    def sentence(self) -> str:
        measure, (own, trivial) = next(iter(self.measures.items()))
        return (
            f"On {self.examples:,} held-out examples its {measure} is {own:.3g}, against {trivial:.3g} for "
            f"{self.baseline}. {self.warning or ''}"
        ).strip()

    def metrics(self) -> dict[str, float]:
        overall = {
            f"{owner}_{measure.lower().replace(' ', '_')}": figure
            for measure, figures in self.measures.items()
            for owner, figure in zip(("test", "baseline"), figures, strict=True)
        }
        return overall | {
            f"{name}:{target}": figure
            for target, own in self.by_target.items()
            for name, figure in own.metrics().items()
        }


def measure(model: nn.Module, graphs: GraphSet, task: Task) -> Quality:
    seen = Part(graphs, task, "train").all_labels().double().numpy()
    outputs, truth = (part.double().numpy() for part in predictions(model, graphs, task, "test"))
    truth = truth.reshape(len(truth), -1)
    if seen.shape[1] == 1:
        return _of_one(task, outputs, truth[:, 0], seen[:, 0])
    names, known = graphs.class_names or [], ~np.isnan(truth)
    by_target = {
        name: _of_one(task, outputs[known[:, at], at, None], truth[known[:, at], at], seen[:, at])
        for at, name in enumerate(names)
        if known[:, at].any()
    }
    weak = [quoted(name) for name in names if name not in by_target or by_target[name].warning]
    warning = (
        f"The model is not clearly better than the baseline on {some(weak, 12)}, so its explanations of "
        f"{'that' if len(weak) == 1 else 'those'} may say nothing about the data."
    )
    qualities = list(by_target.values())
    return Quality(
        len(truth), qualities[0].baseline, _overall(task, qualities), warning if weak else None, by_target
    )


def _overall(task: Task, qualities: list[Quality]) -> dict[str, tuple[float, float]]:
    """Means over the targets. Values have different units, so each error is divided by its baseline's."""
    if not task.has_probabilities:
        errors = [quality.measures["RMSE"] for quality in qualities]
        return {"relative RMSE": (float(np.mean([own / (trivial or 1) for own, trivial in errors])), 1.0)}
    measures = {}
    for name in ("AUROC", "accuracy"):
        if figures := [quality.measures[name] for quality in qualities if name in quality.measures]:
            own, trivial = np.mean(figures, axis=0).tolist()
            measures[f"mean {name}"] = own, trivial
    return measures


def _of_one(task: Task, outputs: Array, truth: Array, seen: Array) -> Quality:
    """For one column of labels and its outputs. `seen` is that column in training."""
    seen = seen[~np.isnan(seen)]
    if not task.has_probabilities:
        own, trivial = np.abs(outputs[:, 0] - truth), np.abs(seen.mean() - truth)
        measures = {
            "RMSE": (float(np.sqrt(np.mean(own**2))), float(np.sqrt(np.mean(trivial**2)))),
            "MAE": (float(own.mean()), float(trivial.mean())),
        }
        gains = trivial**2 - own**2
        return Quality(len(truth), "the training mean", measures, _warning(gains.mean(), _chance(gains)))

    own, trivial = task.answers(outputs, 0) == truth, np.bincount(seen.astype(int)).argmax() == truth
    measures = {"accuracy": (float(own.mean()), float(trivial.mean()))}
    gains = own.astype(float) - trivial
    warning = _warning(gains.mean(), _chance(gains))
    # With two classes, a useful model may never name the rarer one, so its ranking decides.
    if outputs.shape[1] <= 2 and len(np.unique(truth)) == 2:
        scores = outputs[:, 0] if outputs.shape[1] == 1 else outputs[:, 1] - outputs[:, 0]
        test = scipy.stats.mannwhitneyu(scores[truth == 1], scores[truth == 0], alternative="greater")
        auroc = float(test.statistic / ((truth == 1).sum() * (truth == 0).sum()))
        measures, warning = {"AUROC": (auroc, 0.5), **measures}, _warning(auroc - 0.5, test.pvalue)
    return Quality(len(truth), "the commonest class", measures, warning)


def validation_losses(model: nn.Module, graphs: GraphSet, task: Task) -> Array:
    """One for each example. Values are standardised, so that no column's unit decides."""
    outputs, labels = predictions(model, graphs, task, "val")
    each, known = losses(task, outputs, labels)
    if not task.has_probabilities:
        each = each / standardisation(Part(graphs, task, "train").all_labels())[1] ** 2
    return (each.sum(1) / known.sum(1)).numpy()


def clearly_lower(own: Array, others: Array) -> bool:
    """For two models' losses on the same examples."""
    return _chance(others - own) < _CHANCE


def _chance(gains: Array) -> float:
    """How likely luck alone is to give such gains: a paired t-test, one-sided."""
    if len(gains) < 2 or not gains.std():
        return 0.5 ** len(gains) if gains.mean() > 0 else 1.0
    return float(scipy.stats.t.sf(gains.mean() / gains.std(ddof=1) * len(gains) ** 0.5, len(gains) - 1))


def _warning(gain: float, chance: float) -> str | None:
    if gain > 0 and chance < _CHANCE:
        return None
    finding = "is no better than the baseline" if gain <= 0 else "is not clearly better than the baseline"
    return f"The model {finding}, so its explanations may say nothing about the data."
