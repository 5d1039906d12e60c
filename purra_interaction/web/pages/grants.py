"""Standing permissions."""

from fastapi import APIRouter
from starlette.requests import Request as Http
from starlette.responses import Response

from purra_interaction.admin import audit
from purra_interaction.admin.access import Match, PersonView
from purra_interaction.domain.types.audit import AuditRecord
from purra_interaction.errors import NotFound
from purra_interaction.web.guard import TheView
from purra_interaction.web.paths import redirect
from purra_interaction.web.rendering import page

_RECENT = 200  # audit records

router = APIRouter()


@router.get("/grants")
async def grants(http: Http, view: TheView, revoked: str = "") -> Response:
    record = await _recent_revocation(view, revoked) if revoked else None
    found = await view.grants()
    return page(http, "grants.html", grants=found, skipped=view.skipped, revoked=record)


@router.post("/grants/{id}/revoke")
async def revoke(http: Http, view: TheView, id: str) -> Response:
    try:
        await view.revoke(id)
    except NotFound:
        if not await _recent_revocation(view, id):  # or else the form was sent twice
            raise
    return redirect(http, f"/grants?revoked={id}")


async def _recent_revocation(view: PersonView, id: str) -> AuditRecord | None:
    recent = await audit.records(view, Match(), _RECENT, None, newest_first=True)
    return next((r for r in recent if r.type == "revocation" and r.details["grant"] == id), None)
