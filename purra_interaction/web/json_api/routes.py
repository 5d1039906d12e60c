"""The HTTP API. A handler's docstring is its description in the OpenAPI document."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Header, Path, Query
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field
from starlette.requests import Request as Http
from starlette.responses import Response

from purra_interaction.admin import batch
from purra_interaction.admin.access import Filter, PersonView, RequestFilter
from purra_interaction.base import limits
from purra_interaction.base.jsontext import Json, dumps, loads_strict
from purra_interaction.domain.types.attachments import MEDIA_TYPES
from purra_interaction.domain.types.requests import Grant, Request
from purra_interaction.domain.types.runs import RunInfo
from purra_interaction.domain.types.states import Verb
from purra_interaction.domain.types.views import to_json
from purra_interaction.errors import Conflict, InvalidArgument, LimitExceeded, RevisionConflict
from purra_interaction.web.guard import TheView
from purra_interaction.web.json_api import inputs, sse
from purra_interaction.web.permissions import Permissions, permissions
from purra_interaction.web.problems import RESPONSE, Problem, describe
from purra_interaction.web.rendering import download

Key = Annotated[
    str | None,
    Header(alias="Idempotency-Key", description="Without one, the payload is its own key."),
]


class Result(BaseModel):
    run_id: str
    output: str
    value: Any = Field(description="The typed result, or null if the agent has no `output_type`.")


class Decided(BaseModel):
    """What became of one item. Just one of `request`, `run` and `error` is not null."""

    id: str
    request: Request | None
    run: RunInfo | None
    error: Problem | None


async def _drop_nothing(http: Http) -> None:
    """Refuse what FastAPI would silently drop: an unused query, or a repeated key."""
    if http.method == "GET":
        return
    if http.url.query:
        raise InvalidArgument(f"A {http.method} takes no query. Put arguments in the JSON body.")
    try:
        loads_strict(await http.body() or "{}")
    except ValueError as error:
        raise InvalidArgument(f"The body must be one JSON object, but {error}.") from None


health = APIRouter()
router = APIRouter(
    prefix="/api",
    # The bearer scheme is only for the OpenAPI document. `Guard` does the authentication.
    dependencies=[Depends(HTTPBearer(auto_error=False)), Depends(_drop_nothing)],
    responses=dict.fromkeys((401, 403, 404, 409, 413, 422, 503), RESPONSE),
)


@health.get("/healthz")
@health.head("/healthz", include_in_schema=False)
async def healthz() -> dict[str, str]:
    """Whether the process serves. It needs no token, and does not touch the database."""
    return {"status": "ok"}


@router.get("/requests", response_model=list[Request])
async def list_requests(view: TheView, query: Annotated[inputs.Requests, Query()]) -> Response:
    """Requests, oldest first. With no `state`, those not yet resumed, expired or cancelled."""
    only = RequestFilter.of(
        None if query.state == "all" else query.state,
        query.kind,
        query.risk,
        query.match(query.search),
        view.person if query.decidable else None,
        pending=query.state is None,
    )
    return _json(await view.narrowed(query.scope).requests(only, query.limit, query.after))


@router.get("/requests/{id}", response_model=Request)
async def get_request(view: TheView, id: str) -> Response:
    """A request, in any state."""
    return _json(await view.request(id))


@router.get("/requests/{id}/permissions", response_model=Permissions)
async def get_permissions(view: TheView, id: str) -> Response:
    """Whether this person can decide the request, and if not, why."""
    return _json(permissions(await view.request(id), view.person))


@router.post("/requests/{id}/answer", response_model=Request)
async def answer(view: TheView, id: str, body: inputs.Answer, key: Key = None) -> Response:
    """Answer a request's questions."""
    return await _settle(view, id, "answer", body, key)


@router.post("/requests/{id}/approve", response_model=Request)
async def approve(
    view: TheView, id: str, body: inputs.Approve | None = None, key: Key = None
) -> Response:
    """Allow a call, or extend a budget. If more people must agree, `state` is still `waiting`."""
    return await _settle(view, id, "approve", body, key)


@router.post("/requests/{id}/deny", response_model=Request)
async def deny(
    view: TheView, id: str, body: inputs.Deny | None = None, key: Key = None
) -> Response:
    """Refuse a call or an extension, or decline a question."""
    return await _settle(view, id, "deny", body, key)


@router.post("/requests/{id}/reconcile", response_model=Request)
async def reconcile(view: TheView, id: str, body: inputs.Reconcile, key: Key = None) -> Response:
    """Say what became of a call that was cut short."""
    return await _settle(view, id, "reconcile", body, key)


@router.post("/requests/{id}/cancel", response_model=Request)
async def cancel_request(view: TheView, id: str, body: inputs.Body | None = None) -> Response:
    """Cancel a pending request and its whole run tree. Harmless to repeat."""
    store = await view.store_of(id)
    return _json(await store.cancel(id, by=view.person))


@router.post("/decisions", response_model=list[Decided])
async def decide_several(view: TheView, body: inputs.Decisions, key: Key = None) -> Response:
    """Approve, deny or cancel several. One that is refused does not hold up the others."""
    if len(body.items) > inputs.DECISIONS:
        raise LimitExceeded(
            f"There are {len(body.items):,} items; the limit is {inputs.DECISIONS:,}. "
            "Send them in several calls."
        )
    items = [batch.Item(item.id, item.revision) for item in body.items]
    outcomes = await batch.decide_each(view, body.verb, items, reason=body.reason, key=key)
    return _json([_decided(outcome) for outcome in outcomes])


