"""How a worker finds trees to execute, and gives back those that it cannot."""

from dataclasses import dataclass
from functools import cache

import sqlalchemy as sa

from purra_interaction.storage.leases import Lease
from purra_interaction.storage.query import Query, Tx, among, param, select, spread, update
from purra_interaction.storage.rows import Root, Scope
from purra_interaction.storage.tables import runs

_SKIPPERS_LENGTH = 400  # characters of `skipped_by`: the last twenty or so workers

_c = runs.c
_CLAIM = Query[None](update(runs, "num", "owner", "fence", "runnable_at", "strikes"))
_RELEASE_ALL = Query[None](
    runs.update()
    .where(_c.runnable_at.is_not(None), _c.owner == param("holder"))
    .values(owner=sa.null(), runnable_at=param("now"))
)
_skippers = param("worker", type_=sa.Text).concat(sa.func.coalesce(_c.skipped_by, ""))
_SKIP = Query[None](
    update(runs, "id", "blocked")
    .where(_c.runnable_at.is_not(None))
    .values(skipped_by=sa.func.substr(_skippers, 1, _SKIPPERS_LENGTH))
)


@dataclass(frozen=True, slots=True)
class Claimant:
    """A worker takes every revision of its preset ids, so that it can say which it lacks."""

    id: str
    scope: Scope
    preset_ids: tuple[str, ...]


def has_work(tx: Tx, claimant: Claimant) -> bool:
    return bool(_free(tx, claimant, limit=1, lock=False))


def claim(tx: Tx, claimant: Claimant, owner: str, length: int, limit: int) -> list[Lease]:
    leases = []
    for root in _free(tx, claimant, limit, lock=True):
        lease = Lease.on(root, owner, length, not (root.owner and tx.is_dead(root.owner)))
        values = {"fence": lease.fence, "runnable_at": tx.now + length, "strikes": lease.deaths}
        _CLAIM.run(tx, which=root.num, owner=owner, **values)
        lease.held = True
        leases.append(lease)
    return leases


def release_all(tx: Tx, owner: str) -> None:
    """Undo a claim whose outcome never reached its worker."""
    _RELEASE_ALL.run(tx, holder=owner, now=tx.now)


def skip(tx: Tx, claimant: Claimant, root_id: str, reason: str) -> None:
    """Keep this worker off the tree until its status next changes, and say why."""
    _SKIP.run(tx, which=root_id, worker=claimant.id, blocked=reason)


def _free(tx: Tx, claimant: Claimant, limit: int, lock: bool) -> list[Root]:
    """Trees whose owner has died, then those that have been runnable for longest."""
    due, leased = _queries(claimant.scope is not None, len(claimant.preset_ids), lock)
    values = spread(claimant.preset_ids)
    values |= {"scope": claimant.scope, "me": f"%{claimant.id}%", "now": tx.now}
    orphans = [root for root in leased.all(tx, **values) if tx.is_dead(str(root.owner))][:limit]
    return orphans + due.all(tx, **values, limit=limit - len(orphans))


@cache
def _queries(by_scope: bool, presets: int, lock: bool) -> tuple[Query[Root], Query[Root]]:
    mine = select(runs, Root).where(
        among(_c.preset_id, presets), sa.func.coalesce(_c.skipped_by, "").not_like(param("me"))
    )
    if by_scope:
        mine = mine.where(_c.scope == param("scope"))
    due = mine.where(_c.runnable_at <= param("now")).order_by(_c.runnable_at).limit(param("limit"))
    leased = mine.where(_c.runnable_at > param("now"), _c.owner.is_not(None))
    return Query(due.with_for_update(skip_locked=True) if lock else due, Root), Query(leased, Root)
