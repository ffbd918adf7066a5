"""Which browser tab waits for which jobs, so that moving on cancels a tab's own work and no one else's."""

import threading
from collections.abc import Callable, Mapping
from typing import Generic

from .jobs import Busy, Job, JobQueue, Report, Result, Task

MOST_TABS = 256


class TabJobs(Generic[Result]):
    def __init__(self, queue: JobQueue) -> None:
        self._queue = queue
        self._tabs: dict[str, tuple[int, dict[str, Job[Result]]]] = {}
        self._lock = threading.Lock()

    def follow(
        self, tab: str, serial: int, wanted: Mapping[str, Task[Result] | Callable[[Report], Result]]
    ) -> dict[str, Job[Result]]:
        """The tab's job for each wanted key. Missing ones are started, and all its others cancelled.

        `serial` counts the tab's requests, and stays the same while it polls. A new request runs a cancelled
        or failed job again; a request that a newer one has overtaken changes nothing.
        """
        with self._lock:
            latest, held = self._tabs.get(tab, (serial, {}))
            if serial < latest:
                return {}
            jobs = {}
            for key, work in wanted.items():
                job = held.pop(key, None)
                if job is None or (serial > latest and job.progress().state in ("cancelled", "failed")):
                    job = self._start(work if isinstance(work, Task) else Task(work, key))
                jobs[key] = job
            abandoned = list(held.values())
            self._tabs.pop(tab, None)
            self._tabs[tab] = serial, jobs
            if len(self._tabs) > MOST_TABS:
                abandoned += self._tabs.pop(next(iter(self._tabs)))[1].values()
            for job in abandoned:
                job.cancel()
            return dict(jobs)

    def _start(self, task: Task[Result]) -> Job[Result]:
        try:
            return self._queue.submit(task)
        except Busy as busy:
            return Job.refused(str(busy))
