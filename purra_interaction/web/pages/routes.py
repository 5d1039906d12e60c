"""The pages, and what their forms do. A form that is refused comes back with its input."""

from collections.abc import Sequence
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends
from starlette.requests import Request as Http
from starlette.responses import PlainTextResponse, Response

from purra_interaction.admin.access import Filter, PersonView
from purra_interaction.base.jsontext import encodable
from purra_interaction.base.limits import PAYLOAD_BYTES
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.states import RequestKind, RunStatus, Verb
from purra_interaction.errors import (
    Conflict,
    InvalidAnswer,
    InvalidArgument,
    LimitExceeded,
    NotAllowed,
    NotFound,
    PurraError,
)
from purra_interaction.presentation import parsing
from purra_interaction.web import forms, problems
from purra_interaction.web.forms import Form, FormState
from purra_interaction.web.guard import TheView
from purra_interaction.web.pages import run as run_page
from purra_interaction.web.pages.timeline import Timeline
from purra_interaction.web.paths import redirect
from purra_interaction.web.rendering import page

PAGE = 50
_LONG_POLL_TIME = 2.0  # seconds that a page's poll waits, which also delays a shutdown
_MOST_FIELDS = 10_000
_REFUSALS = (Conflict, InvalidAnswer, InvalidArgument, LimitExceeded, NotAllowed)

router = APIRouter()


async def _form(http: Http) -> Form:
    data = await http.form(max_files=0, max_fields=_MOST_FIELDS, max_part_size=PAYLOAD_BYTES)
    return forms.form_of(data)


TheForm = Annotated[Form, Depends(_form)]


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


@router.get("/runs")
async def runs(
    http: Http, view: TheView, status: RunStatus | None = None, scope: str = "", after: str = ""
) -> Response:
    shown = view.narrowed(scope)
    found = await shown.runs(Filter(status, newest_first=True), PAGE + 1, after)
    return _listing(http, view, shown, "runs.html", found, status=status, scope=scope, after=after)


@router.get("/requests/{id}")
async def request(http: Http, view: TheView, id: str) -> Response:
    found = await view.request(id)
    if found.root_run_id:
        return redirect(http, _place(found))
    return page(http, "ask.html", request=found, refusal=None)


@router.post("/requests/{id}/{verb}")
async def settle(http: Http, view: TheView, id: str, verb: Verb, form: TheForm) -> Response:
    """Settle a request. With no key the payload is the key, so a double click is harmless."""
    found = await view.request(id)
    try:
        await view.settle(found, verb, forms.arguments_for(verb, found, form), forms.seen(form))
    except _REFUSALS as error:
        refusal = _refusal(id, verb, form, error)
        if found.root_run_id:
            return await run_page.render(http, view, found.root_run_id, refusal)
        found = await view.request(id)
        return page(http, "ask.html", refusal.status, request=found, refusal=refusal)
    return redirect(http, _place(found))


@router.get("/runs/{id}")
async def run(http: Http, view: TheView, id: str, seen: int | None = None) -> Response:
    """A run's page. Given `seen`, the last `seq` that the browser has, wait briefly for more."""
    _, info = await view.run(id)
    if info.parent_run_id:
        return redirect(http, f"/runs/{info.root_run_id}#{id}")
    if seen is not None and not await view.changes(info, seen, _LONG_POLL_TIME):
        return Response(status_code=204)
    return await run_page.render(http, view, id)


@router.get("/runs/{id}/calls/{call_id}")
async def output(view: TheView, id: str, call_id: str) -> Response:
    handle, _ = await view.run(id)
    call = Timeline(await handle.events()).calls.get(call_id)
    if call is None or call.output is None:
        raise NotFound(f"Run {id} has no result for the call {call_id!r}.")
    return PlainTextResponse(encodable(call.output))


@router.post("/runs/{id}/{action}")
async def control(
    http: Http, view: TheView, id: str, action: Literal["stop", "continue", "cancel"], form: TheForm
) -> Response:
    handle, _ = await view.run(id)
    try:
        if action == "continue":
            await handle.proceed(_extension(form), by=view.person)
        else:
            await getattr(handle, action)(by=view.person)
    except _REFUSALS as error:
        return await run_page.render(http, view, id, _refusal(id, action, form, error))
    return redirect(http, f"/runs/{id}")


@router.get("/grants")
async def grants(http: Http, view: TheView) -> Response:
    return page(http, "grants.html", grants=await view.grants(), skipped=view.skipped)


@router.post("/grants/{id}/revoke")
async def revoke(http: Http, view: TheView, id: str) -> Response:
    await view.revoke(id)
    return redirect(http, "/grants")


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


def _place(request: Request) -> str:
    if request.root_run_id:
        return f"/runs/{request.root_run_id}#{request.id}"
    return f"/requests/{request.id}"


def _extension(form: Form) -> dict[str, object] | None:
    if not (budget := form.get("budget")):
        return None
    if budget == "deadline":
        return {budget: parsing.deadline("The deadline", form.get("extend", ""))}
    if (amount := forms.extension(budget, form)) is None:
        raise InvalidAnswer({"extend": "say how much to add"})
    return {budget: amount}


def _refusal(id: str, verb: str, form: Form, error: PurraError) -> FormState:
    problem = problems.describe(error)
    return FormState(id, verb, form, problem.status, problem.detail, problem.problems)
