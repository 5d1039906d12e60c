"""Approving, denying or cancelling several things at once, for every front end.

Each is decided in a transaction of its own, exactly as it would be alone. So its policy applies,
and one that is refused does not hold up the others.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from purra_interaction.admin.access import PersonView
from purra_interaction.base import limits
from purra_interaction.base.ids import is_run_id
from purra_interaction.base.jsontext import Json
from purra_interaction.domain.types.people import person_of
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.runs import RunInfo
from purra_interaction.errors import (
    Conflict,
    InvalidArgument,
    PurraError,
    RequestClosed,
    RevisionConflict,
    StorageError,
    UnreadableData,
)

BatchVerb = Literal["approve", "deny", "cancel"]


class Item(NamedTuple):
    """A request, and the revision at which the person read it. `cancel` also takes a run."""

    id: str
    seen: int | None = None


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of one item. Just one of `request`, `run` and `error` is set."""

    id: str
    request: Request | None = None
    run: RunInfo | None = None
    error: PurraError | None = None
    before: Request | None = None  # the request as it was, which tells a repeat from a change


async def decide_each(
    view: PersonView,
    verb: BatchVerb,
    items: Iterable[Item],
    *,
    reason: str | None = None,
    key: str | None = None,
    report: Callable[[Outcome], object] = lambda outcome: None,
) -> list[Outcome]:
    """One outcome for each item, in order. `report` gets each as soon as it is known.

    Whatever would refuse every item is raised before anything changes.
    """
    person_of(view.person)  # refuses someone who may only read
    if key is not None:
        limits.check_name("key", key)
    if reason is not None:
        if verb != "deny":
            raise InvalidArgument(f"Only deny takes a `reason`. Leave it out to {verb}.")
        limits.check_text("reason", reason, limits.ANSWER_BYTES)
    payload: Json = {"reason": reason} if verb == "deny" else {}
    outcomes: list[Outcome] = []
    outage: StorageError | None = None
    for item in items:
        try:
            if outage:  # trying each of the rest would wait for the database again and again
                outcome = Outcome(item.id, error=outage)
            elif verb == "cancel":
                outcome = await _cancel(view, item.id)
            else:
                outcome = await _settle(view, verb, item, payload, key)
        except PurraError as error:
            outcome = Outcome(item.id, error=error)
            if isinstance(error, StorageError) and not isinstance(error, UnreadableData):
                outage = error
        outcomes.append(outcome)
        report(outcome)
    return outcomes


async def _settle(
    view: PersonView, verb: Literal["approve", "deny"], item: Item, payload: Json, key: str | None
) -> Outcome:
    before = await view.request(item.id)
    if item.seen is not None and item.seen > before.revision:
        raise RevisionConflict(
            f"Request {item.id} is at revision {before.revision}, not {item.seen}. "
            "Read it again before you decide."
        )
    after = await view.settle(before, verb, payload, item.seen, key)
    if after.state != "waiting" and after.decision is None:  # a repeated vote, and it has ended
        raise RequestClosed(f"Request {item.id} is {after.state}, so nothing was changed.")
    return Outcome(item.id, request=after, before=before)


async def _cancel(view: PersonView, id: str) -> Outcome:
    if not is_run_id(id):
        before = await view.request(id)
        return Outcome(id, request=await view.cancel(before), before=before)
    run, _ = await view.run(id)
    info = await run.cancel(by=view.person)
    if info.status != "cancelled":
        raise Conflict(f"Run {id} has already {info.status}, so there is nothing to cancel.")
    return Outcome(id, run=info)
