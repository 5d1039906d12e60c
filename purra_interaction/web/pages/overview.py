"""How much waits, and for how long."""

from fastapi import APIRouter
from starlette.datastructures import QueryParams
from starlette.requests import Request as Http
from starlette.responses import Response

from purra_interaction.admin.stats import stats_for
from purra_interaction.web.guard import TheView
from purra_interaction.web.pages.filters import Filters
from purra_interaction.web.rendering import page

router = APIRouter()


@router.get("/overview")
async def overview(http: Http, view: TheView) -> Response:
    filters = Filters(QueryParams(scope=http.query_params.get("scope", "")), ["scope"])
    stats = await stats_for(view.narrowed(filters["scope"]))
    return page(http, "overview.html", stats=stats, filters=filters, scopes=view.scopes)
