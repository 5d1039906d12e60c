"""Following a run, and stopping, continuing or cancelling it."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Path
from starlette.requests import Request as Http
from starlette.responses import PlainTextResponse, Response

from purra_interaction.admin.run_record import record_of
from purra_interaction.api.run import Run
from purra_interaction.base.jsontext import encodable
from purra_interaction.domain.types.events import StatusChanged
from purra_interaction.errors import Conflict, InvalidArgument, NotFound
from purra_interaction.presentation import formatting, parsing
from purra_interaction.web import forms
from purra_interaction.web.forms import Form
from purra_interaction.web.guard import TheView
from purra_interaction.web.pages import run as run_page
from purra_interaction.web.pages.posted import REFUSALS, TheForm, refusal_of
from purra_interaction.web.pages.steps import CallStep, SummaryStep
from purra_interaction.web.pages.timeline import Timeline
from purra_interaction.web.paths import redirect
from purra_interaction.web.rendering import download, page

_LONG_POLL_TIME = 2.0  # seconds that a page's poll waits, which also delays a shutdown

router = APIRouter()


@router.get("/runs/{id}")
async def run(
    http: Http, view: TheView, id: str, seen: int | None = None, since: int | None = None
) -> Response:
    """A run's page, or only what has changed in it after a `seq` that the browser has.

    With `seen` it waits briefly for a change. With `since` it answers at once, and renews the ages.
    """
    _, info = await view.run(id)
    if info.parent_run_id:
        return redirect(http, f"/runs/{info.root_run_id}{run_page.kept_query(http)}#{id}")
    if seen is None:
        return await run_page.render(http, view, id, since=since, with_ages=True)
    # A running tree changes even with no event: its working time grows, and its executor may die.
    if not await view.changes(info, seen, _LONG_POLL_TIME) and info.status != "running":
        return Response(status_code=204)
    return await run_page.render(http, view, id, since=seen)


@router.get("/runs/{id}/steps/{step_id}")
async def folded(http: Http, view: TheView, id: str, step_id: str) -> Response:
    """What a step holds folded away: a call's input and output, or a summary."""
    handle, _ = await view.run(id)
    record = await record_of(handle)
    for step in Timeline(record).walk():
        if step.id == step_id and isinstance(step, CallStep | SummaryStep):
            return page(http, "step.html", run=record.info, step=step)
    raise NotFound(f"Run {id} has no call or summary {step_id!r}.")


@router.get("/runs/{id}/calls/{call_id}")
async def output(view: TheView, id: str, call_id: str) -> Response:
    handle, _ = await view.run(id)
    call = Timeline(await record_of(handle)).calls.get(call_id)
    if call is None or call.output is None:
        raise NotFound(f"Run {id} has no result for the call {call_id!r}.")
    return PlainTextResponse(encodable(call.output))


@router.get("/runs/{id}/attachments/{digest}")
async def attachment(
    view: TheView, id: str, digest: Annotated[str, Path(pattern="^[0-9a-f]{64}$")]
) -> Response:
    """The API has this too, but does not accept a browser's session."""
    return download(await view.attachment(id, digest))


@router.post("/runs/{id}/{action}")
async def control(
    http: Http, view: TheView, id: str, action: Literal["stop", "continue", "cancel"], form: TheForm
) -> Response:
    handle, _ = await view.run(id)
    try:
        if action == "continue":
            await _check_not_continued(handle, form)
            await handle.proceed(_extension(form), by=view.person)
        else:
            await getattr(handle, action)(by=view.person)
    except REFUSALS as error:
        return await run_page.render(http, view, id, refusal_of(id, action, form, error))
    return redirect(http, f"/runs/{id}{run_page.kept_query(http)}")


async def _check_not_continued(run: Run, form: Form) -> None:
    """Refuse a form that is sent again, or it would add to a run that has since failed again."""
    if (seq := forms.shown(form)) is None:
        return
    if any(isinstance(e, StatusChanged) and e.run_id == run.id for e in await run.events(seq)):
        raise Conflict(
            "The run was continued or cancelled after this form was shown, so nothing more was "
            "added. This is how it stands now."
        )


def _extension(form: Form) -> dict[str, object] | None:
    if not (budget := form.get("budget")):
        return None
    if budget == "deadline":
        return {budget: _deadline(form.get("extend", ""))}
    if budget not in formatting.BUDGETS:
        raise InvalidArgument("The form names no budget that exists. Reload the page.")
    amount = forms.extension(budget, form)
    if "deadline" in form:  # it has passed since the run failed
        return {budget: amount, "deadline": _deadline(form["deadline"])}
    return {budget: amount}


def _deadline(text: str) -> datetime | float:
    """A duration needs its unit, or 2 meant as days would be taken as seconds."""
    given = parsing.deadline("The deadline", text)
    return given if isinstance(given, datetime) else parsing.age("The deadline", text)
