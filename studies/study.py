"""How a study declares itself. The command, the page and the jobs all come from this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict

from ..case import Case
from ..engine.copies import halving
from ..engine.field import Progress
from ..errors import GlassgraphError
from ..explainers.method import configured
from .report import Report

Need = Callable[[Case], str | None]
"""Says what a study needs that a case lacks, if it lacks something."""


class StudySettings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )


@dataclass(frozen=True, kw_only=True)
class Study:
    """`items` lists the work, `work` does any part of it, and `conclude` reports on the parts' results."""

    name: str
    title: str
    question: str
    paper: str = ""
    settings: type[StudySettings]
    tables: Mapping[str, str]
    """What each table holds. A report leaves out those that do not apply."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """What a column means, where its name does not say."""
    needs: tuple[Need, ...] = ()
    methods: Callable[[Case, Any], Sequence[str]] = lambda case, settings: ()
    """The methods that it runs, where those can be a user's own."""
    items: Callable[[Case, Any], Sequence[Any]] = lambda case, settings: [None]
    work: Callable[[Case, Any, list[Any], Progress], Any]
    conclude: Callable[[Case, Any, list[Any]], Report] = lambda case, settings, results: results[0]

    def obstacle(self, case: Case) -> str | None:
        return next(filter(None, (need(case) for need in self.needs)), None)

    def require(self, case: Case) -> None:
        if reason := self.obstacle(case):
            raise GlassgraphError(f"The {self.name} study {reason}.")

    def configure(self, given: Mapping[str, Any]) -> StudySettings:
        return configured(self.name, self.settings, given)

    def split(self, case: Case, settings: StudySettings, count: int = 1) -> list[list[Any]]:
        """At most `count` parts, which can be measured in any order and in any process."""
        self.require(case)
        items = self.items(case, settings)
        size = -(-len(items) // max(count, 1))
        return [list(items[start : start + size]) for start in range(0, len(items), size)]

    @halving
    def measure(
        self, case: Case, settings: StudySettings, part: list[Any], progress: Progress | None = None
    ) -> Any:
        with torch.inference_mode(False):
            return self.work(case, settings, part, progress or (lambda _: None))

    def merge(self, case: Case, settings: StudySettings, measured: list[Any]) -> Report:
        """`measured` is in the order of the parts."""
        with torch.inference_mode(False):
            report = self.conclude(case, settings, measured)
        return replace(report, study=self.name, case=case.name, settings=settings.model_dump(mode="json"))
