"""A trained model on its held-out examples, beside a baseline that ignores the input."""

from dataclasses import dataclass

import numpy as np
import scipy
from torch import nn

from ..graphs.graph_set import GraphSet
from ..graphs.table import Array
from ..models.tasks import Part, Task, predicted_classes, predictions

_CHANCE = 0.05


@dataclass(frozen=True)
class Quality:
    examples: int
    baseline: str
    """What the baseline always answers."""
    measures: dict[str, tuple[float, float]]
    """The model's figure and the baseline's. The first decides the warning."""
    warning: str | None

    def sentence(self) -> str:
        measure, (own, trivial) = next(iter(self.measures.items()))
        return (
            f"On {self.examples:,} held-out examples its {measure} is {own:.3g}, against {trivial:.3g} for "
            f"{self.baseline}. {self.warning or ''}"
        ).strip()

    def metrics(self) -> dict[str, float]:
        return {
            f"{owner}_{measure.lower()}": figure
            for measure, figures in self.measures.items()
            for owner, figure in zip(("test", "baseline"), figures, strict=True)
        }


def measure(model: nn.Module, graphs: GraphSet, task: Task) -> Quality:
    part = Part(graphs, task, "train")
    seen = np.concatenate([part.labels(batch).flatten().double().numpy() for batch in part.batches()])
    outputs, labels = predictions(model, graphs, task, "test")
    truth = labels.flatten().double().numpy()
    if task.endswith("regression"):
        own, trivial = np.abs(outputs[:, 0].numpy() - truth), np.abs(seen.mean() - truth)
        measures = {
            "RMSE": (float(np.sqrt(np.mean(own**2))), float(np.sqrt(np.mean(trivial**2)))),
            "MAE": (float(own.mean()), float(trivial.mean())),
        }
        gains = trivial**2 - own**2
        return Quality(len(truth), "the training mean", measures, _warning(gains.mean(), _chance(gains)))

    own, trivial = (
        predicted_classes(outputs).numpy() == truth,
        np.bincount(seen.astype(int)).argmax() == truth,
    )
    measures = {"accuracy": (float(own.mean()), float(trivial.mean()))}
    gains = own.astype(float) - trivial
    warning = _warning(gains.mean(), _chance(gains))
    # With two classes, a useful model may never name the rarer one, so its ranking decides.
    if outputs.size(1) <= 2 and len(np.unique(truth)) == 2:
        scores = (outputs[:, 0] if outputs.size(1) == 1 else outputs[:, 1] - outputs[:, 0]).numpy()
        test = scipy.stats.mannwhitneyu(scores[truth == 1], scores[truth == 0], alternative="greater")
        auroc = float(test.statistic / ((truth == 1).sum() * (truth == 0).sum()))
        measures, warning = {"AUROC": (auroc, 0.5), **measures}, _warning(auroc - 0.5, test.pvalue)
    return Quality(len(truth), "the commonest class", measures, warning)


def clearly_lower(losses: Array, others: Array) -> bool:
    """For two models' losses on the same examples."""
    return _chance(others - losses) < _CHANCE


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
