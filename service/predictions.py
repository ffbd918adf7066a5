"""What the model says: about one subject, and about those that match a search."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, islice

import torch

from ..case import Case
from .indices import Index, format_index, listed_twin, name_of, per_case

MOST_SUGGESTIONS = 6
LONGEST_SEARCH = 500


@dataclass(frozen=True)
class Prediction:
    values: list[float]
    """A probability for each class, or each regression output."""
    predicted: int | None
    answer: str
    label: str | None
    correct: bool | None

    def summary(self, case: Case) -> str:
        if self.predicted is None:
            return f"{self.answer} {case.unit or ''}".strip()
        return f"{self.answer} {self.values[self.predicted]:.0%}"


@dataclass(frozen=True)
class Row:
    index: str
    name: str | None
    prediction: Prediction


def predict(case: Case, index: Index) -> Prediction:
    label = case.label(listed_twin(case, index))
    if case.is_classification:
        probabilities = case.probabilities(index)
        predicted = int(probabilities.argmax())
        names = case.class_names_of(index)
        return Prediction(
            probabilities.tolist(),
            predicted,
            answer=names[predicted],
            label=names[label] if isinstance(label, int) else None,
            correct=None if label is None else label == predicted,
        )
    values = case.predict(index).tolist()
    measured = None if label is None else written(torch.as_tensor(label).reshape(-1).tolist())
    return Prediction(values, None, written(values), measured, None)


def suggestions(case: Case, search: str) -> tuple[list[Row], bool]:
    """The first few indices that match `search`, and whether more follow."""
    chosen = list(islice(matching(case, search), MOST_SUGGESTIONS + 1))
    rows = [
        Row(format_index(index), name_of(case, index) or smiles_of(case, index), predict(case, index))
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
    if case.level == "graph" or name_of(case, case.default_index) is not None:
        names = (f"{name_of(case, index) or ''} {smiles_of(case, index) or ''}" for index in indices)
        lines = [
            f"{line}\t{' '.join(name.casefold().split())}" for line, name in zip(lines, names, strict=True)
        ]
    return indices, "\n".join(lines), [0, *accumulate(len(line) + 1 for line in lines)]


def smiles_of(case: Case, index: Index) -> str | None:
    smiles = getattr(case.graph(index), "smiles", None) if case.level == "graph" else None
    return smiles if isinstance(smiles, str) else None


def number(value: float) -> str:
    return (f"{value:.1e}" if 0 < abs(value) < 1e-3 else f"{value + 0:.3g}").replace("-", "−")


def written(values: list[float]) -> str:
    return ", ".join(
        f"{value:.2f}" if 0.1 <= abs(value) < 1e4 else f"{value:.3g}" for value in values
    ).replace("-", "−")
