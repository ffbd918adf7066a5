"""`glassgraph worker`."""

from ..errors import GlassgraphError
from ..service.allocator import keep_memory_level
from .arguments import DataFile
from .serve import CaseNames, opened
from .waiting import importing


def worker(cases: CaseNames = None, data: DataFile = None) -> None:
    """Run jobs for a server, through Redis.

    Give it the same cases and GLASSGRAPH_REDIS_URL as the server. Start one for each GPU, chosen with
    CUDA_VISIBLE_DEVICES.
    """
    from ..service.process import exit_if_stuck, require_celery, start_logging
    from ..settings import read_settings

    settings = read_settings()
    if settings.redis_url is None:
        raise GlassgraphError("A worker needs Redis. Set GLASSGRAPH_REDIS_URL, as for the server.")
    require_celery()
    keep_memory_level()
    with importing():
        from ..service.celery_worker import Worker

    start_logging(settings)
    running = Worker(opened(cases, data), settings)
    try:
        running.run()
    finally:
        exit_if_stuck(running.jobs)
