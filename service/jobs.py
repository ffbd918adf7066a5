"""The job interface: submit work, ask for its progress, cancel it.

Each priority has its own threads and its own bounded queue, so a click never waits behind a study. Identical
requests share one run, which stops only when all who asked for it have cancelled.
"""

import logging
import secrets
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Generic, Literal, TypeVar, cast

from ..errors import GlassgraphError
from .precedence import clicking, courtesy

Result = TypeVar("Result")
Report = Callable[[float], None]
"""Work calls this between steps with the fraction done. It raises once the job is cancelled."""
State = Literal["queued", "running", "done", "failed", "cancelled"]
Priority = Literal["click", "slow", "long"]
"""Up to about a second; an optimisation that someone watches; a study or a training."""

THREADS: Mapping[Priority, int] = {"click": 4, "slow": 2, "long": 2}
MOST_KEPT = 256
KEPT_SECONDS = 3600

logger = logging.getLogger(__name__)


class Cancelled(BaseException):
    """Unwinds a cancelled job. It is no `Exception`, so that no fallback in the work can swallow it."""


class Busy(GlassgraphError):
    """Nothing is wrong with the request, and it may work later."""

    def __init__(self, message: str = "The server is busy. Try again in a moment.") -> None:
        super().__init__(message)


class UnknownJob(GlassgraphError):
    pass


class Fault(GlassgraphError):
    """A job failed unexpectedly, and the log has the traceback."""


def message_for(error: BaseException) -> str:
    """What to tell the user. Anything but a refusal is a fault, whose traceback goes to the log only."""
    if isinstance(error, GlassgraphError):
        return str(error)
    logger.error("Unexpected failure", exc_info=error)
    return f"This failed unexpectedly ({type(error).__name__}). The server's log has the details."


@dataclass(frozen=True)
class Progress:
    state: State
    fraction: float
    message: str | None = None

    @property
    def finished(self) -> bool:
        return self.state not in ("queued", "running")


@dataclass(frozen=True)
class Task(Generic[Result]):
    work: Callable[[Report], Result]
    key: str | None = None
    """Unfinished tasks with one key are computed once."""
    priority: Priority = "click"
    label: str = "a job"
    """What the log calls it."""


@dataclass(eq=False)
class _Run:
    """One computation. `changed` guards it, and the queue's tables too."""

    changed: threading.Condition
    progress: Progress = Progress("queued", 0.0)
    result: object = None
    failure: type[GlassgraphError] = Busy
    followers: int = 0
    since: float = field(default_factory=monotonic)
    """When it was queued and, once it has finished, when that was."""

    @property
    def wanted(self) -> bool:
        return self.followers > 0 and not self.progress.finished

    def finish(self, progress: Progress) -> None:
        with self.changed:
            if not self.progress.finished:
                self.progress, self.since = progress, monotonic()
                self.changed.notify_all()


class Job(Generic[Result]):
    """One submitter's claim on a run."""

    def __init__(self, run: _Run) -> None:
        self.id = secrets.token_urlsafe(16)
        """Cannot be guessed: whoever knows it may read and cancel the job."""
        self._run = run
        self._cancelled: Progress | None = None
        run.followers += 1

    @classmethod
    def refused(cls, message: str) -> "Job[Result]":
        return cls(_Run(threading.Condition(), Progress("failed", 0.0, message)))

    def progress(self) -> Progress:
        return self._cancelled or self._run.progress

    def cancel(self) -> None:
        """Stop the work at its next report, unless others wait for it. A finished job keeps its result."""
        with self._run.changed:
            if not self.progress().finished:
                self._cancelled = Progress("cancelled", self._run.progress.fraction, "Cancelled.")
                self._run.followers -= 1
                self._run.changed.notify_all()

    def wait(self, timeout: float | None = None) -> Progress:
        with clicking(False), self._run.changed:
            self._run.changed.wait_for(lambda: self.progress().finished, timeout)
        return self.progress()

    def result(self) -> Result:
        """Wait for the result. A job that failed or was cancelled raises."""
        progress = self.wait()
        if progress.state != "done":
            raise self._run.failure(str(progress.message))
        return cast(Result, self._run.result)


