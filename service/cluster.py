"""The server's side of several machines: it sends each part to the least busy worker, and watches it.

Each worker has a Celery queue of its own. So the server knows who holds a part and sends it to another if
that one falls silent, and a click can overtake a study inside the worker.
"""

import logging
import secrets
import threading
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from time import monotonic, sleep
from typing import cast

from kombu.exceptions import OperationalError
from redis import RedisError

from ..case import Case
from .cases import OpenCases
from .exchange import BEAT_SECONDS, SILENCE_MS, TASK, Exchange, Order, Outcome, key
from .jobs import Busy, Cancelled, Priority, Report, Result
from .precedence import clicking
from .sealing import pack
from .workers import Part, Workers, run_here

ATTEMPTS = 3
PATIENCE_SECONDS = 15.0
"""How long a part waits for Redis or a first worker to come back."""

logger = logging.getLogger(__name__)


def identity(case: Case) -> tuple[str, list[float]]:
    return case.portable_fingerprint, case.predict(case.default_index).flatten().tolist()


class Cluster(Workers):
    def __init__(self, exchange: Exchange, cases: OpenCases) -> None:
        self._exchange, self._cases = exchange, cases
        self._load: Counter[str] = Counter()
        self._lock = threading.Lock()

    def count(self, case: Case) -> int:
        with suppress(RedisError):
            if self._name(case) is not None:
                return max(len(self._exchange.workers()[0]), 1)
        return 1

    def run(
        self, case: Case, part: Part[Result], report: Report, label: str, priority: Priority = "long"
    ) -> Result:
        name = self._name(case)
        if name is not None:
            with clicking(False):
                outcome = self._place(Order(name, *identity(case), pack(part), label, priority), report)
            if outcome.state == "failed":
                raise outcome.content
            if outcome.state == "done":
                return cast(Result, outcome.content)
            logger.warning("No worker can run %r of %r, so the server does. %s", label, name, outcome.content)
        return run_here(case, part, report, label)

    def map(self, case: Case, parts: Sequence[Part[Result]], report: Report, label: str) -> list[Result]:
        fractions, stopped = [0.0] * len(parts), threading.Event()

        def run(number: int) -> Result:
            def note(fraction: float) -> None:
                if stopped.is_set():
                    raise Cancelled
                fractions[number] = fraction

            note(0.0)
            result = self.run(case, parts[number], note, f"{label}, part {number + 1} of {len(parts)}")
            fractions[number] = 1.0
            return result

        with ThreadPoolExecutor(self.count(case), "glassgraph-part") as pool:
            futures = [pool.submit(run, number) for number in range(len(parts))]
            try:
                while True:
                    done, pending = wait(futures, BEAT_SECONDS, FIRST_EXCEPTION)
                    results = [future.result() for future in futures if future in done]
                    if not pending:
                        return results
                    report(sum(fractions) / len(parts))
            finally:
                stopped.set()

    def close(self) -> None:
        self._exchange.celery.close()

    def _name(self, case: Case) -> str | None:
        """None for a case that is not on offer, such as a graph that a visitor has edited."""
        return next((name for name, offer in self._cases.offers.items() if offer.case is case), None)

    def _place(self, order: Order, report: Report) -> Outcome:
        refusals: dict[str, Outcome] = {}
        lost: list[str] = []
        while len(lost) < ATTEMPTS:
            devices = self._wait_for_workers(report)
            able = [worker for worker in devices if worker not in refusals]
            if not able:
                return next(iter(refusals.values()))
            with self._lock:
                worker = min(able, key=lambda name: (name in lost, self._load[name]))
                self._load[worker] += 1
            started = monotonic()
            try:
                outcome = self._attempt(order, worker, report)
            finally:
                with self._lock:
                    self._load -= Counter([worker])
            if outcome is None:
                logger.warning("Lost %r of %r on %s", order.label, order.case, worker)
                lost.append(worker)
            elif outcome.state == "foreign":
                refusals[worker] = outcome
            else:
                where = f"{devices[worker]} of {worker}"
                logger.info(
                    "Ran %r of %r on %s in %.3f s", order.label, order.case, where, monotonic() - started
                )
                return outcome
        raise Busy(
            f"This job was lost {ATTEMPTS} times, as its worker or Redis stopped. "
            "It may need more memory than the workers have: see their logs."
        )

    def _wait_for_workers(self, report: Report) -> dict[str, str]:
        deadline = monotonic() + PATIENCE_SECONDS
        while True:
            try:
                devices, faults = self._exchange.workers()
                if devices:
                    return devices
                problem = " ".join(["No worker is ready.", *faults, "Start one with `glassgraph worker`."])
            except RedisError as error:
                logger.debug("Redis: %s", error)
                problem = (
                    f"Redis cannot be used ({type(error).__name__}). "
                    "Check that it runs, and GLASSGRAPH_REDIS_URL."
                )
            if monotonic() > deadline:
                raise Busy(problem)
            report(0.0)
            sleep(BEAT_SECONDS)

    def _attempt(self, order: Order, worker: str, report: Report) -> Outcome | None:
        """None if the part was lost."""
        exchange, ticket = self._exchange, secrets.token_hex(16)
        wanted, progress, outcome = (key(kind, ticket) for kind in ("wanted", "progress", "outcome"))
        try:
            with exchange.redis.pipeline() as pipe:
                pipe.set(wanted, exchange.sealed(wanted, order), px=SILENCE_MS)
                pipe.set(progress, 0, px=SILENCE_MS).execute()
            exchange.celery.send_task(TASK, (ticket,), queue=key("queue", worker))
            while not (found := exchange.redis.blpop([outcome], BEAT_SECONDS)):
                with exchange.redis.pipeline() as pipe:
                    held, fraction = pipe.pexpire(wanted, SILENCE_MS).get(progress).execute()
                if not held or fraction is None:
                    return None
                report(float(fraction))
            return cast(Outcome | None, exchange.opened(outcome, found[1]))
        except (RedisError, OperationalError) as error:
            logger.warning("Redis: %s", error)
            return None
        finally:
            with suppress(RedisError):
                exchange.redis.delete(wanted, progress, outcome)
