"""Looking at requests: list and show."""

from functools import partial
from typing import Annotated, Literal

import typer

from purra_interaction.admin.access import PersonView
from purra_interaction.admin.inspect import name_of, resolve
from purra_interaction.api.store import ClarificationStore
from purra_interaction.base.ids import is_run_id
from purra_interaction.cli import hints, lookups
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.options import (
    AnyId,
    By,
    Labels,
    OfKind,
    OfRisk,
    Roles,
    Search,
    Since,
    Until,
    acting,
    matching,
)
from purra_interaction.cli.output.requests import request_page, request_table
from purra_interaction.cli.output.runs import run_page
from purra_interaction.cli.output.terminal import tell
from purra_interaction.concurrency.sync import run_blocking
from purra_interaction.domain.types.states import PENDING
from purra_interaction.domain.types.views import to_json
from purra_interaction.errors import InvalidArgument

_RESUMING = (
    "The application that asked is starting its run, or was cut short doing so. "
    "If this lasts, have it call ClarificationWorkflow.resume again, with find=."
)


def list_requests(
    cli: Invocation,
    state: Annotated[
        Literal["waiting", "ready", "resuming", "resumed", "expired", "cancelled", "all"] | None,
        typer.Option(
            help="These, and not the pending ones. Ready is settled, but not yet resumed."
        ),
    ] = None,
    kind: OfKind = None,
    risk: OfRisk = None,
    labels: Labels = None,
    search: Search = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="The oldest N.")] = None,
    by: By = None,
    roles: Roles = None,
) -> None:
    """List pending requests, oldest first.

    With --by or --role, it lists only those that you can decide.
    """
    match = matching(labels, search, since, until)
    store = cli.open()
    person = acting(by, roles) if by is not None or roles else None
    one = None if state == "all" else state
    if state is None or state in PENDING:
        page = partial(store.sync.list_pending, one, kind, decidable_by=person, risk=risk, **match)
    elif person:
        raise InvalidArgument(
            "Only a waiting request can be decided. Drop --state, or --by and --role."
        )
    else:
        page = partial(store.sync.list_requests, state=one, kind=kind, risk=risk, **match)
    requests, more = lookups.collect(page, limit)
    tasks = {} if cli.json else run_blocking(PersonView(store, acting(by, roles)).tasks, requests)
    cli.show(to_json(requests), lambda: request_table(requests, tasks) if requests else [])
    if more:
        tell("There are more. Leave out --limit to see them all.")
    if not requests:
        narrowed = state or kind or risk or any(match.values()) or person or cli.scope
        which = "matching" if narrowed else "pending"
        cli.advise(f"No {which} requests in {name_of(store)}.")


def show(cli: Invocation, id: AnyId, by: By = None, roles: Roles = None) -> None:
    """Show a request with its context, or a run.

    If you cannot decide the request, it says why.
    """
    store = cli.open()
    id = resolve(store, id, "request", "run")
    if is_run_id(id):
        _show_run(cli, store, id)
    else:
        _show_request(cli, store, id, by, roles)


def _show_request(
    cli: Invocation, store: ClarificationStore, id: str, by: str | None, roles: list[str] | None
) -> None:
    request, reader = store.sync.get(id), acting(by, roles)
    cli.show(
        to_json(request),
        lambda: request_page(request, lookups.events_behind(store, request), reader),
    )
    if request.state == "waiting":
        who = ["--by", by] if by else []
        who += [word for role in roles or () for word in ("--role", role)]
        cli.advise("", *hints.to_settle(cli, [request], who))
    elif request.state == "ready" and (steps := hints.to_go_on(cli, store, request.root_run_id)):
        cli.advise("", *steps)
    elif request.state == "resuming":
        cli.advise("", _RESUMING)


def _show_run(cli: Invocation, store: ClarificationStore, id: str) -> None:
    info = lookups.run_info(store, id)
    events = lookups.run_events(store, id) if info.parent_run_id else []
    path = next((event.agent_path for event in events if event.run_id == id), ())
    cli.show(to_json(info), lambda: run_page(info, path, lookups.run_value(store, info)))
    if steps := hints.to_go_on(cli, store, info.root_run_id):
        cli.advise("", *steps)
