"""Deciding several approvals together. A page shows each whole, and its form names only those."""

import re
from collections.abc import Sequence
from contextlib import suppress

from fastapi import APIRouter
from starlette.datastructures import QueryParams
from starlette.requests import Request as Http
from starlette.responses import Response

from purra_interaction.admin.access import PersonView
from purra_interaction.admin.batch import Item, Outcome, decide_each
from purra_interaction.domain.rules.eligibility import can_act
from purra_interaction.domain.types.people import Person, person_of
from purra_interaction.domain.types.requests import Request
from purra_interaction.errors import (
    InvalidArgument,
    LimitExceeded,
    NotFound,
    StorageError,
    UnreadableData,
)
from purra_interaction.web import problems
from purra_interaction.web.guard import TheView
from purra_interaction.web.pages.filters import Filters
from purra_interaction.web.pages.posted import TheForm
from purra_interaction.web.rendering import page

_MOST = 100
_ITEM = re.compile(r"(\w+):([0-9]{1,9})")  # an id, and the revision of the arguments shown

router = APIRouter()


def can_review(request: Request, person: Person) -> bool:
    """Other kinds need an answer, an amount or an outcome of their own."""
    return request.kind == "approval" and can_act(request, person)


@router.get("/review")
async def review(http: Http, view: TheView) -> Response:
    return await _review(http, view, http.query_params.getlist("id"))


@router.post("/review")
async def decide(http: Http, view: TheView, form: TheForm) -> Response:
    person_of(view.person)  # refuses someone who may only read
    verb, reason = form.get("verb"), form.get("reason", "")
    items = [_item(text) for text in _distinct(form.getlist("item"))]
    ticked = [item.id for item in items]
    found = await _read(view, ticked)
    try:
        if not items or verb not in ("approve", "deny"):
            raise InvalidArgument("Tick at least one request, and then allow or deny.")
        if any(request.kind != "approval" for request in found.values()):
            raise InvalidArgument("Only approvals can be decided together.")
        if verb == "deny":
            outcomes = await decide_each(view, "deny", items, reason=reason.strip() or None)
        else:
            outcomes = await decide_each(view, "approve", items)
    except (InvalidArgument, LimitExceeded) as error:
        ids = http.query_params.getlist("id")
        return await _review(http, view, ids, f"Nothing was decided. {error}", ticked, reason)
    unsure = [outcome.id for outcome in outcomes if isinstance(outcome.error, StorageError)]
    with suppress(StorageError):  # a refusal is best explained by the request as it is now
        found |= await _read(view, [outcome.id for outcome in outcomes if outcome.error])
    return page(
        http,
        "reviewed.html",
        results=[(each, each.request or found.get(each.id), _why(each)) for each in outcomes],
        seen=dict(items),
        unsure=unsure,
        inbox=_inbox(http),
    )


async def _review(
    http: Http,
    view: PersonView,
    ids: Sequence[str],
    fault: str = "",
    ticked: Sequence[str] | None = None,
    reason: str = "",
) -> Response:
    ids = _distinct(ids)
    found = list((await _read(view, ids)).values())
    return page(
        http,
        "review.html",
        422 if fault else 200,
        offered=[request for request in found if can_review(request, view.person)],
        others=[request for request in found if not can_review(request, view.person)],
        missing=len(ids) - len(found),
        tasks=await view.tasks(found),
        inbox=_inbox(http),
        fault=fault,
        ticked=ticked,
        reason=reason,
    )


async def _read(view: PersonView, ids: Sequence[str]) -> dict[str, Request]:
    found = {}
    for id in ids:
        with suppress(NotFound, UnreadableData):
            found[id] = await view.request(id)
    return found


def _distinct(given: Sequence[str]) -> list[str]:
    if len(distinct := list(dict.fromkeys(given))) > _MOST:
        raise InvalidArgument(f"At most {_MOST} requests can be decided together. Select fewer.")
    return distinct


def _item(text: str) -> Item:
    if not (parts := _ITEM.fullmatch(text)):
        raise InvalidArgument("The form is damaged, so nothing was decided. Select them again.")
    return Item(parts[1], int(parts[2]))


def _why(outcome: Outcome) -> str:
    return problems.describe(outcome.error).detail if outcome.error else ""


def _inbox(http: Http) -> str:
    """The query string of the inbox that the person came from."""
    return Filters(QueryParams(http.query_params.get("inbox", ""))).query()
