"""Where the heavy part of a job runs: here, or with `GLASSGRAPH_REDIS_URL` on Celery workers."""

import logging
from collections.abc import Callable, Sequence
from time import monotonic

from ..case import Case
from .jobs import Priority, Report, Result

Part = Callable[[Case, Report], Result]
"""Can be pickled, like its result: a module's function, or a `partial` of one. It holds no `Case`."""

logger = logging.getLogger(__name__)


def run_here(case: Case, part: Part[Result], report: Report, label: str) -> Result:
    started = monotonic()
    result = part(case, report)
    logger.info("Ran %r of %r on %s in %.3f s", label, case.name, case.device, monotonic() - started)
    return result


class Workers:
    """Runs parts in the calling thread. `cluster.Cluster` sends them to other processes."""

    def count(self, case: Case) -> int:
        """How many parts of work on this case can run at once."""
        return 1

    def run(
        self, case: Case, part: Part[Result], report: Report, label: str, priority: Priority = "long"
    ) -> Result:
        return run_here(case, part, report, label)

    def map(self, case: Case, parts: Sequence[Part[Result]], report: Report, label: str) -> list[Result]:
        """Each part's result, in order. `report` gets the fraction of the whole."""

        def run(done: int) -> Result:
            report(done / len(parts))
            return self.run(
                case,
                parts[done],
                lambda fraction: report((done + fraction) / len(parts)),
                f"{label}, part {done + 1} of {len(parts)}",
            )

        return [run(done) for done in range(len(parts))]

    def close(self) -> None:
        """There is nothing to release here."""
