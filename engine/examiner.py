"""Turns indices and classes into questions, and questions into fields of a size that fits the budget."""

import math
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from ..errors import GlassgraphError, unknown
from ..settings import read_settings
from .arrays import Array
from .binding import Binding, Target
from .copies import BACKWARD_COST, capacity
from .field import Field, Progress, Question
from .fingerprint import identity
from .indexing import Indexer, whole_number

T = TypeVar("T")
Choice = int | str | None

_FIRST_BATCH, _USUAL = 32, 128
MOST_KEPT = 128
"""Of the models that are fitted to a case, since visitors can vary their settings without end."""


class _Shelf:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.content: Any = None


class Examiner:
    def __init__(self, binding: Binding, indexer: Indexer, class_names: Sequence[str] | None) -> None:
        self.binding, self.indexer, self.settings = binding, indexer, read_settings()
        self.task = task = binding.task
        count = task.target_count(binding.trace.outputs.shape[1])
        self.class_names = [str(n) for n in class_names or (f"{task.target_noun} {i}" for i in range(count))]
        if len(self.class_names) != count:
            raise GlassgraphError(
                f"There are {len(self.class_names)} class_names, and the model has {count}."
            )
        self.gates: Any = None
        self._shelf: Callable[[Hashable], _Shelf] = lru_cache(MOST_KEPT)(lambda _: _Shelf())
        self._lock = threading.Lock()

    def outputs(self, places: Sequence[Target]) -> list[Array]:
        found: dict[int, Array] = {}
        for positions in _by_trace(places):
            found |= zip(positions, self.binding.outputs([places[i] for i in positions]), strict=True)
        return [found[position] for position in range(len(places))]

    def questions(self, indices: Sequence[Any], target: Choice, versus: Choice) -> list[Question]:
        indices = [self.indexer.normalise(index) for index in indices]
        places = [self.indexer.target(index) for index in indices]
        return [
            self._question(index, place, outputs, target, versus)
            for index, place, outputs in zip(indices, places, self.outputs(places), strict=True)
        ]

    def _question(
        self, index: Any, place: Target, outputs: Array, target: Choice, versus: Choice
    ) -> Question:
        require_finite(index, outputs)
        predicted, count = int(self.task.default_targets(outputs)), len(self.class_names)
        chosen = predicted if target is None else self._class(index, target, count)
        rival = None if versus is None else self._class(index, versus, count)
        if rival == chosen:
            raise GlassgraphError(f"`versus` is the explained class itself ({chosen}). Choose another one.")
        direction = self.task.direction(len(outputs), chosen, rival, outputs.dtype)
        return Question(
            index, place, outputs, chosen, rival, direction, chosen == predicted and rival is None
        )

    def class_names_of(self, index: Any) -> list[str]:
        own = None if self.binding.graphs is None else getattr(self.indexer.graph(index), "class_names", None)
        return [*map(str, own or ()), *self.class_names[len(own or ()) :]]

    def _class(self, index: Any, choice: int | str, count: int) -> int:
        if not isinstance(choice, str):
            return whole_number(choice, count, self.task.target_noun)
        if choice not in (names := self.class_names_of(index)):
            raise unknown(self.task.target_noun, choice, names)
        return names.index(choice)

    def fields(
        self,
        questions: Sequence[Question],
        *,
        many: bool,
        perturbed: bool,
        progress: Progress | None = None,
        most: int | None = None,
    ) -> Iterator[tuple[list[int], Field]]:
        """Fields that together hold every question, each with its questions' positions."""
        for positions in _by_trace([question.place for question in questions]):
            trace = questions[positions[0]].place.trace
            together = many and (trace.replayed if perturbed else trace).plan().separable
            size = min(most or _FIRST_BATCH, _FIRST_BATCH) if together else 1
            while positions:
                taken = positions[:size]
                field = Field(self, [questions[i] for i in taken], perturbed=perturbed, progress=progress)
                if together and len(positions) > 1:
                    # Fields differ a thousandfold in size, so each batch is sized by the one before.
                    load = field.footprint * BACKWARD_COST / capacity(field)
                    size = max(
                        1, min(int(len(taken) / max(load, 1e-9)), 8 * len(taken), most or len(positions))
                    )
                    if load > 2 and len(taken) > 1:
                        continue
                yield taken, field
                positions = positions[len(taken) :]

    def sample(self, split: str | None, count: int, seed: int, like: Question) -> list[Any]:
        """Up to `count` indices in random order, of the same node type as `like`."""
        pool = self.indexer.indices(split)
        if len(self.binding.first) > 1 and self.binding.graphs is None:
            pool = [index for index in pool if index[0] == like.index[0]]
        return [pool[i] for i in np.random.default_rng(seed).permutation(len(pool))[:count]]

    def training_fields(self, count: int, per_field: int, seed: int, like: Field) -> list[Field]:
        question = like.questions[0]
        chosen = self.sample(
            "train" if "train" in self.indexer.split_names() else None, count, seed, question
        )
        chosen = chosen or [question.index]
        classes = (None, None) if question.is_prediction else (question.target, question.versus)
        fields = self.fields(self.questions(chosen, *classes), many=True, perturbed=True, most=per_field)
        return [field for _, field in fields]

    def usual_outputs(self, node_type: str | None) -> Array:
        binding = self.binding
        if self.task.level == "link":
            links = self.indexer.indices(None) or [self.indexer.first()]
            return np.array(
                self.outputs([self.indexer.target(link) for link in links[:: len(links) // _USUAL + 1]])
            )
        if binding.graphs is None:
            return binding.locate(None, node_type)[0].output_rows
        traces = {binding.locate(position)[0]: None for position in range(min(len(binding.graphs), _USUAL))}
        return np.concatenate([trace.output_rows for trace in traces])

    @property
    def identity(self) -> str:
        return self.keep(identity, lambda: identity(self.binding))

    def keep(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            shelf = self._shelf(key)
        with shelf.lock:
            if shelf.content is None:
                shelf.content = make()
        kept: T = shelf.content
        return kept


def require_finite(index: Any, outputs: Array) -> None:
    if not math.isfinite(sum(outputs.tolist())):
        raise GlassgraphError(
            f"The model's output for {index!r} is {outputs}. Check its features and weights."
        )


def _by_trace(places: Sequence[Target]) -> list[list[int]]:
    groups: dict[object, list[int]] = {}
    for position, place in enumerate(places):
        groups.setdefault(place.trace, []).append(position)
    return list(groups.values())
