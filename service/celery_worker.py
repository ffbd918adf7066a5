"""A worker: it opens the same cases as the server, and runs the parts that the server sends it."""

import logging
import os
import pickle
import secrets
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import torch
from celery import bootsteps, signals
from redis import RedisError

from ..case import Case
from ..errors import GlassgraphError
from ..settings import Settings
from .cache import code_version
from .cases import OpenCases
from .cluster import identity
from .exchange import BEAT_SECONDS, SILENCE_MS, TASK, Exchange, Order, Outcome, key
from .jobs import Busy, JobQueue, Report, Task, message_for
from .workers import run_here

CARD_SECONDS = 1.0
WATCHING_THREADS = 128
"""Celery's threads only watch; the job queue's compute."""

logger = logging.getLogger(__name__)


def _while_listening(listening: threading.Event) -> type:
    """After a long outage Celery takes a while to reconnect, and until then no part should be sent here."""

    class Listening(bootsteps.StartStopStep):  # type: ignore[misc]
        requires = ("celery.worker.consumer.tasks:Tasks",)

        def start(self, _: object) -> None:
            listening.set()

        def stop(self, _: object) -> None:
            listening.clear()

    return Listening


class Worker:
    def __init__(self, cases: Sequence[Case | str], settings: Settings) -> None:
        code_version()
        self.name = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self.device = torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"
        self._exchange = Exchange(settings)
        self._cases = OpenCases(cases)
        self.jobs = JobQueue(WATCHING_THREADS)
        self._listening, self._stopping = threading.Event(), threading.Event()

    def run(self) -> None:
        """Work until SIGTERM or an interrupt. The server gives unfinished parts to other workers."""
        celery = self._exchange.celery
        celery.task(name=TASK, shared=False)(self._watch)
        celery.steps["consumer"].add(_while_listening(self._listening))
        threading.Thread(target=self._show_card, name="glassgraph-card", daemon=True).start()
        signals.worker_ready.connect(
            lambda **_: logger.info("Worker %s is ready, on %s", self.name, self.device), weak=False
        )
        signals.worker_shutting_down.connect(lambda **_: self._stopping.set(), weak=False)
        # With a receiver here, Celery leaves logging as it is.
        signals.setup_logging.connect(lambda **_: None, weak=False)
        try:
            celery.Worker(
                hostname=self.name,
                queues=[key("queue", self.name)],
                pool_cls="threads",
                concurrency=WATCHING_THREADS,
                quiet=True,
                without_gossip=True,
                without_mingle=True,
                without_heartbeat=True,
            ).start()
        finally:
            self._stopping.set()
            self._withdraw()

    def _show_card(self) -> None:
        while not self._stopping.is_set():
            if self._listening.wait(CARD_SECONDS):
                with suppress(RedisError):
                    self._exchange.show_card(self.name, self.device)
            self._stopping.wait(CARD_SECONDS)
        self._withdraw()

    def _withdraw(self) -> None:
        with suppress(RedisError):
            self._exchange.remove_card(self.name)

    def _watch(self, ticket: str) -> None:
        """Runs one part for as long as the server wants it, and says that this worker is alive."""
        exchange = self._exchange
        wanted, progress, outcome = (key(kind, ticket) for kind in ("wanted", "progress", "outcome"))
        with suppress(RedisError, Busy):
            order: Order | None = exchange.opened(wanted, exchange.redis.get(wanted))
            if order is None:
                return
            task = Task(partial(self._carry_out, order, outcome), None, order.priority, order.label)
            job = self.jobs.submit(task)
            try:
                while not job.wait(BEAT_SECONDS).finished:
                    if self._stopping.is_set():
                        self._withdraw()
                        exchange.redis.delete(progress)
                        return
                    with exchange.redis.pipeline() as pipe:
                        pipe.set(progress, job.progress().fraction, px=SILENCE_MS, xx=True).exists(wanted)
                        if not all(pipe.execute()):
                            return
                try:
                    sealed = job.result()
                except GlassgraphError as error:
                    sealed = exchange.sealed(outcome, Outcome("failed", error))
                with exchange.redis.pipeline() as pipe:
                    pipe.rpush(outcome, sealed).pexpire(outcome, SILENCE_MS).execute()
            finally:
                job.cancel()

    def _carry_out(self, order: Order, name: str, report: Report) -> bytes:
        try:
            case, part = self._same_case(order), pickle.loads(order.part)
        except (GlassgraphError, ImportError, AttributeError) as error:
            return self._exchange.sealed(name, Outcome("foreign", message_for(error)))
        return self._exchange.sealed(name, Outcome("done", run_here(case, part, report, order.label)))

    def _same_case(self, order: Order) -> Case:
        case = self._cases.open(order.case)
        fingerprint, prediction = identity(case)
        if fingerprint != order.fingerprint or not np.allclose(prediction, order.prediction, 1e-3, 1e-3):
            raise GlassgraphError(f"On {self.name}, {order.case!r} has other weights or data.")
        return case
