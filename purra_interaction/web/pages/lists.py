"""The inbox, and the list of runs."""

from contextlib import suppress
from datetime import UTC, datetime

from fastapi import APIRouter
from starlette.datastructures import QueryParams
from starlette.requests import Request as Http
from starlette.responses import Response

from purra_interaction.admin import lists
from purra_interaction.admin.access import PersonView
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.runs import RunInfo
from purra_interaction.errors import InvalidArgument, NotFound
from purra_interaction.web.guard import TheView
from purra_interaction.web.pages.decided import just_decided
from purra_interaction.web.pages.filters import INBOX, RUNS, Filters
from purra_interaction.web.pages.listing import Listing
from purra_interaction.web.pages.review import can_review

MOST_COUNTED = 1000  # each is read and judged, at every refresh of every open inbox

router = APIRouter()


@router.get("/")
async def inbox(http: Http, view: TheView) -> Response:
    """What this person can decide, or with `show=all`, everything that waits."""
    listing = Listing[Request](http, view, INBOX)
    filters, shown = listing.filters, listing.view
    person = None if filters["show"] else view.person
    await listing.fill(lambda limit, after: shown.requests(filters.requests(person), limit, after))
    count = lists.Count(len(listing.rows), exact=True)
    if not listing.fault and (listing.more or filters["after"]):
        number, exact = await lists.count(shown, filters.requests(person), MOST_COUNTED)
        count = lists.Count(max(number, count.number), exact)
    return listing.render(
        "inbox.html",
        count=count,
        decided=await just_decided(http, view),
        tasks=await shown.tasks(listing.rows),
        time_limits=await lists.time_limits(shown, listing.rows),
        selectable=[each.id for each in listing.rows if can_review(each, view.person)],
        now=datetime.now(UTC),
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
async def runs(http: Http, view: TheView) -> Response:
    listing = Listing[RunInfo](http, view, RUNS)
    await listing.fill(lambda limit, after: listing.view.runs(listing.filters.runs(), limit, after))
    risks = await lists.waiting_risks(listing.view, listing.rows)
    return listing.render("runs.html", risks=risks, now=datetime.now(UTC))
