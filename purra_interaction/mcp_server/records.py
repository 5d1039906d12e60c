"""Finding the stored call that a client means.

A client that sends a call again gives it a new request id, so a call is known by what it says: who
asks, the tool and the arguments. Identical calls are numbered from 1, with no gaps. The digest and
the number together are the call's id for clients, and its key for `store.call`. Servers that race
therefore arrive at the same key, and share one execution.
"""

import re
from bisect import bisect_left
from dataclasses import dataclass, replace
from datetime import datetime

from purra_interaction.base.jsontext import Json, digest
from purra_interaction.base.times import instant, moment
from purra_interaction.errors import Conflict, NotFound
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.records import audit, journal, keys, rows

_ID = re.compile(r"mcp-[0-9a-f]{32}-([1-9][0-9]{0,17})")


@dataclass(frozen=True, slots=True)
class ClientCall:
    requester: str
    tool: str
    arguments: Json
    number: int = 1

    @property
    def id(self) -> str:
        return self.id_of(self.number)

    def id_of(self, number: int) -> str:
        return f"mcp-{digest([self.requester, self.tool, self.arguments])}-{number}"

    def next(self) -> "ClientCall":
        return replace(self, number=self.number + 1)


def join(tx: Tx, scope: str, call: ClientCall, window: int) -> tuple[ClientCall, datetime | None]:
    """The latest identical call, and when it ended if it has.

    If there is none, or it ended `window` microseconds ago or more, this gives a new one.
    """
    latest = replace(call, number=_count(tx, scope, call))
    try:
        run = rows.run_view(tx, rows.run(tx, scope, run_id_of(tx, scope, latest.id)))
    except NotFound:  # there never was one, or it has been pruned or erased
        _refuse_if_just_erased(tx, scope, latest, window)
        return latest.next(), None
    if run.ended_at and tx.now >= instant(run.ended_at) + window:
        return latest.next(), None
    return latest, run.ended_at


def find(tx: Tx, scope: str, requester: str, id: str) -> ClientCall:
    """The call as it was first sent. Another requester's is not found."""
    if parts := _ID.fullmatch(id):
        root = rows.root(tx, scope, run_id_of(tx, scope, id))
        _, tool, arguments = journal.load(tx, root).root.begun.direct_call or ("", "", {})
        call = ClientCall(requester, tool, arguments, int(parts[1]))
        if call.id == id:
            return call
    raise rows.not_found("call", id)


def run_id_of(tx: Tx, scope: str, id: str) -> str:
    if found := keys.find(tx, scope, "call", id):
        return found
    raise rows.not_found("call", id)


def _refuse_if_just_erased(tx: Tx, scope: str, call: ClientCall, window: int) -> None:
    """A retry must not run the call again. Its end is erased too, so count from the erasure."""
    run_id = keys.find(tx, scope, "call", call.id)
    erased = audit.erased_at(tx, scope, run_id) if run_id else None
    if erased is not None and tx.now < erased + window:
        raise Conflict(
            "Nothing ran now. An identical call has ended, and its result was erased. "
            f"To make it a second time, send it after {moment(erased + window):%FT%TZ}."
        )


def _count(tx: Tx, scope: str, call: ClientCall) -> int:
    """How many identical calls were made. A client that polls makes thousands, so this bisects."""

    def is_unused(number: int) -> bool:
        return keys.find(tx, scope, "call", call.id_of(number)) is None

    unused = 1
    while not is_unused(unused):
        unused *= 2
    return bisect_left(range(unused), True, lo=unused // 2 + 1, key=is_unused) - 1
