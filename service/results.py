"""Explanations and deletion curves, through the cache."""

from dataclasses import dataclass
from functools import cache
from typing import Any
from uuid import uuid4

from ..engine.masking import Over
from ..engine.removal import Removal
from ..evaluation import Curve
from ..explainers import METHODS, Method
from ..explanation import Explanation, HeteroExplanation
from .cache import ResultCache, cache_key
from .export import flat
from .jobs import Report
from .subject import Subject


@cache
def _registration(method: Method) -> str:
    """A user's method is no part of the code's version, and a notebook may register a name again."""
    return uuid4().hex


@dataclass(frozen=True)
class Ask:
    """One method, with its settings, on one subject."""

    subject: Subject
    method: str
    settings: dict[str, Any]

    @classmethod
    def of(cls, subject: Subject, method: str) -> "Ask":
        return cls(subject, method, subject.view.settings.get(method, {}))

    def key(self, kind: str = "explanation", **more: object) -> str:
        subject = self.subject
        return cache_key(
            subject.case.fingerprint,
            kind,
            task=subject.case.task,
            index=subject.index,
            target=subject.target,
            versus=subject.versus,
            method=self.method,
            registration=_registration(METHODS[self.method]),
            settings=self.settings,
            **more,
        )


class Results:
    def __init__(self, cache: ResultCache) -> None:
        self.cache = cache

    def has(self, ask: Ask) -> bool:
        return bool(self.cache.store.has(ask.key()))

    def explanation(self, ask: Ask, report: Report | None = None) -> Explanation:
        return flat(self._whole(ask, report))

    def curve(self, ask: Ask, over: Over, removal: Removal) -> Curve:
        return self.cache.fetch(
            ask.key("curve", over=over, removal=removal),
            lambda: ask.subject.case.deletion_curve(self._whole(ask), over=over, removal=removal),
        )

    def _whole(self, ask: Ask, report: Report | None = None) -> Explanation | HeteroExplanation:
        return self.cache.fetch(ask.key(), lambda: ask.subject.explain(ask.method, ask.settings, report))
