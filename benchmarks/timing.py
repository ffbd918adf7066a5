"""Times two ways of doing the same work, interleaved so that both meet the same machine."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch


def seconds(work: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


@dataclass(frozen=True)
class Race:
    name: str
    ours: float
    theirs: float
    goal: float | None
    """The least speed-up that is wanted."""

    def __str__(self) -> str:
        ratio = self.theirs / self.ours
        goal = "" if self.goal is None else f"{self.goal:.3g}×" + ("" if ratio >= self.goal else " (missed)")
        return f"| {self.name} | {self.ours * 1e3:.2f} | {self.theirs * 1e3:.2f} | {ratio:.1f}× | {goal} |"


HEADER = "| Work | Glassgraph, ms | Baseline, ms | Speed-up | Goal |\n|---|---|---|---|---|"


def race(
    name: str,
    ours: Callable[[Any], Any],
    theirs: Callable[[Any], Any],
    targets: Sequence[Any],
    goal: float | None = None,
) -> Race:
    """Mean times over `targets`. The first only warms both sides up, so no timed target was seen before."""
    ours(targets[0])
    theirs(targets[0])
    # In blocks, because each side would otherwise start from the caches that the other left.
    size, timed, totals = max(len(targets) // 12, 1), targets[1:], [0.0, 0.0]
    for start in range(0, len(timed), size):
        for side, work in enumerate((ours, theirs)):
            totals[side] += sum(seconds(work, target) for target in timed[start : start + size])
    return Race(name, totals[0] / len(timed), totals[1] / len(timed), goal)
