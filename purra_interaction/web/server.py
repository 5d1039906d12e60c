"""The inbox as a server of its own: one token, and uvicorn on a thread."""

import hmac
import socket
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from urllib.parse import quote

import uvicorn
from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import Response

from purra_interaction.api.store import ClarificationStore
from purra_interaction.domain.types.people import ALL_SCOPES, Person, SharedIdentity
from purra_interaction.errors import InvalidArgument
from purra_interaction.web.app import LOOPBACK, create_app
from purra_interaction.web.pages.routes import TheForm
from purra_interaction.web.paths import is_api, redirect
from purra_interaction.web.rendering import page

_GRACE = 5  # seconds, for responses that are under way


def token_app(
    store: ClarificationStore, token: str, name: str, hosts: Collection[str] = ()
) -> FastAPI:
    """An app in which anyone with the token acts as `name`, in every scope of the store."""
    person = SharedIdentity(name, ALL_SCOPES)
    # A browser sends a cookie to every port of a host, so it must not give the token away.
    session = hmac.new(_bytes(token), b"purra session", "sha256").hexdigest()

    async def authenticate(request: Request) -> Person | None:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return person if _same(bearer.strip(), token) else None
        cookie = request.cookies.get(_cookie(request), "")
        return person if _same(cookie, session) and not is_api(request) else None

    def admit(request: Request, given: str, target: str) -> Response:
        if not _same(given.strip(), token):
            return page(request, "sign_in.html", 401, path=target, wrong=bool(given))
        # One slash, then nothing that a browser could take for the start of another host.
        response = redirect(request, "/" + quote(target.lstrip("/"), errors="replace"))
        secure = request.url.scheme == "https"
        response.set_cookie(_cookie(request), session, httponly=True, secure=secure)
        return response

    app = create_app(store, authenticate=authenticate, allowed_hosts=[*LOOPBACK, *hosts])
    app.state.signs_in = True

    @app.get("/sign-in", include_in_schema=False)
    async def sign_in_by_link(request: Request, token: str = "") -> Response:
        return admit(request, token, "/")

    @app.post("/sign-in", include_in_schema=False)
    async def sign_in(request: Request, form: TheForm) -> Response:
        return admit(request, form.get("token", ""), form.get("next", "/"))

    @app.post("/sign-out", include_in_schema=False)
    async def sign_out(request: Request) -> Response:
        response = redirect(request, "/sign-in")
        response.delete_cookie(_cookie(request))
        return response

    return app


@contextmanager
def serving(app: FastAPI, host: str, port: int) -> Iterator[int]:
    """Serve until the block ends, and yield the port. Signals are left to the caller's thread."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:  # TypeError: the host name cannot be encoded
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InvalidArgument(
            f"Cannot listen on {host} port {port}: {cause}. Choose another --host or --port."
        ) from None
    # Accepted connections inherit this. Without it, each response waits 40 ms for a TCP ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # No access log, which would hold the token of a sign-in link.
    config = uvicorn.Config(
        app, log_config=None, access_log=False, timeout_graceful_shutdown=_GRACE
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="purra-web", daemon=True)
    with listener:
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            app.state.closing = server.should_exit = True
            thread.join()


def _cookie(request: Request) -> str:
    return f"purra_{request.url.port or 'session'}"  # one cookie for each port


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(_bytes(given), _bytes(secret))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
