"""How a worker finds trees to execute, and gives back those that it cannot."""

from collections.abc import Set
from dataclasses import dataclass
from functools import cache

import sqlalchemy as sa

from purra_interaction.base.ids import could_be_id
from purra_interaction.base.times import NEVER
from purra_interaction.storage.engine.query import Query, Tx, among, param, select, spread, update
from purra_interaction.storage.operations.leases import Lapsed, Lease, lapsed
from purra_interaction.storage.records import outbox
from purra_interaction.storage.records.rows import Root, Scope
from purra_interaction.storage.tables import runs

# The most characters in `skipped_by`, the list of workers that cannot execute a run. A worker whose
# id is cut off the end tries the run again, so it must hold all that run at one time: hundreds.
_SKIPPERS_LENGTH = 8_000
# When a process dies, every tree that it held counts a death, though at most one caused it. So a
# tree with this many deaths is executed alone, until it makes progress. The number is above one,
# or the trees of every crashed worker would be recovered one at a time.
_SUSPECT = 2  # deaths

_c = runs.c
_CLAIM = Query[None](update(runs, "num", "owner", "fence", "runnable_at", "deaths"))
_RELEASE_ALL = Query[None](
    runs.update()
    .where(_c.runnable_at.is_not(None), _c.owner == param("holder"))
    .values(owner=sa.null(), runnable_at=param("now"))
)
_SKIP_ROW = Query[None](update(runs, "num", "skipped_by"))
_skippers = param("worker", type_=sa.Text).concat(sa.func.coalesce(_c.skipped_by, ""))
_UNBLOCKED = Query(
    select(runs, Root)
    .where(_c.id == param("id"), _c.runnable_at.is_not(None), _c.blocked.is_(None))
    .with_for_update(),
    Root,
)
_SKIP = Query[None](
    update(runs, "id", "blocked")
    .where(_c.runnable_at.is_not(None))
    .values(skipped_by=sa.func.substr(_skippers, 1, _SKIPPERS_LENGTH))
)


@dataclass(frozen=True, slots=True)
class Claimant:
    """A worker. It claims any revision of its preset ids, so that it can report one it lacks."""

    id: str
    scope: Scope
    preset_ids: tuple[str, ...]


def look(tx: Tx, claimant: Claimant, busy: Set[str], limit: int) -> tuple[bool, Lapsed]:
    """Whether there is anything to claim, and which of it has an owner who may yet renew."""
    found = _next(tx, claimant, busy, limit, lock=False)
    return bool(found), lapsed(tx, found)


def claim(
    tx: Tx,
    claimant: Claimant,
    busy: Set[str],
    limit: int,
    owner: str,
    length: int,
    abandoned: Lapsed | None = None,
) -> list[Lease]:
    """Lease up to `limit` trees to a worker that is executing those in `busy`.

    If `abandoned` is given, no other lapsed lease is taken from an owner who may be alive.
    """
    leases = []
    found = _next(tx, claimant, busy, limit, lock=True)
    ended = lapsed(tx, found)
    for root in found:
        if (
            abandoned is not None
            and root.id in ended
            and ended[root.id] > abandoned.get(root.id, 0)
        ):
            continue
        lease = Lease.on(root, owner, length, not root.owner_is_dead(tx))
        values = {"fence": lease.fence, "runnable_at": tx.now + length, "deaths": lease.deaths}
        _CLAIM.run(tx, which=root.num, owner=owner, **values)
        if not could_be_id(root.id):  # damaged, so `skip` would not find it
            _SKIP_ROW.run(tx, which=root.num, skipped_by=claimant.id)
        leases.append(lease)
    return leases


def release_all(tx: Tx, owner: str) -> None:
    """Undo a claim whose outcome never reached its worker."""
    _RELEASE_ALL.run(tx, holder=owner, now=tx.now)


def skip(tx: Tx, claimant: Claimant, root_id: str, reason: str) -> None:
    """Keep this worker off the tree until its status next changes, and say why.

    Receivers are told only by the first worker to skip it.
    """
    for root, damaged in _UNBLOCKED.checked(tx, id=root_id):
        if not damaged:
            outbox.tell_of_run(tx, "run.blocked", root, tx.now, root.seq)
    _SKIP.run(tx, which=root_id, worker=claimant.id, blocked=reason)


def _next(tx: Tx, claimant: Claimant, busy: Set[str], limit: int, lock: bool) -> list[Root]:
    """Trees whose owner has died, then those that have been runnable for longest."""
    if not limit:
        return []
    due_query, leased_query = _queries(claimant.scope is not None, len(claimant.preset_ids), lock)
    values = spread(claimant.preset_ids)
    values |= {"scope": claimant.scope, "me": f"%{claimant.id}%", "now": tx.now}
    leased = leased_query.all(tx, **values)
    due = due_query.all(tx, **values, limit=limit + len(busy))
    if any(root.id in busy and root.deaths >= _SUSPECT for root in leased + due):
        return []
    orphans = [root for root in leased if root.owner_is_dead(tx)]
    # A worker that wakes to find its own lease lapsed renews it. A claim would cut its calls short.
    free = [root for root in orphans + due if root.id not in busy][:limit]
    if suspects := [root for root in free if root.deaths_on_takeover >= _SUSPECT]:
        return [] if busy else suspects[:1]
    return free


@cache
def _queries(by_scope: bool, presets: int, lock: bool) -> tuple[Query[Root], Query[Root]]:
    mine = select(runs, Root).where(
        among(_c.preset_id, presets), sa.func.coalesce(_c.skipped_by, "").not_like(param("me"))
    )
    if by_scope:
        mine = mine.where(_c.scope == param("scope"))
    # A tree with no owner is due even if the clock has been set back since it became ready.
    unheld = sa.or_(_c.runnable_at <= param("now"), _c.owner.is_(None))
    mine = mine.where(_c.runnable_at < NEVER)  # not parked or queued
    due = mine.where(unheld)
    due = due.order_by(_c.runnable_at).limit(param("limit"))
    leased = mine.where(_c.runnable_at > param("now"), _c.owner.is_not(None))
    return Query(due.with_for_update(skip_locked=True) if lock else due, Root), Query(leased, Root)
