"""The routes that a monitor reads. Each gives the totals of the person's scopes."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, PlainTextResponse, Response

from purra_interaction.admin.stats import stats_for
from purra_interaction.domain.types.stats import Stats
from purra_interaction.domain.types.views import to_json
from purra_interaction.errors import InvalidArgument
from purra_interaction.web import problems
from purra_interaction.web.guard import TheView


class Counted(BaseModel, extra="forbid"):
    """An unknown argument is refused, or a mistyped `scope` would count every scope."""

    scope: str | None = Field(None, description="Count only this scope.")


router = APIRouter(
    # The bearer scheme is only for the OpenAPI document. `Guard` does the authentication.
    dependencies=[Depends(HTTPBearer(auto_error=False))],
    responses=dict.fromkeys((401, 403, 422, 503), problems.RESPONSE),
)


@router.get("/api/stats", response_model=Stats)
async def get_stats(view: TheView, query: Annotated[Counted, Query()]) -> Response:
    """Counts of requests and runs, and how long the oldest have waited."""
    return JSONResponse(to_json(await stats_for(view.narrowed(query.scope))))


@router.get("/metrics", response_class=PlainTextResponse, responses={501: problems.RESPONSE})
async def get_metrics(view: TheView, query: Annotated[Counted, Query()]) -> Response:
    """The same figures for Prometheus. The server needs the `metrics` extra."""
    try:
        from purra_interaction.integrations import prometheus
    except InvalidArgument as missing_extra:
        raise HTTPException(501, str(missing_extra)) from None
    stats = await stats_for(view.narrowed(query.scope))
    return Response(prometheus.exposition(stats), media_type=prometheus.MEDIA_TYPE)
