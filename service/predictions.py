"""What the model says: about one subject, and about those that match a search."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, islice

import numpy as np

from ..case import Case
from ..engine.arrays import Array
from .indices import Index, format_index, listed_twin, name_of
from .per_case import per_case

MOST_SUGGESTIONS = 6
LONGEST_SEARCH = 500


@dataclass(frozen=True)
class Prediction:
    """The model's class, or what it says of one label or regression output."""

    target: int
    """The predicted class, or that label or output."""
    name: str
    value: float
    """Its probability, or the regression value."""
    predicted: int | None
    """The class, or 1 or 0 for a label."""
    answer: str
    label: str | None
    """The true answer."""
    correct: bool | None

    def summary(self, case: Case) -> str:
        if case.task.has_probabilities:
            return f"{self.name} {percent(self.value)}"
        return " ".join(filter(None, [self.name * (len(case.class_names) > 1), self.answer, case.unit]))


@dataclass(frozen=True)
class Row:
    index: str
    name: str | None
    prediction: Prediction


def values_of(case: Case, index: Index) -> list[float]:
    """A probability for each class or label, or each regression output."""
    return (case.probabilities if case.task.has_probabilities else case.predict)(index).tolist()


def truth_of(case: Case, index: Index) -> Array:
    """The true class, or a number for each label or output. What is not known is NaN."""
    count, label = 1 if case.task.picks_class else len(case.class_names), case.label(index)
    known = np.array([] if label is None else label, dtype=float).ravel()[:count]
    return np.concatenate([known, np.full(count - len(known), np.nan)])


def answer_names(case: Case, target: int, index: Index | None = None) -> list[str]:
    """What a predicted or true number stands for: a class, or the label `target` absent or present."""
    names = list(case.class_names) if index is None else case.class_names_of(index)
    return names if case.task.picks_class else [f"not {names[target]}", names[target]]


def predict(case: Case, index: Index, target: int | None = None) -> Prediction:
    """`target` chooses among labels or outputs, and is by default the one that would be explained."""
    if case.task.picks_class or target is None:
        target = int(case.task.default_targets(case.predict(index).numpy()))
    return predict_each(case, index, [target])[0]


def predict_each(case: Case, index: Index, targets: Iterable[int]) -> list[Prediction]:
    task, outputs, values = case.task, case.predict(index).numpy(), values_of(case, index)
    names, truths = case.class_names_of(index), truth_of(case, listed_twin(case, index))
    made = []
    for target in targets:
        truth = float(truths[0 if task.picks_class else target])
        known, about = not math.isnan(truth), (target, names[target], values[target])
        if task.has_probabilities:
            predicted, words = int(task.answers(outputs, target)), answer_names(case, target, index)
            label, correct = (words[int(truth)], truth == predicted) if known else (None, None)
            made.append(Prediction(*about, predicted, words[predicted], label, correct))
        else:
            label = written([truth]) if known else None
            made.append(Prediction(*about, None, written([values[target]]), label, None))
    return made


def whole_answer(case: Case, index: Index) -> tuple[str, str | None]:
    """The predicted and the true answer in words, over all labels or outputs."""
    if case.task.picks_class:
        made = predict(case, index)
        return made.answer, made.label
    each = predict_each(case, index, range(len(case.class_names)))
    if case.task.has_probabilities:
        answer = ", ".join(one.name for one in each if one.predicted) or "no label"
        label = ", ".join(one.name for one in each if one.label == one.name) or "no label"
    else:
        answer = ", ".join(one.answer for one in each)
        label = ", ".join(one.label or "unknown" for one in each)
    return answer, label if any(one.label for one in each) else None


def output_words(case: Case, index: Index, target: int | None) -> str:
    """The explained scalar: "logit", or where each column is an answer of its own, "logit for toxic"."""
    if case.task.picks_class or len(case.class_names) == 1:
        return case.task.output_noun
    return f"{case.task.output_noun} for {predict(case, index, target).name}"


def suggestions(case: Case, search: str, target: int | None = None) -> tuple[list[Row], bool]:
    """The first few indices that match `search`, and whether more follow."""
    chosen = list(islice(matching(case, search), MOST_SUGGESTIONS + 1))
    rows = [
        Row(format_index(index), name_of(case, index) or smiles_of(case, index), predict(case, index, target))
        for index in chosen[:MOST_SUGGESTIONS]
    ]
    return rows, len(chosen) > MOST_SUGGESTIONS


def matching(case: Case, search: str) -> Iterator[Index]:
    """The indices that start with `search`, or whose name or SMILES holds it."""
    indices, lines, starts = _search_lines(case)
    wanted = re.escape(" ".join(search.casefold().split()))
    for found in re.finditer(f"^(?:{wanted}|[^\t\n]*\t.*?{wanted})", lines, re.MULTILINE):
        yield indices[bisect_right(starts, found.start()) - 1]


@per_case
def _search_lines(case: Case) -> tuple[list[Index], str, list[int]]:
    """A line for each index, in one text: a million of them are then searched in a fraction of a second."""
    indices = case.indices()
    lines = [format_index(index).casefold() for index in indices]
    if not case.task.is_about_nodes or name_of(case, case.default_index) is not None:
        names = (f"{name_of(case, index) or ''} {smiles_of(case, index) or ''}" for index in indices)
        lines = [
            f"{line}\t{' '.join(name.casefold().split())}" for line, name in zip(lines, names, strict=True)
        ]
    return indices, "\n".join(lines), [0, *accumulate(len(line) + 1 for line in lines)]


def smiles_of(case: Case, index: Index) -> str | None:
    smiles = None if case.task.is_about_nodes else getattr(case.graph(index), "smiles", None)
    return smiles if isinstance(smiles, str) else None


def number(value: float) -> str:
    return (f"{value:.1e}" if 0 < abs(value) < 1e-3 else f"{value + 0:.3g}").replace("-", "−")


def percent(probability: float) -> str:
    return f"{probability:.0%}"


def written(values: list[float]) -> str:
    return ", ".join(
        f"{value:.2f}" if 0.1 <= abs(value) < 1e4 else f"{value:.3g}" for value in values
    ).replace("-", "−")
