"""The checks before every route: of the host, the origin, the person and the size of the body.

A route gets its `PersonView` only from here, so a new route cannot skip the checks.
"""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated

from fastapi import Depends
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from purra_interaction.admin.access import PersonView
from purra_interaction.api.store import ClarificationStore
from purra_interaction.base.limits import PAYLOAD_BYTES
from purra_interaction.concurrency.tasks import call
from purra_interaction.domain.types.people import Person
from purra_interaction.errors import InvalidArgument, StorageError
from purra_interaction.web import problems
from purra_interaction.web.paths import is_api, route_path

Authenticate = Callable[[Request], Person | Awaitable[Person | None] | None]

_OPEN = re.compile(r"/healthz|/sign-in|/sign-in/oidc(/callback)?|/static/[\w.]+")
_HOST = re.compile(r"\*|(\*\.)?[\w.-]+|\[[^/\]]+\]")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    # Under no-referrer a browser would blank the Origin of our own forms.
    "Referrer-Policy": "same-origin",
}


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        store: ClarificationStore,
        authenticate: Authenticate,
        hosts: Sequence[str],
    ) -> None:
        self._app, self._store, self._authenticate = app, store, authenticate
        self._hosts = hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request, app = Request(scope), self._app
        path = route_path(request)
        try:
            if path != "/healthz":  # load balancers use an IP address, and it reveals nothing
                self._check_host(request)
            if not _OPEN.fullmatch(path):
                scope["purra.admit"] = lambda: self._admit(request)
                scope["purra.view"] = await self._admit(request)
            _check_origin(request)
        except (HTTPException, StorageError) as refusal:  # sessions are in the database
            app = await problems.respond(request, refusal)
        await app(scope, _limited(receive), _with_headers(send))

    def _check_host(self, request: Request) -> None:
        """Refuse unknown hosts, or a site could point its name here and read us (DNS rebinding)."""
        host = re.sub(r":\d*$", "", request.headers.get("host", "").lower())
        if not any(
            host == allowed or (allowed[0] == "*" and host.endswith(allowed[1:]))
            for allowed in self._hosts
        ):
            raise HTTPException(
                400, f"The host {host!r} is not served. Add it to allowed_hosts, or --allow-host."
            )

    async def _admit(self, request: Request) -> PersonView:
        person = await call(self._authenticate, request)
        if person is None:
            message = "Nobody is signed in, or the token is wrong."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        if not isinstance(person, Person):
            kind = type(person).__name__
            raise TypeError(f"`authenticate` must return a Person or None, not a {kind}.")
        return PersonView(self._store, person)


def host_name(given: str) -> str:
    """Check an allowed host. A URL or a name with a port would match no request."""
    if not (isinstance(given, str) and _HOST.fullmatch(given)):
        raise InvalidArgument(
            f"{given!r} is not a host name. Give it with no scheme or port, "
            "as in app.example.com, *.example.com or [::1]."
        )
    return given.lower()


async def _view(request: Request) -> PersonView:
    view: PersonView = request.scope["purra.view"]
    return view


TheView = Annotated[PersonView, Depends(_view)]


async def still_sees(request: Request, scope: str) -> bool:
    """Call `authenticate` again, since a long response may outlast the person's access."""
    try:
        view: PersonView = await request.scope["purra.admit"]()
    except HTTPException:
        return False
    return bool(view.narrowed(scope).scopes)


def _check_origin(request: Request) -> None:
    """Refuse a POST from another site (CSRF), by headers that browsers set and pages cannot.

    A client that sends neither header is not a browser, so it carries nobody's cookie unawares. It
    may use the API, but not the forms.
    """
    if request.method in ("GET", "HEAD", "OPTIONS"):
        return
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        ours = site == "same-origin"
    elif origin := headers.get("origin"):
        ours = origin.partition("://")[2].lower() == headers.get("host", "").lower()
    else:
        ours = is_api(request)
    if not ours:
        raise HTTPException(403, "This did not come from the inbox's own pages. Nothing changed.")


def _limited(receive: Receive) -> Receive:
    """Limit the body's size. Starlette's own limit answers in plain text, not problem+json."""
    size = 0

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > PAYLOAD_BYTES:
            raise HTTPException(413, f"The body is over {PAYLOAD_BYTES:,} bytes. Shorten it.")
        return message

    return counting


def _with_headers(send: Send) -> Send:
    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            headers.update(_HEADERS)
            headers["Cache-Control"] = "no-cache" if "etag" in headers else "no-store"
        await send(message)

    return sending
