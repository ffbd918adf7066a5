"""The one object that the dashboard talks to."""

import logging
from collections.abc import Mapping, Sequence

from ..case import Case
from ..errors import GlassgraphError
from ..explanation import Explanation
from ..settings import Settings, read_settings
from .cache import ResultCache
from .cases import OpenCases
from .jobs import THREADS, JobQueue, Priority, Task
from .process import require_celery
from .results import Results
from .scene import Request, Scene, build_scene
from .stores import FileStore
from .subject import Subject
from .tabs import TabJobs
from .view import View
from .workers import Workers

CLUSTER_THREADS: Mapping[Priority, int] = {**THREADS, "click": 16, "slow": 8}
"""These mostly wait for workers."""

logger = logging.getLogger(__name__)


def _cache_in_files(settings: Settings) -> ResultCache:
    try:
        return ResultCache(
            FileStore(settings.cache, settings.cache_mb * 2**20) if settings.cache_mb else None
        )
    except OSError as error:
        logger.warning("Results are cached in memory only, since %s: %s", settings.cache, error.strerror)
        return ResultCache()


def _cluster(settings: Settings, cases: OpenCases) -> tuple[Workers, ResultCache]:
    require_celery()
    from .cluster import Cluster
    from .exchange import Exchange, RedisStore

    exchange = Exchange(settings)
    store = RedisStore(exchange, settings.cache_mb * 2**20)
    return Cluster(exchange, cases), ResultCache(store, exchange.secret)


class Service:
    def __init__(
        self, cases: Sequence[Case | str] = (), cache: ResultCache | None = None, *, deployed: bool = False
    ) -> None:
        """Only a deployed service uses the file cache, Redis and the workers that the settings name."""
        self.settings = read_settings()
        self.cases = OpenCases(cases)
        self.workers, threads = Workers(), THREADS
        if deployed and self.settings.redis_url:
            self.workers, cache = _cluster(self.settings, self.cases)
            threads = CLUSTER_THREADS
        elif deployed:
            cache = _cache_in_files(self.settings)
        self.results = Results(cache or ResultCache(), self.workers)
        self.jobs = JobQueue(self.settings.queue_limit, threads)
        self._tabs: TabJobs[Explanation] = TabJobs(self.jobs)

    def subject(self, sent: object) -> Subject:
        """Checks a view that a browser sent, as a mapping or as an address's query."""
        view = View.read(sent)
        name = view.case or self.cases.default
        return Subject.of(self.cases.open(name), view.model_copy(update={"case": name}))

    def scene(self, sent: object, request: Request) -> Scene:
        return build_scene(self.subject(sent), request, self.results, self._tabs, self.subject)

    def warm_up(self) -> None:
        """Opens the first case while a browser is still loading the page. It downloads nothing."""
        if (offer := self.cases.offers[self.cases.default]).at_hand():
            self.jobs.submit(Task(lambda _: offer.open().fingerprint, label="opening a case"))

    def require_writable(self, action: str) -> None:
        """Call before anything that stores, such as `require_writable("Uploading")`."""
        if self.settings.read_only:
            raise GlassgraphError(
                f"{action} is turned off: this server is read-only. Run your own Glassgraph."
            )

    def close(self) -> None:
        self.jobs.close()
        self.workers.close()
