"""What a model predicts for, and what its outputs mean."""

from typing import Any, Literal, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from .errors import unknown

Level = Literal["node", "edge", "link", "graph"]
Kind = Literal["binary", "multiclass", "multilabel", "regression"]

_KINDS: dict[str, Kind] = {
    "classification": "multiclass",
    "multilabel": "multilabel",
    "regression": "regression",
}
TASKS = [f"{level}_{ending}" for level in get_args(Level) for ending in _KINDS]


class Task(str):
    """A level and a kind. As a string it is its public name, such as "node_classification".

    Its methods take a model's raw outputs, which are logits or regression values, with the columns last.
    """

    level: Level
    kind: Kind
    one_vs_rest: bool
    """True of a multiclass model that ends in a sigmoid for each class, and not in a softmax."""

    def __new__(cls, level: Level, kind: Kind, one_vs_rest: bool = False) -> "Task":
        task = super().__new__(cls, f"{level}_{kind if kind in _KINDS else 'classification'}")
        task.level, task.kind, task.one_vs_rest = level, kind, one_vs_rest
        return task

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.level, self.kind, self.one_vs_rest

    @classmethod
    def named(cls, name: str, columns: int | None = None) -> "Task":
        """A classification is binary if the model is known to have one column of outputs."""
        if not isinstance(name, str) or name not in TASKS:
            raise unknown("task", name, TASKS)
        level: Any
        level, ending = name.split("_")
        return cls(level, "binary" if ending == "classification" and columns == 1 else _KINDS[ending])

    @property
    def has_probabilities(self) -> bool:
        return self.kind != "regression"

    @property
    def picks_class(self) -> bool:
        """Whether the outputs compete for one answer. Otherwise each column is an answer of its own."""
        return self.kind in ("binary", "multiclass")

    @property
    def target_noun(self) -> str:
        return "class" if self.picks_class else "label" if self.has_probabilities else "output"

    @property
    def output_noun(self) -> str:
        return "logit" if self.has_probabilities else "output"

    @property
    def is_about_nodes(self) -> bool:
        """Whether a prediction is about one node, or about the two ends of an edge or a link."""
        return self.level != "graph"

    def target_count(self, columns: int) -> int:
        return 2 if self.kind == "binary" else columns

    def by_target(self, outputs: Tensor) -> Tensor:
        """With a column for each target: a lone logit is that of class 1, against 0 for class 0."""
        return functional.pad(outputs, (1, 0)) if self.kind == "binary" else outputs

    def probabilities(self, outputs: Tensor) -> Tensor:
        """One for each class or label."""
        if self.kind == "multilabel" or self.one_vs_rest:
            return outputs.sigmoid()
        return self.by_target(outputs).softmax(-1)

    def default_targets(self, outputs: NDArray[Any]) -> NDArray[Any]:
        """What is explained unless the user chooses: the likeliest class or label, or the first value."""
        if self.kind == "regression":
            return np.zeros(outputs.shape[:-1], dtype=np.int64)
        return np.asarray(
            outputs[..., 0] > 0 if self.kind == "binary" else outputs.argmax(-1), dtype=np.int64
        )

    def answers(self, outputs: NDArray[Any], target: int) -> NDArray[Any]:
        """What the model says: its class, or 1 or 0 for the label `target`, or the value `target`."""
        if self.picks_class:
            return self.default_targets(outputs)
        values = outputs[..., target]
        return np.asarray(values > 0, dtype=np.int64) if self.has_probabilities else values

    def direction(self, columns: int, target: int, versus: int | None, dtype: Any) -> NDArray[Any]:
        """The explained scalar is `outputs @ direction`."""
        direction = np.zeros(columns, dtype)
        if self.kind == "binary":
            # The one logit already is class 1 against class 0.
            direction[0] = 1 if target else -1
            return direction
        direction[target] = 1
        if versus is not None:
            direction[versus] = -1
        return direction

    def truth(self, label: Tensor, count: int) -> int | float | list[float] | None:
        """A stored label as a class, a value, or a number for each of `count` columns, with NaN for a gap."""
        values = label.flatten().double()
        if self.kind == "multilabel":
            values = torch.where((values == 0) | (values == 1), values, torch.nan)
        if values.isnan().all():
            return None
        if not self.picks_class:
            numbers: list[float] = values.tolist()
            return numbers[0] if len(numbers) == 1 and self.kind == "regression" else numbers
        known = int(values) if len(values) == 1 else int(values.argmax()) if values.sum() == 1 else -1
        return known if 0 <= known < count else None

    def truth_of(self, truth: Any, target: int) -> int | float | None:
        """The part of a `truth` that `answers` is compared with, or None where it has a gap."""
        if isinstance(truth, list):
            truth = truth[target] if target < len(truth) else None
        elif target and not self.picks_class:
            return None
        if truth is None or np.isnan(truth):
            return None
        return int(truth) if self.has_probabilities else float(truth)
