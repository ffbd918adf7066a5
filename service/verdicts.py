"""The panes' verdicts, as jobs and through the cache."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..engine.masking import Over
from ..engine.removal import Removal
from ..errors import GlassgraphError
from ..evaluation import Verdict, verdicts
from ..evaluation.verdict import is_seeded
from .cache import cache_key
from .jobs import Priority, Report, Task
from .results import Ask, Results

SEEDS = 3

Judged = dict[int, Verdict | str]
"""By pane: its verdict, or why it has none. A verdict's `agreement` is by pane too."""


@dataclass(frozen=True)
class Hearing:
    """Panes that are judged together. One that has no result yet is None."""

    results: Results
    asks: Sequence[Ask | None]
    over: Over | None = None
    removal: Removal | None = None
    """With None, as with `over`, each pane has its own."""
    seeds: int = SEEDS
    both_removals: bool = True

    @property
    def reruns(self) -> bool:
        return self.seeds > 1 and any(ask and is_seeded(ask.method) for ask in self.asks)

    @property
    def stages(self) -> list["Hearing"]:
        """Itself, after a quicker one where reruns, or deletions that no pane asks for, would hold it up."""
        deletes = any(ask and ask.settings.get("removal") == "delete" for ask in self.asks)
        if self.reruns or not deletes:
            return [replace(self, seeds=1, both_removals=False), self]
        return [self]

    @property
    def key(self) -> str:
        panes = [ask and ask.key() for ask in self.asks]
        seeds = self.seeds if self.reruns else 1
        choices = {"over": self.over, "removal": self.removal, "both_removals": self.both_removals}
        return cache_key("", "verdicts", panes=panes, seeds=seeds, **choices)

    def task(self) -> Task[Judged]:
        cache = self.results.cache
        priority: Priority = "slow" if self.reruns and not cache.has(self.key) else "click"
        return Task(
            lambda report: cache.fetch(self.key, lambda: self._judge(report)), self.key, priority, "verdicts"
        )

    def _judge(self, report: Report) -> Judged:
        by_case: dict[int, dict[int, Ask]] = {}
        for pane, ask in enumerate(self.asks):
            if ask:
                by_case.setdefault(id(ask.subject.case), {})[pane] = ask
        return {
            pane: found for asks in by_case.values() for pane, found in self._together(asks, report).items()
        }

    def _together(self, asks: dict[int, Ask], report: Report) -> Judged:
        panes = list(asks)
        try:
            explanations = [self.results.explanation(ask, report) for ask in asks.values()]
            case = asks[panes[0]].subject.case
            found = verdicts(
                case,
                explanations,
                self.over,
                self.removal,
                seeds=self.seeds,
                both_removals=self.both_removals,
                progress=report,
            )
        except GlassgraphError as error:
            if len(asks) == 1:
                return {panes[0]: str(error)}
            # One pane's refusal must not cost the others their verdicts.
            return {pane: self._together({pane: ask}, report)[pane] for pane, ask in asks.items()}
        return {
            pane: replace(verdict, agreement={panes[at]: value for at, value in verdict.agreement.items()})
            for pane, verdict in zip(panes, found, strict=True)
        }
