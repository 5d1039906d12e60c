"""Finding a request's page, and settling it."""

from fastapi import APIRouter
from starlette.requests import Request as Http
from starlette.responses import Response

from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.states import Verb
from purra_interaction.web import forms
from purra_interaction.web.guard import TheView
from purra_interaction.web.pages import run as run_page
from purra_interaction.web.pages.posted import REFUSALS, TheForm, refusal_of
from purra_interaction.web.paths import redirect
from purra_interaction.web.rendering import page

router = APIRouter()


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
    except REFUSALS as error:
        refusal = refusal_of(id, verb, form, error)
        if found.root_run_id:
            return await run_page.render(http, view, found.root_run_id, refusal)
        found = await view.request(id)
        return page(http, "ask.html", refusal.status, request=found, refusal=refusal)
    return redirect(http, _place(found))


def _place(request: Request) -> str:
    if request.root_run_id:
        return f"/runs/{request.root_run_id}#{request.id}"
    return f"/requests/{request.id}"
