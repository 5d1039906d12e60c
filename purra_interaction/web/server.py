"""The inbox as a server of its own: signing in, and uvicorn on a thread."""

import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send

from purra_interaction.api.store import ClarificationStore
from purra_interaction.base.sockets import listen
from purra_interaction.web.app import LOOPBACK, create_app, monitoring_app
from purra_interaction.web.sign_in import routes
from purra_interaction.web.sign_in.settings import Shared, SignIn

_GRACE = 5  # seconds, for responses that are under way


def server_app(store: ClarificationStore, sign_in: SignIn, hosts: Collection[str] = ()) -> FastAPI:
    """The inbox, with its own pages for signing in and out."""
    authenticator = routes.Authenticator(store, sign_in)
    app = create_app(
        store, authenticate=authenticator.authenticate, allowed_hosts=[*LOOPBACK, *hosts]
    )
    app.state.signs_in, app.state.authenticator = sign_in, authenticator
    app.include_router(routes.router, include_in_schema=False)
    if sign_in.provider:
        from purra_interaction.web.sign_in import oidc  # it needs the `oidc` extra

        oidc.add_routes(app, sign_in.provider)
    return app


def token_app(
    store: ClarificationStore, token: str, name: str, hosts: Collection[str] = ()
) -> FastAPI:
    """An app in which anyone with the token acts as `name`, in every scope of the store."""
    return server_app(store, SignIn(Shared(token, name)), hosts)


def metrics_app(store: ClarificationStore, sign_in: SignIn) -> FastAPI:
    """What a worker serves. Only a token opens it, which a browser never sends unasked, so it can
    answer to any host name: Prometheus usually comes by IP address."""
    return monitoring_app(store, routes.Authenticator(store, sign_in).authenticate, ["*"])


class SignedRoutes:
    """Middleware for ASGI apps that check a signature themselves, and so come before the guard."""

    def __init__(self, app: ASGIApp, routes: Mapping[str, ASGIApp]) -> None:
        self._app, self._routes = app, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._routes.get(scope.get("path", ""), self._app)(scope, receive, send)


@contextmanager
def serving(app: FastAPI, host: str, port: int, prefix: str = "--") -> Iterator[int]:
    """Serve until the block ends, and yield the port. Signals are left to the caller's thread."""
    listener = listen(host, port, prefix)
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
