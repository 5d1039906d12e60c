"""Showing a request, editing its call, settling it, and going on to the next.

Two query parameters follow someone who is working through the inbox. `inbox` is that list's own
query string, and `decided` is the request that they have just decided.
"""

import re
from urllib.parse import urlencode

from fastapi import APIRouter
from starlette.datastructures import QueryParams
from starlette.requests import Request as Http
from starlette.responses import Response

from purra_interaction.admin.access import PersonView
from purra_interaction.admin.edits import schema_of
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.states import Verb
from purra_interaction.web import forms
from purra_interaction.web.editors import Editor, editors_for
from purra_interaction.web.forms import FormState
from purra_interaction.web.guard import TheView
from purra_interaction.web.pages import run as run_page
from purra_interaction.web.pages.decided import just_decided
from purra_interaction.web.pages.filters import Filters
from purra_interaction.web.pages.lists import next_waiting
from purra_interaction.web.pages.posted import REFUSALS, TheForm, refusal_of
from purra_interaction.web.paths import redirect
from purra_interaction.web.rendering import page

_EDITOR = re.compile(r"a\d+")

router = APIRouter()


@router.get("/requests/{id}")
async def request(http: Http, view: TheView, id: str) -> Response:
    found = await view.request(id)
    if found.root_run_id:
        return redirect(http, _place(found, http.query_params.get("inbox")))
    return await _render(http, view, found)


@router.get("/requests/{id}/edit")
async def edit(http: Http, view: TheView, id: str) -> Response:
    found = await view.request(id)
    return await _render(http, view, found, editors=await _editors(view, found))


@router.post("/requests/{id}/{verb}")
async def settle(http: Http, view: TheView, id: str, verb: Verb, form: TheForm) -> Response:
    """Settle a request. With no key the payload is the key, so a double click is harmless."""
    found = await view.request(id)
    editors = await _editors(view, found) if any(map(_EDITOR.fullmatch, form)) else None
    try:
        arguments = forms.arguments_for(verb, found, form, editors or ())
        await view.settle(found, verb, arguments, forms.seen(form))
    except REFUSALS as error:
        refusal = refusal_of(id, verb, form, error)
        if editors is None and found.root_run_id:
            return await run_page.render(http, view, found.root_run_id, refusal)
        found = await view.request(id)
        editors = editors and await _editors(view, found)
        return await _render(http, view, found, refusal, editors)
    return redirect(http, await _onward(view, found, http.query_params.get("inbox")))


async def _editors(view: PersonView, request: Request) -> list[Editor]:
    if request.kind != "approval" or not request.call:
        return []
    return editors_for(request.call, await schema_of(view, request))


async def _render(
    http: Http,
    view: PersonView,
    request: Request,
    refusal: FormState | None = None,
    editors: list[Editor] | None = None,
) -> Response:
    """A request alone on a page. With `editors`, it is the page for editing its call."""
    inbox = http.query_params.get("inbox")
    return page(
        http,
        "ask.html",
        refusal.status if refusal else 200,
        request=request,
        run=(await view.run(request.root_run_id))[1] if request.root_run_id else None,
        refusal=refusal,
        editors=editors,
        inbox=inbox,
        inbox_path=_inbox_path(inbox or ""),
        decided=await just_decided(http, view),
    )


async def _onward(view: PersonView, decided: Request, inbox: str | None) -> str:
    if inbox is None:
        return _place(decided, None)
    if following := await next_waiting(view, inbox, decided):
        return _place(following, inbox, decided.id)
    return _inbox_path(inbox, decided=decided.id)


def _inbox_path(inbox: str, **more: str) -> str:
    """From the list's start, with only the filters that it knows."""
    query = "&".join(filter(None, (Filters(QueryParams(inbox)).query(), urlencode(more))))
    return f"/?{query}" if query else "/"


def _place(request: Request, inbox: str | None, decided: str | None = None) -> str:
    query = forms.query(inbox, decided)
    if request.root_run_id:
        # A script cannot see the fragment of a redirect, and a run may have several requests.
        query += f"&next={request.id}" if decided else ""
        return f"/runs/{request.root_run_id}{query}#{request.id}"
    return f"/requests/{request.id}{query}"
