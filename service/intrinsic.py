"""The two intrinsic models' accounts of one subject, in words."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from torch import Tensor

from .directory import Directory
from .inputs import MOST_FEATURES, Entries
from .predictions import answer_names, predict, written
from .subject import Subject

if TYPE_CHECKING:
    from ..evaluation.intrinsic import Quality


@dataclass(frozen=True)
class LinearAccount:
    answer: str
    agreement: str
    explained: str
    output: float
    bias: float
    nodes: Entries
    features: Entries
    """Summed over the nodes."""


@dataclass(frozen=True)
class Step:
    feature: str
    place: str
    value: float
    threshold: float


@dataclass(frozen=True)
class TreeAccount:
    answer: str
    agreement: str
    steps: list[Step]
    leaf_size: int


def linear_account(subject: Subject) -> LinearAccount:
    case, directory = subject.case, Directory(subject.case, subject.index)
    # A model of the labels is the better yardstick, but not every case has labels.
    labelled = case.label(next(iter(case.indices("train" if "train" in case.splits else None)))) is not None
    linear = case.linear_model(
        subject.index, target=subject.target, fit="labels" if labelled else "predictions"
    )
    nodes = linear.nodes.tolist()
    return LinearAccount(
        _answer(subject, linear.prediction),
        _agreement(subject, linear.quality, labelled),
        "The output" if len(case.class_names) == 1 else _scored(subject, linear.target),
        linear.output,
        linear.bias,
        [(directory.short_title(nodes[at]), score) for at, score in _largest(linear.node_scores)],
        [(directory.column_name(at), score) for at, score in _largest(linear.feature_scores.sum(0))],
    )


def tree_account(subject: Subject) -> TreeAccount:
    directory = Directory(subject.case, subject.index)
    path = subject.case.decision_tree(subject.index, target=subject.target)
    steps = [
        Step(directory.column_name(decision.feature), decision.place, decision.value, decision.threshold)
        for decision in path.decisions
    ]
    agreement = _agreement(subject, path.quality, labelled=False)
    return TreeAccount(_answer(subject, path.prediction), agreement, steps, path.leaf_size)


def _largest(scores: Tensor) -> list[tuple[int, float]]:
    order = scores.abs().argsort(descending=True, stable=True)[:MOST_FEATURES].tolist()
    return [(at, float(scores[at])) for at in order if scores[at]]


def _scored(subject: Subject, target: int) -> str:
    """The simple model of one label or output knows no other, so its own `target` does not name it."""
    case = subject.case
    return (
        case.class_names[target]
        if case.task.picks_class
        else predict(case, subject.index, subject.target).name
    )


def _answer(subject: Subject, prediction: float) -> str:
    case = subject.case
    if case.task.has_probabilities:
        return answer_names(case, predict(case, subject.index, subject.target).target)[int(prediction)]
    return f"{written([prediction])} {case.unit or ''}".strip()


def _agreement(subject: Subject, quality: "Quality", labelled: bool) -> str:
    fitted = "Fitted to the labels." if labelled else "Fitted to the GNN's predictions."
    if quality.agreement is None or quality.score is None:
        return f"{fitted} Too few examples are left to test it on."
    held_out = f"{quality.held_out:,} held-out examples"
    if subject.case.task.has_probabilities:
        accuracy = f", and is right on {quality.score:.0%}" if labelled else ""
        return f"{fitted} Agrees with the GNN on {quality.agreement:.0%} of {held_out}{accuracy}."
    accuracy = f", and with the labels with R² {quality.score:.2f}" if labelled else ""
    return f"{fitted} Agrees with the GNN with R² {quality.agreement:.2f} on {held_out}{accuracy}."
