"""The inbox command: what waits, one request at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import typer

from purra_interaction.admin.inspect import name_of, settle_as_seen
from purra_interaction.api.store import ClarificationStore
from purra_interaction.base.ids import new_id
from purra_interaction.cli import exits, lookups
from purra_interaction.cli.input import prompts
from purra_interaction.cli.input.interview import Leave, interview
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.options import By, Roles, acting
from purra_interaction.cli.output.approvals import vote_lines
from purra_interaction.cli.output.requests import request_page, settlement_text
from purra_interaction.cli.output.tables import hanging
from purra_interaction.cli.output.terminal import Heading, tell
from purra_interaction.concurrency.sync import run_blocking
from purra_interaction.domain.rules import eligibility
from purra_interaction.domain.types.people import Person
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.views import to_json
from purra_interaction.errors import (
    InvalidAnswer,
    InvalidArgument,
    LimitExceeded,
    NotFound,
    RequestClosed,
    RevisionConflict,
    UnreadableData,
)
from purra_interaction.presentation.formatting import is_call


def inbox(
    cli: Invocation,
    id: Annotated[str | None, typer.Argument(metavar="ID", help="Only this request.")] = None,
    by: By = None,
    roles: Roles = None,
) -> int:
    """Go through what you can decide, one request at a time.

    It needs a terminal. Enter alone leaves a request waiting, and never approves it.
    """
    if not prompts.can_ask():
        raise InvalidArgument(
            "The inbox needs a terminal on stdin and stderr. "
            "In a script, use `list --json`, then answer, approve, deny or reconcile."
        )
    store, person = cli.open(), acting(by, roles)
    queue = _waiting(store, person)
    if id is not None:
        queue = iter([(lookups.request_of(store, id).id, 1, 1)])
    decided: list[Request] = []
    status = exits.DONE
    try:
        for request_id, number, total in queue:
            tell("", Heading(f"--- {number} of {total} ---"))
            if request := _handle(store, request_id, person):
                decided.append(request)
            prompts.discard_typed_ahead()
    except (Leave, EOFError):
        tell("")
    except KeyboardInterrupt:
        tell("")
        status = exits.INTERRUPTED
    settled = [request for request in decided if request.state != "waiting"]
    left = len(_waiting_ids(store))
    rest = f"{left:,} still waiting" if left else "Nothing waits"
    counts = {"settled": len(settled), "voted on": len(decided) - len(settled)}
    summary = "".join(f"{count:,} {what}. " for what, count in counts.items() if count)
    cli.show(to_json(decided), lambda: [f"{summary}{rest} in {name_of(store)}."])
    if (others := left - len(_waiting_ids(store, person))) > 0:
        cli.advise(
            f"{others:,} of them can be decided only by others. To see by whom: {cli.hint('list')}"
        )
        if not roles:
            cli.advise("If you hold a role, add --role ROLE.")
    runs = dict.fromkeys(request.root_run_id for request in settled if request.root_run_id)
    infos = [lookups.run_info(store, run) for run in runs]
    if ready := [info.id for info in infos if info.status == "ready" and not is_call(info)]:
        go_on = ("resume", "APP", ready[0]) if len(ready) == 1 else ("worker", "APP")
        cli.advise("If no worker is running, go on, with APP as your file.py:agent:")
        cli.advise(f"  {cli.hint(*go_on)}")
    return status


def _waiting_ids(store: ClarificationStore, person: Person | None = None) -> list[str]:
    page = partial(store.sync.list_pending, "waiting", decidable_by=person)
    requests, _ = lookups.collect(page, None)
    return [request.id for request in requests]


def _waiting(store: ClarificationStore, person: Person) -> Iterator[tuple[str, int, int]]:
    """Yield each waiting id once, with its position and the total so far. New ones come last."""
    seen: set[str] = set()
    while new := [id for id in _waiting_ids(store, person) if id not in seen]:
        total = len(seen) + len(new)
        for id in new:
            seen.add(id)
            yield id, len(seen), total


def _handle(store: ClarificationStore, id: str, person: Person) -> Request | None:
    """Ask the person about one request. Return it if they settled it or voted on it."""
    try:
        while (request := store.sync.get(id)).state == "waiting":
            tell(*request_page(request, lookups.events_behind(store, request), person))
            eligibility.check(request, person, "decide")
            try:
                return _settle(store, request, person)
            except (RequestClosed, RevisionConflict):
                tell("", Heading("It changed while you looked, so your decision was not stored."))
                prompts.discard_typed_ahead()
    except NotFound:
        tell(f"{id} has been deleted.")
    except UnreadableData as error:
        tell(f"{id} is left waiting. {error}")
        return None
    except Leave as leave:
        if leave.quit:
            raise
        tell(f"{id} is left waiting.")
        return None
    closed = request.state in ("cancelled", "expired") or not request.decision
    tell(*hanging(f"{id} ", f"was already {request.state if closed else settlement_text(request)}"))
    return None


def _settle(store: ClarificationStore, shown: Request, person: Person) -> Request:
    while True:
        verb, payload = interview(store, shown, person)
        try:
            # A fresh key, so that another person's identical decision is not taken for a repeat.
            key = new_id("inbox")
            after = run_blocking(
                settle_as_seen,
                store,
                shown.id,
                verb,
                payload,
                by=person,
                seen=shown.revision,
                key=key,
            )
        except (InvalidAnswer, LimitExceeded) as error:
            tell(*hanging("Refused: ", str(error)))
        else:
            if after.state == "waiting":
                tell(*vote_lines(shown, after, person.name))
            else:
                tell(*hanging(f"{after.id} ", settlement_text(after)))
            return after
