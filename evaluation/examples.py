"""Draws the targets that an intrinsic model is fitted to, and those that it is judged on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine.arrays import Array
from ..engine.binding import Target
from ..engine.examiner import Examiner
from ..engine.field import Question
from ..errors import GlassgraphError

_MOST = 5000


@dataclass(frozen=True)
class Examples:
    """Targets with what is to be predicted for them, and what the network predicts."""

    places: Sequence[Target]
    goals: Array
    network: Array


def examples(
    examiner: Examiner, like: Question, label: Callable[[Any], Any] | None
) -> tuple[Examples, Examples]:
    """With `label`, the goals are labels from the train split. Else they are the network's predictions,
    which any target outside the test split can give. Without splits, a quarter is held out."""
    splits = examiner.indexer.split_names()
    everything = examiner.sample(None, 2 * _MOST, 0, like)
    held_out = examiner.sample("test", _MOST, 0, like) if "test" in splits else everything[::4]
    unseen = set(examiner.indexer.indices("test") if "test" in splits else held_out)
    pool = examiner.sample("train", _MOST, 0, like) if label and "train" in splits else everything
    task = examiner.task

    def gather(indices: list[Any]) -> Examples:
        if label:
            known = {index: task.truth_of(label(index), like.target) for index in indices}
            indices = [index for index in indices if known[index] is not None]
        questions = examiner.questions(indices, None, None)
        network = np.array([task.answers(question.outputs, like.target) for question in questions])
        goals = np.array([known[index] for index in indices]) if label else network
        return Examples([question.place for question in questions], goals, network)

    train = gather([index for index in pool if index not in unseen][:_MOST])
    if not train.places:
        raise GlassgraphError(
            "An intrinsic model needs labelled targets to learn from. Try fit='predictions'."
        )
    return train, gather(held_out)
