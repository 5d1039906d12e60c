"""The inbox, and the list of runs."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal
from urllib.parse import urlencode

from fastapi import APIRouter
from starlette.datastructures import QueryParams
from starlette.requests import Request as Http
from starlette.responses import Response

from purra_interaction.admin.access import Filter, PersonView
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.states import RequestKind, RunStatus
from purra_interaction.errors import InvalidArgument, NotFound
from purra_interaction.web.guard import TheView
from purra_interaction.web.pages.filters import Filters
from purra_interaction.web.rendering import page

PAGE = 50

router = APIRouter()


@router.get("/")
async def inbox(
    http: Http,
    view: TheView,
    show: Literal["all"] | None = None,
    kind: RequestKind | None = None,
    scope: str = "",
    after: str = "",
) -> Response:
    """What this person can decide, or with `show=all`, everything that waits."""
    shown = view.narrowed(scope)
    found = await shown.pending("waiting", kind, PAGE + 1, after, decidable=not show)
    return _listing(
        http, view, shown, "inbox.html", found, show=show, kind=kind, scope=scope, after=after
    )


async def next_waiting(
    view: PersonView, query_string: str, after_request: Request
) -> Request | None:
    """The next request that this person can decide, in an inbox's filter and order.

    After the last one comes the first. A filter that cannot be read has no next request.
    """
    filters = Filters(QueryParams(query_string))
    for after in (after_request.id, None):
        with suppress(InvalidArgument, NotFound):  # NotFound: the filter leaves out its scope
            only = filters.requests(decidable_by=view.person)
            for found in await view.narrowed(filters["scope"]).requests(only, 2, after):
                if found.id != after_request.id:
                    return found
    return None


@router.get("/runs")
async def runs(
    http: Http, view: TheView, status: RunStatus | None = None, scope: str = "", after: str = ""
) -> Response:
    shown = view.narrowed(scope)
    found = await shown.runs(Filter(status, newest_first=True), PAGE + 1, after)
    return _listing(http, view, shown, "runs.html", found, status=status, scope=scope, after=after)


def _listing(
    http: Http,
    view: PersonView,
    shown: PersonView,
    template: str,
    found: Sequence[object],
    **query: str | None,
) -> Response:
    def link(**changes: str | None) -> str:
        """This list, from its start, with some of its filters changed."""
        kept = query | {"after": None} | changes
        return "?" + urlencode({name: value for name, value in kept.items() if value})

    rows, more = found[:PAGE], len(found) > PAGE
    return page(
        http,
        template,
        rows=rows,
        more=more,
        link=link,
        scopes=view.scopes,
        query=query,
        skipped=shown.skipped,
    )
