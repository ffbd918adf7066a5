"""Batches of targets for a method that learns from the data set, and others that it must not learn from."""

from itertools import groupby
from typing import Any

import numpy as np

from .binding import Target
from .examiner import Examiner
from .field import Progress
from .rows import Cut
from .trace import Trace, Variant

Lesson = list[tuple[Trace, Cut]]
"""One batch: the targets that each recording holds. They share the rows that they have in common."""

_VALIDATION = ("val", "valid", "validation", "dev")
_GRAPHS_A_LESSON, _NODES_A_LESSON, _MOST_HELD_OUT = 32, 128, 1024
_NUMBERS_A_LESSON, _FEWEST = 6_000_000, 4


def _examples(examiner: Examiner, node_type: str | None, split: str | None) -> list[tuple[Any, ...]]:
    """Indices, grouped so that all nodes of a small graph stay together."""
    binding, indices = examiner.binding, examiner.indexer.indices(split)
    if binding.level == "node" and binding.graphs is not None:
        return [tuple(group) for _, group in groupby(indices, lambda index: index[0])]
    return [(index,) for index in indices if node_type is None or index[0] == node_type]


def lessons(
    examiner: Examiner,
    node_type: str | None,
    count: int,
    generator: np.random.Generator,
    variant: Variant,
    progress: Progress,
) -> tuple[list[Lesson], list[Lesson]]:
    """Training and validation batches. No label is read, and the test split is in neither."""
    names, binding = examiner.indexer.split_names(), examiner.binding

    def drawn(examples: list[tuple[Any, ...]], most: int) -> list[tuple[Any, ...]]:
        return [examples[i] for i in generator.permutation(len(examples))[:most]]

    def members(*splits: str) -> list[tuple[Any, ...]]:
        return [
            example for name in splits if name in names for example in _examples(examiner, node_type, name)
        ]

    everything, validation = _examples(examiner, node_type, None), members(*_VALIDATION)
    reserved = {*validation, *members("test")}
    pool = drawn(
        [example for example in everything if example not in reserved] or everything, len(everything)
    )
    if not validation:
        share = min(len(pool) // 5, _MOST_HELD_OUT)
        validation, pool = pool[:share] or pool, pool[share:]

    def located(examples: list[tuple[Any, ...]]) -> list[list[Target]]:
        """In random order within each recording. Sorting first records each only once."""
        by_trace: dict[Trace, list[list[Target]]] = {}
        for example in sorted(examples):
            progress(0.0)
            targets = [examiner.indexer.target(index) for index in example]
            by_trace.setdefault(targets[0].trace, []).append(targets)
        return [group[i] for group in by_trace.values() for i in generator.permutation(len(group))]

    def lesson(examples: list[list[Target]]) -> Lesson:
        targets = (target for example in examples for target in example)
        return [(trace, binding.shared_cut(list(own))) for trace, own in groupby(targets, lambda t: t.trace)]

    training, held_out = located(pool[:count]), located(drawn(validation, _MOST_HELD_OUT))
    size = _NODES_A_LESSON if binding.graphs is None else _GRAPHS_A_LESSON
    first = lesson(training[:size])
    if all(trace.plan(variant).separable for trace, _ in first) or binding.graphs is not None:
        numbers = sum(trace.plan(variant).size(cut) for trace, cut in first)
        size = max(min(size, size * _NUMBERS_A_LESSON // max(numbers, 1)), _FEWEST)

    def batched(examples: list[list[Target]]) -> list[Lesson]:
        return [lesson(examples[start : start + size]) for start in range(0, len(examples), size)]

    return batched(training), batched(held_out)