@router.get("/runs", response_model=list[RunInfo])
async def list_runs(view: TheView, query: Annotated[inputs.Runs, Query()]) -> Response:
    """Root runs, oldest first."""
    only = Filter(
        query.status,
        None,
        query.conversation or None,
        query.parent or None,
        query.newest_first,
        blocked=query.blocked,
        preset_id=None if query.preset is None else limits.check_name("preset id", query.preset),
        match=query.match(query.search),
    )
    return _json(await view.narrowed(query.scope).runs(only, query.limit, query.after))


@router.get("/runs/{id}", response_model=RunInfo)
async def get_run(view: TheView, id: str) -> Response:
    """A run's status, usage and budgets."""
    _, info = await view.run(id)
    return _json(info)


@router.get("/runs/{id}/result", response_model=Result)
async def get_result(view: TheView, id: str) -> Response:
    """A completed run's output and typed value. Any other run is a 409."""
    run, info = await view.run(id)
    if info.status != "completed":
        raise Conflict(f"Run {id} has no result: its status is {info.status}, not completed.")
    result = await run.wait(0)
    return _json({"run_id": info.id, "output": result.output, "value": result.value})


@router.post("/runs/{id}/stop", response_model=RunInfo)
async def stop_run(view: TheView, id: str, body: inputs.Body | None = None) -> Response:
    """Interrupt the whole tree until it is continued."""
    run, _ = await view.run(id)
    return _json(await run.stop(by=view.person))


@router.post("/runs/{id}/continue", response_model=RunInfo)
async def continue_run(view: TheView, id: str, body: inputs.Continue | None = None) -> Response:
    """Make a stopped or failed tree ready again, for a worker to execute."""
    run, _ = await view.run(id)
    await run.proceed(**dict(body or {}), by=view.person)
    return _json(await run.info())


@router.post("/runs/{id}/cancel", response_model=RunInfo)
async def cancel_run(view: TheView, id: str, body: inputs.Body | None = None) -> Response:
    """End the run and the runs under it, for good."""
    run, _ = await view.run(id)
    return _json(await run.cancel(by=view.person))


@router.get(
    "/runs/{id}/events",
    response_class=Response,
    responses={
        200: {"content": {sse.MEDIA_TYPE: {}}},
        204: {"description": "The run has ended, and no event is left."},
    },
)
async def events(
    http: Http,
    view: TheView,
    id: str,
    after: Annotated[int, Query(ge=0, description="The last `seq` seen.")] = 0,
    last: Annotated[int | None, Header(alias="Last-Event-ID", ge=0)] = None,
) -> Response:
    """The tree's events as server-sent events, through every wait, until the run ends."""
    return await sse.events(http, view, id, after if last is None else last)


@router.get(
    "/runs/{id}/attachments/{digest}",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in MEDIA_TYPES}}},
)
async def get_attachment(
    view: TheView, id: str, digest: Annotated[str, Path(pattern="^[0-9a-f]{64}$")]
) -> Response:
    """An attachment of the run's tree, as a download. Its events give the digest."""
    return download(await view.attachment(id, digest))


@router.get("/grants", response_model=list[Grant])
async def list_grants(view: TheView, query: Annotated[inputs.Listing, Query()]) -> Response:
    """The standing permissions, oldest first."""
    return _json(await view.narrowed(query.scope).grants())


@router.delete("/grants/{id}", response_model=Grant)
async def revoke_grant(view: TheView, id: str) -> Response:
    """Remove a grant. Calls that have not started need approval again."""
    return _json(await view.revoke(id))


def correct_schema(app: FastAPI) -> None:
    """Pydantic would write a duration as ISO 8601 text. We write seconds, as the CLI does."""
    generate = app.openapi

    def corrected() -> Json:
        if app.openapi_schema is None:
            _as_seconds(generate())
        return generate()

    app.openapi = corrected  # type: ignore[method-assign]


def _as_seconds(schema: Any) -> None:
    if isinstance(schema, dict) and schema.get("format") == "duration":
        del schema["format"]
        schema.update(type="number", description="Seconds.")
    elif isinstance(schema, dict | list):
        for part in schema.values() if isinstance(schema, dict) else schema:
            _as_seconds(part)


async def _settle(
    view: PersonView, id: str, verb: Verb, body: inputs.Settling | None, key: str | None
) -> Response:
    payload = dict(body or {})
    if (revision := payload.pop("revision", None)) is not None:
        settle = getattr(await view.store_of(id), verb)
        return _json(await settle(id, **payload, revision=revision, key=key, by=view.person))
    try:
        return _json(await view.settle(await view.request(id), verb, payload, None, key))
    except RevisionConflict as error:
        raise RevisionConflict(f"{error} Then send the `revision` that you read.") from None


def _decided(outcome: batch.Outcome) -> Json:
    error = outcome.error and describe(outcome.error)
    return {"id": outcome.id, "request": outcome.request, "run": outcome.run, "error": error}


def _json(value: object) -> Response:
    return Response(dumps(to_json(value)), media_type="application/json")
