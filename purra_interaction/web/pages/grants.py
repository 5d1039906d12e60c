"""Standing permissions."""

from fastapi import APIRouter
from starlette.requests import Request as Http
from starlette.responses import Response

from purra_interaction.web.guard import TheView
from purra_interaction.web.paths import redirect
from purra_interaction.web.rendering import page

router = APIRouter()


@router.get("/grants")
async def grants(http: Http, view: TheView) -> Response:
    return page(http, "grants.html", grants=await view.grants(), skipped=view.skipped)


@router.post("/grants/{id}/revoke")
async def revoke(http: Http, view: TheView, id: str) -> Response:
    await view.revoke(id)
    return redirect(http, "/grants")