class JobQueue:
    """Runs jobs on threads, which share the open models and, unlike forked processes, the GPU."""

    def __init__(self, limit: int = 64, threads: Mapping[Priority, int] = THREADS) -> None:
        """`limit` is how many unfinished runs each priority may have."""
        self._limit = limit
        self._pools = {
            name: ThreadPoolExecutor(count, f"glassgraph-{name}") for name, count in threads.items()
        }
        self._runs: dict[Priority, dict[object, _Run]] = {name: {} for name in threads}
        self._findable: dict[str, tuple[Job[Any], float]] = {}
        self._changed = threading.Condition()
        self._working = 0
        self._closed = False

    def submit(self, work: Task[Result] | Callable[[Report], Result]) -> Job[Result]:
        """Raises `Busy` past the limit."""
        task = work if isinstance(work, Task) else Task(work)
        with self._changed:
            if self._closed:
                raise Busy("The server is shutting down. Try again when it is back.")
            self._forget_old()
            runs, key = self._runs[task.priority], task.key or object()
            if key not in runs:
                if len(runs) >= self._limit:
                    raise Busy
                runs[key] = _Run(self._changed)
                self._pools[task.priority].submit(self._carry_out, task, runs[key])
            return Job(runs[key])

    def keep(self, job: Job[Any], seconds: float = KEPT_SECONDS) -> None:
        """For whoever gives out a job's id: makes it findable, until `seconds` after its end."""
        with self._changed:
            self._findable[job.id] = job, seconds

    def find(self, job_id: object) -> Job[Any]:
        """The job whose id a browser sent."""
        found = self._findable.get(job_id) if isinstance(job_id, str) else None
        if found is None:
            raise UnknownJob("That job is no longer known, perhaps as the server restarted. Start it again.")
        return found[0]

    def close(self, patience: float = 0) -> bool:
        """Cancel everything. True if all work has stopped within `patience` seconds."""
        with self._changed:
            self._closed = True
            for runs in self._runs.values():
                for run in runs.values():
                    run.finish(Progress("cancelled", run.progress.fraction, "The server was shut down."))
            for pool in self._pools.values():
                pool.shutdown(wait=False, cancel_futures=True)
            return self._changed.wait_for(lambda: not self._working, patience)

    def _forget_old(self) -> None:
        for priority, runs in self._runs.items():
            self._runs[priority] = {key: run for key, run in runs.items() if run.wanted}
        ends = [(j._run.since + kept, j.id) for j, kept in self._findable.values() if j.progress().finished]
        for rank, (end, job_id) in enumerate(sorted(ends, reverse=True)):
            if rank >= MOST_KEPT or end <= monotonic():
                del self._findable[job_id]

    def _carry_out(self, task: Task[Any], run: _Run) -> None:
        urgent, stand_aside = task.priority == "click", courtesy()

        def report(fraction: float) -> None:
            if not urgent:
                stand_aside()
            with self._changed:
                if not run.wanted:
                    raise Cancelled
                run.progress = Progress("running", min(max(float(fraction), 0.0), 1.0))

        queued, started = run.since, monotonic()
        with self._changed:
            self._working += 1
        try:
            with clicking(urgent):
                report(0.0)
                run.result = task.work(report)
            outcome = Progress("done", 1.0)
        except Cancelled:
            outcome = Progress("cancelled", run.progress.fraction, "Cancelled.")
        except BaseException as error:  # A user's method may call `sys.exit`; no one is left waiting.
            run.failure = next(
                (kind for kind in (Busy, Fault, GlassgraphError) if isinstance(error, kind)), Fault
            )
            outcome = Progress("failed", run.progress.fraction, message_for(error))
        logger.log(
            logging.DEBUG if urgent and outcome.state != "failed" else logging.INFO,
            "Job %r %s after %.2f s, and %.2f s in the queue",
            task.label,
            outcome.state,
            monotonic() - started,
            started - queued,
        )
        with self._changed:
            self._working -= 1
            run.finish(outcome)
            self._changed.notify_all()
