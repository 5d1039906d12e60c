"""Reads that take more than one call of the API."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import anyio

from purra_interaction.admin.inspect import failed_budget, feed_of, resolve
from purra_interaction.api.run import Run
from purra_interaction.api.store import ClarificationStore
from purra_interaction.base.ids import is_run_id
from purra_interaction.domain.types.events import Event, RequestEnded, RequestOpened, RequestSettled
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.runs import RunInfo
from purra_interaction.errors import InvalidArgument, NotFound, WrongRequestKind

Listed = TypeVar("Listed", Request, RunInfo)

PAGE = 500


def collect(page: Callable[..., list[Listed]], limit: int | None) -> tuple[list[Listed], bool]:
    """Everything, or the first `limit`, and whether there is more."""
    found: list[Listed] = []
    while limit is None or len(found) <= limit:
        batch = page(limit=PAGE, after=found[-1].id if found else None)
        found += batch
        if len(batch) < PAGE:
            break
    return found[:limit], limit is not None and len(found) > limit


def request_of(store: ClarificationStore, typed: str) -> Request:
    return store.sync.get(request_id_of(store, typed))


def request_id_of(store: ClarificationStore, typed: str) -> str:
    """The request's id that starts so. For a run's id, the error lists the run's requests."""
    try:
        return resolve(store, typed, "request")
    except NotFound as missing:
        try:
            run_id = resolve(store, typed, "run")
        except (NotFound, InvalidArgument):
            raise missing from None
        waiting = waiting_requests(store, run_events(store, run_info(store, run_id).root_run_id))
        named = ", ".join(f"{request.kind} {request.id}" for request in waiting)
        rest = f"It waits for {named}." if named else "It waits for nobody."
        raise NotFound(f"{run_id} is a run, and this takes a request's id. {rest}") from None


def run_id_of(store: ClarificationStore, typed: str) -> str:
    """The run that is named, or the root run of the request that is."""
    id = resolve(store, typed, "request", "run")
    if is_run_id(id):
        return id
    request = store.sync.get(id)
    if request.root_run_id:
        return request.root_run_id
    if request.run_id is None:
        raise WrongRequestKind(f"Request {id} has no run. The application that asked starts one.")
    try:
        return run_info(store, request.run_id).id
    except NotFound:
        raise NotFound(
            f"Request {id} led to the run {request.run_id!r}, which is not here. "
            "It may be in another system, database or scope, or have been pruned."
        ) from None


def root_of(store: ClarificationStore, typed: str) -> RunInfo:
    info = run_info(store, run_id_of(store, typed))
    return run_info(store, info.root_run_id) if info.parent_run_id else info


def run_info(store: ClarificationStore, run_id: str) -> RunInfo:
    return store.sync.get_run(run_id).sync.info()


def run_events(store: ClarificationStore, run_id: str) -> list[Event]:
    return store.sync.get_run(run_id).sync.events()


def run_value(store: ClarificationStore, run: RunInfo) -> object:
    """The JSON of the run's typed result, if it has one."""
    return store.sync.get_run(run.id).sync.wait(0).value if run.status == "completed" else None


def budget_failed_on(run: Run) -> str | None:
    feed = feed_of(run)
    anyio.run(feed.read)
    return failed_budget(feed)


def waiting_requests(store: ClarificationStore, events: Sequence[Event]) -> list[Request]:
    over = {e.request_id for e in events if isinstance(e, RequestSettled | RequestEnded)}
    opened = [e.request_id for e in events if isinstance(e, RequestOpened)]
    return [store.sync.get(id) for id in opened if id not in over]


def events_behind(store: ClarificationStore, request: Request) -> list[Event]:
    return run_events(store, request.root_run_id) if request.root_run_id else []
