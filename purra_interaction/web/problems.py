"""Errors as responses: problem+json for the API, and a page for people."""

from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from purra_interaction import errors
from purra_interaction.base.jsontext import dumps
from purra_interaction.base.log import log
from purra_interaction.domain.types.views import to_json
from purra_interaction.web.paths import is_api, page_of_form, path_and_query, route_path
from purra_interaction.web.rendering import page

MEDIA_TYPE = "application/problem+json"
EXPECTED = (errors.PurraError, HTTPException, RequestValidationError)

_STATUSES: dict[type[errors.PurraError], int] = {
    errors.NotAllowed: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.LimitExceeded: 413,
    errors.InvalidAnswer: 422,
    errors.InvalidArgument: 422,
}
_CODES = {
    400: "bad_request",
    401: "unauthorized",
    403: "forbidden",
    404: errors.NotFound.code,
    405: "method_not_allowed",
    413: errors.LimitExceeded.code,
}


class Problem(BaseModel):
    """An error, after RFC 9457."""

    status: int
    title: str
    code: str = Field(description="Stable: the `code` of the library's error, where there is one.")
    detail: str = Field(description="The cause and the fix, for people. It may change.")
    problems: dict[str, str] = Field({}, description="What is wrong with each faulty field.")


RESPONSE = {"content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}}  # for OpenAPI


async def respond(request: Request, error: Exception) -> Response:
    problem = describe(error)
    # Whoever sent a form while signed out must not think that it counted.
    lost = problem.status == 401 and request.method == "POST" and route_path(request) != "/sign-out"
    if is_api(request):
        response = Response(dumps(to_json(problem)), problem.status, media_type=MEDIA_TYPE)
    elif problem.status == 401 and request.app.state.signs_in:
        back = path_and_query(request) if request.method == "GET" else page_of_form(request)
        response = page(request, "sign_in.html", 401, path=back, lost=lost)
    else:
        response = page(request, "problem.html", problem.status, problem=problem, lost=lost)
    response.headers.update(getattr(error, "headers", None) or {})
    return response


def describe(error: Exception) -> Problem:
    if isinstance(error, HTTPException):
        if isinstance(error.__cause__, ValueError | RecursionError):  # FastAPI could not parse JSON
            return describe(errors.InvalidArgument("The body is not JSON that can be read."))
        return _problem(error.status_code, _CODES.get(error.status_code, "error"), error.detail)
    if isinstance(error, RequestValidationError):
        faults = _faults(error)
        return _problem(422, errors.InvalidArgument.code, str(errors.InvalidAnswer(faults)), faults)
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return _problem(status, error.code, str(error), getattr(error, "problems", {}))
    # Its message names the database, which a visitor should not see.
    log.error("The inbox could not use its store: %s", error)
    detail = "The database could not be used. Try again; the server's log has the cause."
    return _problem(503, errors.StorageError.code, detail)


def _problem(status: int, code: str, detail: str, faults: dict[str, str] | None = None) -> Problem:
    # Unvalidated, since pydantic refuses the lone surrogate that a fault may quote.
    title = HTTPStatus(status).phrase
    return Problem.model_construct(
        status=status, title=title, code=code, detail=detail, problems=faults or {}
    )


def _faults(error: RequestValidationError) -> dict[str, str]:
    faults = {}
    for fault in error.errors():
        place, *inside = fault["loc"]
        if fault["type"] == "json_invalid" or (place == "body" and not inside):
            faults["body"] = "send a JSON object, with Content-Type: application/json"
        elif any(isinstance(step, int) for step in inside):  # say which item of the list it is
            faults[str(inside[0])] = f"at {'.'.join(map(str, inside))}: {fault['msg']}"
        else:
            faults[str(inside[0])] = fault["msg"]
    return faults
