"""Who may ask.

With no token, only a browser on this machine may: the request must come from loopback, through no proxy, and
name a loopback host, which defeats DNS rebinding. With a token, everyone who shows it may. Either way,
other sites' pages may not send requests.
"""

import hashlib
import hmac
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from ipaddress import ip_address
from urllib.parse import urlencode, urlsplit

from flask import Response, redirect, request
from werkzeug.exceptions import Forbidden, Unauthorized
from werkzeug.wrappers import Response as AnyResponse

COOKIE_SECONDS = 30 * 24 * 3600
PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP")
SIGN_IN = """<!DOCTYPE html><html lang="en"><title>Glassgraph</title>
<form style="font: 15px system-ui; max-width: 28em; margin: 20vh auto"><h1>Glassgraph</h1>
<p>{message} The server prints its token when it starts, unless GLASSGRAPH_TOKEN sets one.</p>
{view}<label>Token <input name="token" type="password" autofocus required></label> <button>Open</button>
</form></html>"""


def is_loopback(host: str | None) -> bool:
    try:
        address = ip_address(host or "")
    except ValueError:
        return host == "localhost"
    return bool((getattr(address, "ipv4_mapped", None) or address).is_loopback)


def _host_name(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _digest(purpose: str, token: str) -> str:
    return hashlib.sha256(f"{purpose} {token}".encode(errors="replace")).hexdigest()


@dataclass(frozen=True)
class Guard:
    token: str | None
    hosts: Sequence[str]
    prefix: str

    def check(self) -> AnyResponse | None:
        """Runs before every request. An answer from here takes the place of the route's."""
        if request.path in ("/healthz", f"{self.prefix}healthz"):
            return Response("OK", mimetype="text/plain")
        host = request.headers.get("Host", "").lower()
        self._check_host(host)
        self._check_origin(host)
        return None if self.token is None else self._check_token(self.token)

    def _check_host(self, host: str) -> None:
        name = _host_name(host)
        if self.token is None:
            proxied = any(header in request.headers for header in PROXY_HEADERS)
            if proxied or not is_loopback(name) or not is_loopback(request.remote_addr):
                raise Forbidden(
                    "This server answers only its own machine, as localhost or 127.0.0.1. "
                    "To reach it otherwise, start it with GLASSGRAPH_TOKEN set."
                )
        elif self.hosts and not (is_loopback(name) or name in self.hosts or host in self.hosts):
            raise Forbidden("This server does not go by that name. Add the name to GLASSGRAPH_HOSTS.")

    def _check_origin(self, host: str) -> None:
        """Another port is another site here: on a shared machine, it may be another person's."""
        origin = request.headers.get("Origin")
        if origin is not None:
            allowed = origin.lower().partition("://")[2] in (host, *self.hosts)
        else:
            followed_link = request.method == "GET" and request.path in (self.prefix, self.prefix[:-1])
            site = request.headers.get("Sec-Fetch-Site", "none")
            allowed = followed_link or site in ("same-origin", "none")
        if not allowed:
            raise Forbidden(
                "Another site's page may not use this server. "
                "Behind a proxy, pass on the Host header or set GLASSGRAPH_HOSTS."
            )

    def _check_token(self, token: str) -> AnyResponse | None:
        # Cookies ignore the port, so each token has a cookie of its own.
        cookie, proof = f"glassgraph-{_digest('name', token)[:8]}", _digest("proof", token)
        typed = request.args.get("token") if request.method == "GET" else None
        view = [(name, value) for name, value in request.args.items(multi=True) if name != "token"]

        def is_token(shown: str | None) -> bool:
            return shown is not None and hmac.compare_digest(_digest("proof", shown.strip()), proof)

        if is_token(typed):
            # The token leaves the address at once, since people share addresses.
            answer = redirect(self.prefix + (f"?{urlencode(view, safe=',')}" if view else ""), 303)
            secure = request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"
            answer.set_cookie(
                cookie, proof, COOKIE_SECONDS, path=self.prefix, secure=secure, httponly=True, samesite="Lax"
            )
            return answer
        if hmac.compare_digest(request.cookies.get(cookie, "").encode(errors="replace"), proof.encode()):
            return None
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and is_token(bearer):
            return None
        if request.method == "GET" and request.path in (self.prefix, self.prefix[:-1]):
            fields = "".join(f'<input type="hidden" name="{escape(n)}" value="{escape(v)}">' for n, v in view)
            message = "Enter this server's token." if typed is None else "That is not this server's token."
            return Response(SIGN_IN.format(message=message, view=fields), 401, {"WWW-Authenticate": "Bearer"})
        raise Unauthorized(
            "The token is missing or has changed. Reload the page, or send `Authorization: Bearer TOKEN`."
        )
