"""The job interface: submit work, ask for its progress, cancel it."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from ..errors import GlassgraphError

Result = TypeVar("Result")
Report = Callable[[float], None]
"""Work calls this between steps with the fraction done. It raises once the job is cancelled."""
State = Literal["queued", "running", "done", "failed", "cancelled"]

logger = logging.getLogger(__name__)


class Cancelled(BaseException):
    """Unwinds a cancelled job. It is no `Exception`, so that no fallback in the work can swallow it."""


def message_for(error: Exception) -> str:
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


class Job(Generic[Result]):
    """One piece of submitted work."""

    def __init__(self, pool: ThreadPoolExecutor, work: Callable[[Report], Result]) -> None:
        self._progress = Progress("queued", 0.0)
        self._cancelled = threading.Event()
        self._future: Future[Result] = pool.submit(self._run, work)

    def progress(self) -> Progress:
        if self._cancelled.is_set():
            return Progress("cancelled", self._progress.fraction, "Cancelled.")
        return self._progress

    def cancel(self) -> None:
        """Stop the work at its next report. A finished job keeps its result."""
        if not self._progress.finished:
            self._cancelled.set()

    def wait(self, timeout: float | None = None) -> Progress:
        if not self._cancelled.is_set():
            wait([self._future], timeout)
        return self.progress()

    def result(self) -> Result:
        """Wait for the result. A job that failed or was cancelled raises."""
        progress = self.wait()
        if progress.state != "done":
            raise GlassgraphError(progress.message)
        return self._future.result()

    def _run(self, work: Callable[[Report], Result]) -> Result:
        try:
            self._report(0.0)
            result = work(self._report)
        except Exception as error:
            self._progress = Progress("failed", self._progress.fraction, message_for(error))
            raise
        self._progress = Progress("done", 1.0)
        return result

    def _report(self, fraction: float) -> None:
        if self._cancelled.is_set():
            raise Cancelled
        self._progress = Progress("running", min(max(float(fraction), 0.0), 1.0))


class JobQueue:
    """Runs jobs on threads, which share the open models and, unlike forked processes, the GPU."""

    def __init__(self, workers: int = 4) -> None:
        self._pool = ThreadPoolExecutor(workers, thread_name_prefix="glassgraph-job")
        self._unfinished: list[Job[Any]] = []
        self._lock = threading.Lock()

    def submit(self, work: Callable[[Report], Result]) -> Job[Result]:
        job = Job(self._pool, work)
        with self._lock:
            self._unfinished = [old for old in self._unfinished if not old.progress().finished] + [job]
        return job

    def close(self) -> None:
        """Cancel everything, so that the process can exit without waiting for a long job."""
        with self._lock:
            for job in self._unfinished:
                job.cancel()
        self._pool.shutdown(wait=False)
