"""Explanations, through the cache."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any
from uuid import uuid4

from ..case import Case
from ..explainers import METHODS, Method
from ..explanation import Explanation, HeteroExplanation
from .cache import ResultCache, cache_key
from .jobs import Priority, Report, Task
from .subject import Subject
from .workers import Workers, run_here

_BUILT_IN = frozenset(
    method
    for method in METHODS.values()
    if method.run.__module__.startswith("glassgraph.") and not method.run.__module__.endswith(".pyg")
)


@cache
def _registration(method: Method) -> str | None:
    """A user's method is no part of the code's version, and a notebook may register a name again."""
    return None if method in _BUILT_IN else uuid4().hex


def method_stamp(case: Case, method: str) -> list[str | None]:
    """What a key must hold of a method, beside its settings and the case's fingerprint."""
    gates = case.gates_fingerprint if method == "graphmask" else None
    return [method, _registration(METHODS[method]), gates]


@dataclass(frozen=True)
class Ask:
    """One method, with its settings, on one subject."""

    subject: Subject
    method: str
    settings: dict[str, Any]

    @classmethod
    def of(cls, subject: Subject, method: str) -> "Ask":
        return cls(subject, method, subject.view.settings.get(method, {}))

    def key(self) -> str:
        subject = self.subject
        return cache_key(
            subject.case.fingerprint,
            "explanation",
            task=subject.case.task,
            index=subject.index,
            target=subject.target,
            versus=subject.versus,
            method=method_stamp(subject.case, self.method),
            settings=self.settings,
        )

    @property
    def label(self) -> str:
        return f"{self.method} at {self.subject.index}"

    @property
    def priority(self) -> Priority:
        return "slow" if METHODS[self.method].cost == "optimised" else "click"


def _explain(keywords: Mapping[str, Any], case: Case, report: Report) -> Explanation | HeteroExplanation:
    explanation: Explanation | HeteroExplanation = case.explain(**keywords, progress=report)
    return explanation


class Results:
    def __init__(self, cache: ResultCache, workers: Workers) -> None:
        self.cache, self._workers = cache, workers

    def has(self, ask: Ask) -> bool:
        return self.cache.has(ask.key())

    def is_quick(self, ask: Ask) -> bool:
        """Whether it is better answered at once than queued."""
        return METHODS[ask.method].cost == "instant" or self.has(ask)

    def explanation(self, ask: Ask, report: Report | None = None) -> Explanation:
        return self.whole(ask, report).flat

    def task(self, ask: Ask) -> Task[Explanation]:
        """`explanation`, for the job queue."""
        return Task(partial(self.explanation, ask), ask.key(), ask.priority, ask.label)

    def whole(self, ask: Ask, report: Report | None = None) -> Explanation | HeteroExplanation:
        """With a heterogeneous graph's types kept apart."""
        return self.cache.fetch(ask.key(), lambda: self._compute(ask, report or (lambda fraction: None)))

    def _compute(self, ask: Ask, report: Report) -> Explanation | HeteroExplanation:
        subject, method = ask.subject, METHODS[ask.method]
        question = {"index": subject.index, "target": subject.target, "versus": subject.versus}
        part = partial(_explain, question | ask.settings | {"method": ask.method})
        # An instant method takes less time than the way to a worker, and a worker may have neither
        # the user's own methods nor the same gates.
        if method.cost == "instant" or any(method_stamp(subject.case, ask.method)[1:]):
            return run_here(subject.case, part, report, ask.label)
        return self._workers.run(subject.case, part, report, ask.label, ask.priority)
