"""Times two ways of doing the same work, interleaved so that both meet the same machine."""

import ctypes
import gc
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch


def seconds(work: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def megabytes(line: str, process: int | str = "self") -> float:
    """From Linux's own account: `VmRSS` is the present size, and `VmHWM` the peak."""
    return int(re.findall(rf"{line}:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[0]) / 1024


def peak_growth(work: Callable[..., Any], *arguments: Any) -> float:
    """In megabytes. Freed memory is first given back, or the work would reuse it unseen."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    work(*arguments)
    return megabytes("VmHWM") - before


@dataclass(frozen=True)
class Race:
    name: str
    ours: float
    theirs: float
    goal: float | None
    """The least speed-up that is wanted."""

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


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
    gc.collect()  # Or the set-up's garbage stalls one side for 0.1 s.
    # In blocks, because each side would otherwise start from the caches that the other left.
    size, timed, totals = max(len(targets) // 12, 1), targets[1:], [0.0, 0.0]
    for start in range(0, len(timed), size):
        for side, work in enumerate((ours, theirs)):
            totals[side] += sum(seconds(work, target) for target in timed[start : start + size])
    return Race(name, totals[0] / len(timed), totals[1] / len(timed), goal)


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """In Markdown."""
    yield f"\n| {' | '.join(head)} |\n{'|---' * len(head)}|"
    yield from (f"| {' | '.join(map(str, row))} |" for row in rows)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.1f}" if value >= 0.995 else f"{value:.2f}"


def race_table(races: Iterable[Race]) -> Iterator[str]:
    def row(race: Race) -> list[str]:
        goal = "" if race.goal is None else f"{race.goal:.2g}×" + " (missed)" * (race.ratio < race.goal)
        return [race.name, figure(race.ours * 1e3), figure(race.theirs * 1e3), f"{figure(race.ratio)}×", goal]

    return table(["Work", "Glassgraph, ms", "Baseline, ms", "Speed-up", "Goal"], map(row, races))
