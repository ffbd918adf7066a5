"""Batches of targets for a method that learns from the data set, and others that it must not learn from."""

import re
from itertools import groupby
from typing import Any

import numpy as np

from .copies import affordable
from .examiner import Examiner
from .field import Progress
from .rows import Cut
from .trace import Trace, Variant

Lesson = list[tuple[Trace, Cut]]
"""One batch: the targets that each recording holds. They share the rows that they have in common."""

_VALIDATION = ("val", "valid", "validation", "dev")
_GRAPHS_A_LESSON, _NODES_A_LESSON, _MOST_HELD_OUT = 32, 128, 1024
_NUMBERS_A_LESSON, _RECORDED_STEPS, _FEWEST = 6_000_000, 160_000, 4


def _examples(examiner: Examiner, node_type: str | None, split: str | None) -> list[Any]:
    """The graphs of a data set, or else the nodes or links of the one graph."""
    if examiner.binding.graphs is not None:
        return examiner.indexer.positions(split)
    return [index for index in examiner.indexer.indices(split) if node_type is None or index[0] == node_type]


def _divide(
    examiner: Examiner, node_type: str | None, generator: np.random.Generator
) -> tuple[list[Any], list[Any]]:
    """Examples to train on and to validate on, in random order. A test split is in neither."""

    def members(*kinds: str) -> list[Any]:
        # A data set may hold several corpora, with splits such as "news-test".
        names = [name for name in examiner.indexer.split_names() if re.split(r"[-_ ]", name)[-1] in kinds]
        return [example for name in names for example in _examples(examiner, node_type, name)]

    def shuffled(examples: list[Any]) -> list[Any]:
        return [examples[position] for position in generator.permutation(len(examples))]

    everything, validation = _examples(examiner, node_type, None), shuffled(members(*_VALIDATION))
    reserved = {*validation, *members("test")}
    pool = shuffled(
        [example for example in everything if example not in reserved] or validation or everything
    )
    if validation:
        return pool, validation[:_MOST_HELD_OUT]
    share = min(len(pool) // 5, _MOST_HELD_OUT)
    return pool[share:], pool[:share] or pool


def lessons(
    examiner: Examiner,
    node_type: str | None,
    count: int,
    generator: np.random.Generator,
    variant: Variant,
    progress: Progress,
) -> tuple[list[Lesson], list[Lesson]]:
    """Training batches of up to `count` examples in all, and validation batches. No label is read."""
    binding, (training, held_out) = examiner.binding, _divide(examiner, node_type, generator)

    def lesson(examples: list[Any]) -> Lesson:
        progress(0.0)
        if binding.graphs is not None:
            return binding.together(examples)
        by_trace = groupby(map(examiner.indexer.target, examples), lambda target: target.trace)
        return [(trace, binding.shared_cut(list(targets))) for trace, targets in by_trace]

    size = max(affordable(_NODES_A_LESSON if binding.graphs is None else _GRAPHS_A_LESSON), _FEWEST)
    first = lesson(training[:size])
    # Where every target needs the whole graph, fewer of them are no cheaper.
    if binding.graphs is not None or first[0][0].plan(variant).separable:
        numbers = sum(trace.plan(variant).size(cut) for trace, cut in first)
        size = max(min(size, size * _NUMBERS_A_LESSON // max(numbers, 1)), _FEWEST)

    def batched(examples: list[Any]) -> list[Lesson]:
        return [lesson(examples[start : start + size]) for start in range(0, len(examples), size)]

    if binding.graphs is not None:
        # Each batch has a recording of its own, and that of a recurrent model is long.
        most = size * max(_RECORDED_STEPS // sum(len(trace.values) for trace, _ in first), _FEWEST)
        count, held_out = min(count, most), held_out[: most // 4]
    return batched(training[:count]), batched(held_out)
