"""What every request passes through: the guard, the limits, errors without tracebacks, and the headers."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from dash import Dash
from flask import Response, g, jsonify, request
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from ..errors import GlassgraphError
from ..service.jobs import Busy, Fault, UnknownJob, message_for
from ..service.precedence import clicking
from ..settings import Settings
from .guard import Guard

SMALL_REQUEST_BYTES = 4 * 2**20
# A notebook on this machine shows the page in a frame.
NOTEBOOKS = "http://localhost:* http://127.0.0.1:* vscode-webview: vscode-file:"


def most_requests(settings: Settings) -> int:
    """How many may be computing at once. A click sends several."""
    return 2 * settings.queue_limit + 8


def most_bytes(settings: Settings) -> int:
    """An upload arrives in base64."""
    return SMALL_REQUEST_BYTES + (0 if settings.read_only else settings.upload_mb * 2**20 * 4 // 3)


def protect(app: Dash, settings: Settings, token: str | None) -> None:
    """Call this last: the policy lists the inline scripts that the app has by now."""
    server, room = app.server, threading.BoundedSemaphore(most_requests(settings))
    server.debug = False
    server.config["MAX_CONTENT_LENGTH"] = most_bytes(settings)
    headers = {
        "Content-Security-Policy": (
            f"default-src 'self'; script-src 'self' {' '.join(app.csp_hashes())}; "
            "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; font-src 'self' data:; "
            f"object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'self' {NOTEBOOKS}"
        ),
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
    }

    @contextmanager
    def admitted() -> Iterator[None]:
        if not room.acquire(blocking=False):
            raise Busy
        try:
            with clicking():
                yield
        finally:
            room.release()

    def admit() -> None:
        if request.method == "POST":
            g.admission = ExitStack()
            g.admission.enter_context(admitted())

    def add_headers(response: Response) -> Response:
        response.headers.update(headers)
        if token is not None:
            # A proxy's cache would hand the answer to visitors without the token.
            response.cache_control.public, response.cache_control.private = False, True
        return response

    server.before_request_funcs[None][:0] = [Guard(token, settings.hosts, settings.prefix).check, admit]
    server.teardown_request(lambda _: g.pop("admission", ExitStack()).close())
    server.after_request(add_headers)
    server.register_error_handler(Exception, _explain_failure)


def _explain_failure(error: Exception) -> Response:
    if isinstance(error, RequestEntityTooLarge):
        status, message = 413, f"The request is larger than the {request.max_content_length:,} bytes allowed."
    elif isinstance(error, HTTPException):
        status, message = error.code or 500, str(error.description)
    else:
        statuses = {Busy: 503, UnknownJob: 404, Fault: 500, GlassgraphError: 400, Exception: 500}
        status, message = (
            next(v for kind, v in statuses.items() if isinstance(error, kind)),
            message_for(error),
        )
    response = jsonify(error=message)
    response.status_code = status
    response.headers.update({503: {"Retry-After": "1"}, 401: {"WWW-Authenticate": "Bearer"}}.get(status, {}))
    return response
