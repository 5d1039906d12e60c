"""The HTTP API's audit trail and erasure."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field
from starlette.responses import Response

from purra_interaction.admin import audit
from purra_interaction.base.jsontext import dumps
from purra_interaction.domain.types.audit import AuditRecord
from purra_interaction.domain.types.views import to_json
from purra_interaction.presentation import audit_export
from purra_interaction.web.guard import TheView
from purra_interaction.web.json_api import inputs, routes

_MEDIA_TYPES = {"jsonl": "application/jsonl", "csv": "text/csv"}


class Records(inputs.Dated):
    format: audit_export.Format | None = Field(None, description="By default, one JSON array.")


class Erase(inputs.Body):
    scope: str | None = Field(None, description="Needed if the person has several.")
    run: str | None = Field(None, description="A root run, or a question that has no run.")
    conversation: str | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    dry_run: bool = False


class Erased(BaseModel):
    ids: list[str]
    dry_run: bool


router = APIRouter(
    prefix="/api", dependencies=routes.router.dependencies, responses=routes.router.responses
)


@router.get(
    "/audit",
    response_model=list[AuditRecord],
    responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}},
)
async def list_audit_records(view: TheView, query: Annotated[Records, Query()]) -> Response:
    """Votes, decisions, grants, gated calls, moves and erasures, oldest first."""
    found = await audit.records(view.narrowed(query.scope), query.match(), query.limit, query.after)
    if (format := query.format) is None:
        return Response(dumps(to_json(found)), media_type="application/json")
    lines = [*audit_export.header(format), *(audit_export.line(each, format) for each in found)]
    return Response("".join(f"{line}\n" for line in lines), media_type=_MEDIA_TYPES[format])


@router.post("/erase")
async def erase(view: TheView, body: Erase) -> Erased:
    """Remove all content of the runs that match, for good. It needs the role `erase`."""
    ids = await audit.erase(
        view, body.scope, body.run, body.conversation, body.labels, body.dry_run
    )
    return Erased(ids=ids, dry_run=body.dry_run)
