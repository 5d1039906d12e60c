"""The request that a person has just decided, which the next page's address names."""

from contextlib import suppress

from starlette.requests import Request as Http

from purra_interaction.admin.access import PersonView
from purra_interaction.domain.types.requests import Request
from purra_interaction.errors import NotFound, UnreadableData


async def just_decided(http: Http, view: PersonView) -> Request | None:
    with suppress(NotFound, UnreadableData):  # the page is still of use without it
        if id := http.query_params.get("decided"):
            return await view.request(id)
    return None
