"""One page of a list, or why its address gives none."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any, Generic, TypeVar

from starlette.requests import Request as Http
from starlette.responses import Response

from purra_interaction.admin.access import PersonView
from purra_interaction.errors import InvalidArgument, NotFound
from purra_interaction.web.pages.filters import Filters
from purra_interaction.web.rendering import page

PAGE = 50

Row = TypeVar("Row")


class Listing(Generic[Row]):
    def __init__(self, http: Http, view: PersonView, names: Collection[str]) -> None:
        self.filters = Filters(http.query_params, names)
        self.view = view.narrowed(self.filters["scope"])
        self.rows: Sequence[Row] = ()
        self.more = False
        self.fault = ""
        self._http, self._scopes, self._status = http, view.scopes, 200
        self._skipped: list[str] = []

    async def fill(self, read: Callable[[int, str | None], Awaitable[Sequence[Row]]]) -> None:
        """`read` takes a limit, and the id to start after."""
        try:
            found = await read(PAGE + 1, self.filters["after"] or None)
        except InvalidArgument as error:
            self._status, self.fault = 422, str(error)
        except NotFound:
            self._status, self.fault = 404, "The row that this page follows is no longer there."
        else:
            self.rows, self.more, self._skipped = found[:PAGE], len(found) > PAGE, self.view.skipped

    def render(self, template: str, **values: Any) -> Response:
        return page(
            self._http,
            template,
            self._status,
            rows=self.rows,
            more=self.more,
            fault=self.fault,
            filters=self.filters,
            scopes=self._scopes,
            skipped=self._skipped,
            **values,
        )
