"""The start and the end of a server's or a worker's process."""

import logging
import os
from importlib.util import find_spec

from ..errors import GlassgraphError
from ..settings import Settings
from .jobs import JobQueue

GRACE_SECONDS = 5


def start_logging(settings: Settings) -> None:
    """To standard error, unless the program has set up logging itself."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("glassgraph").setLevel(settings.log_level.upper())


def require_celery() -> None:
    if not all(map(find_spec, ("celery", "redis"))):
        raise GlassgraphError(
            "GLASSGRAPH_REDIS_URL is set, but Celery and its Redis client are not installed. "
            "Install Glassgraph with the extra `cluster`, or unset the variable."
        )


def exit_if_stuck(jobs: JobQueue) -> None:
    """Python would wait at exit for a job that never reports. Whatever a job stores, it stores atomically."""
    if not jobs.close(GRACE_SECONDS):
        logging.getLogger(__name__).warning("A job did not stop within %d s, and is abandoned", GRACE_SECONDS)
        os._exit(1)
