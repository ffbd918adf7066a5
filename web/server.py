"""The dashboard on waitress."""

import logging
import secrets
import signal
import socket
import threading
from collections.abc import Callable
from html import escape
from ipaddress import ip_address
from time import sleep
from typing import Any
from urllib.parse import urlencode

import waitress
from dash import Dash
from waitress import wasyncore
from waitress.task import ThreadedTaskDispatcher

from ..errors import GlassgraphError
from ..service.allocator import keep_memory_level
from ..service.process import start_logging
from ..service.service import Service
from ..settings import Settings
from .guard import is_loopback
from .protection import most_bytes, most_requests

SPARE_THREADS = 8
"""Free to say "busy", and to answer for the server's health, when all the others compute."""
MOST_CONNECTIONS = 800

logger = logging.getLogger(__name__)


def token_for(address: str, settings: Settings) -> str | None:
    """A server that others can reach, directly or under a proxy's name, always has one."""
    private = is_loopback(address) and not settings.hosts
    return settings.token or (None if private else secrets.token_urlsafe(24))


class _Dispatcher(ThreadedTaskDispatcher):  # type: ignore[misc]
    """Starts a thread only when all others are in use: torch keeps buffers and helpers for each one."""

    def __init__(self, most_threads: int) -> None:
        super().__init__()
        self._most_threads = most_threads

    def add_task(self, task: object) -> None:
        if self.active_count + len(self.queue) >= len(self.threads) < self._most_threads:
            self.set_thread_count(len(self.threads) + 1)
        super().add_task(task)

    def shutdown(self) -> None:
        self._most_threads = 0
        super().shutdown()


class Server:
    """It listens from the start, and answers once `run` or `start` is called."""

    def __init__(
        self, service: Service, create_app: Callable[[Service, str | None], Dash], host: str, port: int
    ) -> None:
        self.service, settings = service, service.settings
        listener = _listen(host, port)
        address, port = listener.getsockname()[:2]
        self.token = token_for(address, settings)
        # One click sends a burst of requests, and waitress warns whenever one has to wait.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self._sockets: dict[int, Any] = {}
        self._waitress = waitress.create_server(
            create_app(service, self.token).server,
            map=self._sockets,
            sockets=[listener],
            _dispatcher=_Dispatcher(most_requests(settings) + SPARE_THREADS),
            connection_limit=MOST_CONNECTIONS,
            asyncore_use_poll=True,
            max_request_body_size=most_bytes(settings),
            recv_bytes=2**18,
            clear_untrusted_proxy_headers=False,
            ident=None,
        )
        name = "localhost" if ip_address(address).is_unspecified else address
        self.url = f"http://{f'[{name}]' if ':' in name else name}:{port}{settings.prefix}"
        self.link = self.url + (f"?{urlencode({'token': self.token})}" if self.token else "")
        """The address with the token, if one is needed."""
        self._thread = threading.Thread(target=self._waitress.run, name="glassgraph-server", daemon=True)

    def _announce(self) -> None:
        """A token that was given stays out of the output, which often ends in a log."""
        print(f"Glassgraph is at {self.url if self.service.settings.token else self.link}", flush=True)

    def run(self) -> None:
        """Serve until interrupted, or until SIGTERM. Requests under way are answered first."""
        start_logging(self.service.settings)
        keep_memory_level()
        in_charge = threading.current_thread() is threading.main_thread()
        before = signal.signal(signal.SIGTERM, signal.default_int_handler) if in_charge else None
        try:
            self.start()
            # In steps, since Windows cannot interrupt a wait without end.
            while self._thread.is_alive():
                sleep(0.5)
        except KeyboardInterrupt:
            logger.info("Shutting down")
        finally:
            if before is not None:
                signal.signal(signal.SIGTERM, before)
            self.stop()

    def start(self) -> None:
        self._thread.start()
        self.service.warm_up()
        self._announce()

    def stop(self) -> None:
        """Cancel all jobs, and free the port."""
        self.service.close()
        if self._thread.is_alive():
            self._waitress.task_dispatcher.shutdown()
            # Only the serving thread may close the sockets that it waits on.
            self._waitress.trigger.pull_trigger(lambda: wasyncore.close_all(self._sockets))
            self._thread.join()

    def _repr_html_(self) -> str:
        return f'<iframe src="{escape(self.link)}" width="100%" height="960" style="border: 0"></iframe>'


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise GlassgraphError(f"There is no port {port}. Choose one from 1 to 65535, or 0 for any free one.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise GlassgraphError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another host or port."
        ) from None
