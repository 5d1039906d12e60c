"""The inbox command: what waits, one request at a time."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Annotated

import typer

from purra_interaction.admin.inspect import name_of
from purra_interaction.api.store import ClarificationStore
from purra_interaction.base.ids import new_id
from purra_interaction.cli import exits, lookups
from purra_interaction.cli.input import prompts
from purra_interaction.cli.input.interview import Leave, interview
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.options import By, person
from purra_interaction.cli.output.requests import request_page, settlement_text
from purra_interaction.cli.output.tables import hanging
from purra_interaction.cli.output.terminal import Heading, is_terminal, tell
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


def inbox(
    cli: Invocation,
    id: Annotated[str | None, typer.Argument(metavar="ID", help="Only this request.")] = None,
    by: By = None,
) -> int:
    """Go through what waits, one request at a time.

    It needs a terminal. Enter alone leaves a request waiting, and never approves it.
    """
    if not (is_terminal(sys.stdin) and is_terminal(sys.stderr)):
        raise InvalidArgument(
            "The inbox needs a terminal on stdin and stderr. "
            "In a script, use `list --json`, then answer, approve, deny or reconcile."
        )
    store, by = cli.open(), person(by)
    queue = _waiting(store) if id is None else iter([(lookups.request_of(store, id).id, 1, 1)])
    settled: list[Request] = []
    status = exits.DONE
    try:
        for request_id, number, total in queue:
            tell("", Heading(f"--- {number} of {total} ---"))
            if request := _handle(store, request_id, by):
                settled.append(request)
            prompts.discard_typed_ahead()
    except (Leave, EOFError):
        tell("")
    except KeyboardInterrupt:
        tell("")
        status = exits.INTERRUPTED
    left = len(_waiting_ids(store))
    rest = f"{left:,} still waiting" if left else "Nothing waits"
    summary = f"{len(settled):,} settled. " if settled else ""
    cli.show(to_json(settled), lambda: [f"{summary}{rest} in {name_of(store)}."])
    runs = dict.fromkeys(request.root_run_id for request in settled if request.root_run_id)
    if ready := [run for run in runs if lookups.run_info(store, run).status == "ready"]:
        go_on = ("resume", "APP", ready[0]) if len(ready) == 1 else ("worker", "APP")
        cli.advise("If no worker is running, go on, with APP as your file.py:agent:")
        cli.advise(f"  {cli.hint(*go_on)}")
    return status


def _waiting_ids(store: ClarificationStore) -> list[str]:
    requests, _ = lookups.collect(partial(store.sync.list_pending, "waiting"), None)
    return [request.id for request in requests]


def _waiting(store: ClarificationStore) -> Iterator[tuple[str, int, int]]:
    """Yield each waiting id once, with its position and the total so far. New ones come last."""
    seen: set[str] = set()
    while new := [id for id in _waiting_ids(store) if id not in seen]:
        total = len(seen) + len(new)
        for id in new:
            seen.add(id)
            yield id, len(seen), total


def _handle(store: ClarificationStore, id: str, by: str) -> Request | None:
    """Ask the person about one request. Return it if they settled it."""
    try:
        while (request := store.sync.get(id)).state == "waiting":
            tell(*request_page(request, lookups.events_behind(store, request)))
            try:
                return _settle(store, request, by)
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


def _settle(store: ClarificationStore, shown: Request, by: str) -> Request:
    while True:
        verb, payload = interview(store, shown)
        try:
            # A fresh key, so that another person's identical decision is not taken for a repeat.
            settled: Request = getattr(store.sync, verb)(
                shown.id, revision=shown.revision, key=new_id("inbox"), by=by, **payload
            )
        except (InvalidAnswer, LimitExceeded) as error:
            tell(*hanging("Refused: ", str(error)))
        else:
            tell(*hanging(f"{settled.id} ", settlement_text(settled)))
            return settled
