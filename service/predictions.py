"""What the model says: about one subject, and about a page of the case's nodes or graphs."""

from dataclasses import dataclass
from itertools import islice

import torch

from ..case import Case
from .indices import Index, format_index, listed_twin, name_of

ROWS_PER_PAGE = 7


@dataclass(frozen=True)
class Prediction:
    values: list[float]
    """A probability for each class, or each regression output."""
    predicted: int | None
    answer: str
    label: str | None
    correct: bool | None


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
        return Prediction(
            probabilities.tolist(),
            predicted,
            answer=case.class_names[predicted],
            label=case.class_names[label] if isinstance(label, int) else None,
            correct=None if label is None else label == predicted,
        )
    values = case.predict(index).tolist()
    measured = None if label is None else written(torch.as_tensor(label).reshape(-1).tolist())
    return Prediction(values, None, written(values), measured, None)


def list_page(case: Case, search: str, page: int) -> tuple[list[Row], bool]:
    """One page of the indices that match `search`, and whether more follow."""
    wanted = search.strip().casefold()
    found = (index for index in case.indices() if not wanted or _matches(case, index, wanted))
    chosen = list(islice(found, page * ROWS_PER_PAGE, (page + 1) * ROWS_PER_PAGE + 1))
    rows = [
        Row(format_index(index), name_of(case, index) or _smiles(case, index), predict(case, index))
        for index in chosen[:ROWS_PER_PAGE]
    ]
    return rows, len(chosen) > ROWS_PER_PAGE


def _matches(case: Case, index: Index, wanted: str) -> bool:
    if format_index(index).casefold().startswith(wanted):
        return True
    return any(wanted in text.casefold() for text in (name_of(case, index), _smiles(case, index)) if text)


def _smiles(case: Case, index: Index) -> str | None:
    return getattr(case.graph(index), "smiles", None) if case.level == "graph" else None


def written(values: list[float]) -> str:
    return ", ".join(
        f"{value:.2f}" if 0.1 <= abs(value) < 1e4 else f"{value:.3g}" for value in values
    ).replace("-", "−")
