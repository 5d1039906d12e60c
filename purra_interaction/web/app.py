"""The ASGI factory."""

from collections.abc import Collection
from importlib.metadata import version

from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from purra_interaction.api.store import ClarificationStore
from purra_interaction.errors import InvalidArgument
from purra_interaction.web import monitoring, problems
from purra_interaction.web.guard import Authenticate, Guard, host_name
from purra_interaction.web.json_api import audit
from purra_interaction.web.json_api import routes as api
from purra_interaction.web.pages import routes as pages

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


def create_app(
    store: ClarificationStore,
    *,
    authenticate: Authenticate,
    allowed_hosts: Collection[str] = LOOPBACK,
) -> FastAPI:
    """The inbox and its API, to serve or to mount under any prefix.

    It stores decisions and follows runs. It executes nothing, and never closes the store.

    Args:
        store: To serve more than one scope, open it on `ALL_SCOPES`.
        authenticate: Sync or async. Given the Starlette request, it returns the `Person`, or
            None for a 401. It may raise `HTTPException`, say to redirect to a sign-in page.
        allowed_hosts: The names in the Host header that are served, without a port.
            `"*.example.com"` covers subdomains, and `"*"` every name.
    """
    if not isinstance(store, ClarificationStore):
        raise InvalidArgument("`store` must be a store. Open one with open_store(...).")
    if not callable(authenticate):
        raise InvalidArgument("`authenticate` must be a function from a request to a Person.")
    if isinstance(allowed_hosts, str):
        raise InvalidArgument(f"`allowed_hosts` must be a list, such as [{allowed_hosts!r}].")
    app = monitoring_app(store, authenticate, allowed_hosts)
    app.include_router(api.router)
    app.include_router(audit.router)
    app.include_router(pages.router, include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[(__package__, "static")]))
    return app


def monitoring_app(
    store: ClarificationStore, authenticate: Authenticate, allowed_hosts: Collection[str]
) -> FastAPI:
    """A guarded app with only the health check, the stats and the metrics."""
    app = FastAPI(
        title="purra-interaction",
        version=version("purra-interaction"),
        # The Swagger and ReDoc pages are off, since they load scripts from the internet.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(problems.EXPECTED, problems.respond),
    )
    app.state.closing = False  # set by a server that wants its event streams to end
    app.state.signs_in = None  # the ways in that /sign-in offers, if there is such a page
    app.include_router(api.health)
    app.include_router(monitoring.router)
    app.add_middleware(Guard, store, authenticate, list(map(host_name, allowed_hosts)))
    api.correct_schema(app)
    return app
