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
    classifies = examiner.binding.classifies

    def gather(indices: list[Any]) -> Examples:
        indices = [index for index in indices if not label or label(index) is not None]
        questions = examiner.questions(indices, None, None)
        network = np.array([q.target if classifies else q.outputs[like.target] for q in questions])
        goals = np.array([label(index) for index in indices]) if label else network
        return Examples(
            [q.place for q in questions], goals[:, like.target] if goals.ndim > 1 else goals, network
        )

    train = gather([index for index in pool if index not in unseen][:_MOST])
    if not train.places:
        raise GlassgraphError(
            "An intrinsic model needs labelled targets to learn from. Try fit='predictions'."
        )
    return train, gather(held_out)
