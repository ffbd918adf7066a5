"""What the server and its workers keep in Redis, and how they reach it.

A worker shows a card while it lives. For each part, the server holds a `wanted` key and the worker a
`progress` key. All three expire within seconds unless renewed, so each side notices when the other, or
Redis's memory, is gone.
"""

import logging
import pickle
import secrets
import ssl
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any, Literal

from celery import Celery
from flask_caching.backends.rediscache import RedisCache
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from ..errors import GlassgraphError
from ..settings import Settings
from .cache import code_version
from .jobs import Priority
from .sealing import pack, seal, unseal
from .stores import Verbatim

SILENCE_MS = 6000
BEAT_SECONDS = 0.2
TIMEOUT_SECONDS = 3
CACHED_SECONDS = 7 * 24 * 3600
TASK = "glassgraph.part"
WORKERS = "glassgraph:workers"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Order:
    case: str
    fingerprint: str
    prediction: list[float]
    """At the default index. Devices differ in the last digits, so the fingerprint cannot cover it."""
    part: bytes
    """Packed apart, so that a worker can say if it does not know the function."""
    label: str
    priority: Priority


@dataclass(frozen=True)
class Outcome:
    state: Literal["done", "failed", "foreign"]
    """A worker calls an order foreign if it does not have the very same case, or the function."""
    content: Any
    """The result; the error; or why the order is foreign."""


def key(kind: str, name: str) -> str:
    return f"glassgraph:{kind}:{name}"


class Exchange:
    def __init__(self, settings: Settings) -> None:
        url = str(settings.redis_url)
        timeouts = {"socket_timeout": TIMEOUT_SECONDS, "socket_connect_timeout": TIMEOUT_SECONDS}
        try:
            self.redis: Any = Redis.from_url(url, retry=Retry(NoBackoff(), 0), **timeouts)
        except ValueError:
            raise GlassgraphError("GLASSGRAPH_REDIS_URL is not like redis://:password@host:6379/0.") from None
        self.secret = _shared_secret(settings)
        self.celery = Celery("glassgraph", broker=url, set_as_current=False)
        self.celery.conf.update(
            task_ignore_result=True,
            task_publish_retry=False,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            broker_transport_options=timeouts | {"max_retries": 0},
            broker_use_ssl={"ssl_cert_reqs": ssl.CERT_REQUIRED} if url.startswith("rediss") else None,
            worker_cancel_long_running_tasks_on_connection_loss=True,
            worker_enable_remote_control=False,
            worker_hijack_root_logger=False,
            worker_redirect_stdouts=False,
            worker_prefetch_multiplier=0,
        )

    def sealed(self, name: str, value: object) -> bytes:
        return seal(self.secret, name, pack(value))

    def opened(self, name: str, sealed: bytes | None) -> Any:
        content = None if sealed is None else unseal(self.secret, name, sealed)
        return None if content is None else pickle.loads(content)

    def show_card(self, worker: str, device: str) -> None:
        name = key("worker", worker)
        with self.redis.pipeline() as pipe:
            pipe.set(name, self.sealed(name, (code_version(), device)), px=SILENCE_MS)
            pipe.sadd(WORKERS, worker).execute()

    def remove_card(self, worker: str) -> None:
        """With the worker's own Celery queue."""
        queue = key("queue", worker)
        with self.redis.pipeline() as pipe:
            pipe.delete(key("worker", worker), queue, f"_kombu.binding.{queue}")
            pipe.srem(WORKERS, worker).execute()

    def workers(self) -> tuple[dict[str, str], list[str]]:
        """The device of each worker that can be used, and what is wrong with the others."""
        names = sorted(name.decode() for name in self.redis.smembers(WORKERS))
        usable, faults = {}, []
        for name, sealed in zip(names, self.redis.mget([key("worker", name) for name in names]), strict=True):
            card = self.opened(key("worker", name), sealed)
            if sealed is None:
                self.remove_card(name)
            elif card is None:
                faults.append(f"{name} has another GLASSGRAPH_SECRET.")
            elif card[0] != code_version():
                faults.append(f"{name} runs another release of Glassgraph, torch or PyG.")
            else:
                usable[name] = card[1]
        return usable, faults


class RedisStore(RedisCache):
    """While Redis is away, everything is a miss, and few requests wait to find that out."""

    serializer: Any = Verbatim()

    def __init__(self, exchange: Exchange, most_bytes: int) -> None:
        super().__init__(exchange.redis, default_timeout=CACHED_SECONDS, key_prefix=key("cache", ""))
        self._largest = most_bytes // 5
        self._away_until = 0.0

    def get(self, key: str) -> Any:
        return self._unless_away(super().get, key)

    def set(self, key: str, value: bytes, *_: Any, **__: Any) -> bool:
        return len(value) <= self._largest and bool(self._unless_away(super().set, key, value))

    def _unless_away(self, call: Any, *arguments: object) -> Any:
        if monotonic() >= self._away_until:
            try:
                return call(*arguments)
            except RedisError as error:
                logger.warning("The cache in Redis cannot be used: %s", error)
                self._away_until = monotonic() + TIMEOUT_SECONDS
        return None


def _shared_secret(settings: Settings) -> bytes:
    """Results travel as pickles, and whoever else can write to Redis must not be able to forge one."""
    if settings.secret:
        return settings.secret.encode()
    path = settings.home / "secret"
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f".secret-{secrets.token_hex(8)}")
            draft.touch(0o600)
            draft.write_text(secrets.token_urlsafe(32))
            # Of processes that start together, one link wins, and no one reads half a file.
            with suppress(FileExistsError):
                path.hardlink_to(draft)
            draft.unlink()
        return path.read_bytes().strip()
    except OSError as error:
        raise GlassgraphError(f"{path} cannot be used: {error.strerror}. Set GLASSGRAPH_SECRET.") from None
