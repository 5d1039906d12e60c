"""How a worker finds trees to execute, and gives back those that it cannot.

Abandoned trees go first. Then the scopes take turns, each with the tree that has been ready for
longest. Each worker remembers whose turn it is, so workers share nothing but the trees' rows.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain, islice, zip_longest

import sqlalchemy as sa

from purra_interaction.base.ids import could_be_id
from purra_interaction.domain.types.runs import Preset
from purra_interaction.storage.engine.query import Query, Tx, among, param, select, spread, update
from purra_interaction.storage.operations.leases import Lapsed, Lease, lapsed
from purra_interaction.storage.records import outbox, queue, rows
from purra_interaction.storage.records.rows import Root, Scope
from purra_interaction.storage.tables import NEVER_SQL, runs

# The most characters in `skipped_by`, the list of workers that cannot execute a run. A worker whose
# id is cut off the end tries the run again, so it must hold all that run at one time: hundreds.
_SKIPPERS_LENGTH = 8_000
# When a process dies, every tree that it held counts a death, though at most one caused it. So a
# tree with this many deaths is executed alone, until it makes progress. The number is above one,
# or the trees of every crashed worker would be recovered one at a time.
_SUSPECT = 2  # deaths

_c = runs.c
_leased = _c.owner.is_not(None), _c.runnable_at < NEVER_SQL
_CLAIM = Query[None](update(runs, "num", "owner", "fence", "runnable_at", "deaths"))
_RELEASE_ALL = Query[None](
    runs.update()
    .where(*_leased, _c.owner == param("holder"))
    .values(owner=sa.null(), runnable_at=param("now"))
)
_SKIP_ROW = Query[None](update(runs, "num", "skipped_by", "blocked").values(skipped=1))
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
    .values(skipped_by=sa.func.substr(_skippers, 1, _SKIPPERS_LENGTH), skipped=1)
)


@dataclass(frozen=True, slots=True)
class Claimant:
    """A worker, as it is at one moment."""

    id: str
    scope: Scope
    presets: tuple[Preset, ...]
    per_scope: int | None = None  # the most trees of one scope that it executes at once
    executing: Mapping[str, int] = field(default_factory=dict)  # how many trees, by scope
    last_scope: str = ""  # that of the last tree that it claimed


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
            _SKIP_ROW.run(tx, which=root.num, skipped_by=claimant.id, blocked=None)
        leases.append(lease)
    return leases


def release_all(tx: Tx, owner: str) -> None:
    """Undo a claim whose outcome never reached its worker."""
    _RELEASE_ALL.run(tx, holder=owner, now=tx.now)


def skip(tx: Tx, claimant: Claimant, root_id: str, reason: str, seen: int | None) -> None:
    """Keep this worker off the tree, and say why, until a move, a decision or a change of status.

    Receivers are told only by the first worker to skip it. `seen` is the journal's length when the
    worker found the reason. If the journal has grown, the reason may be gone, so nothing is done.
    """
    if seen is not None and rows.root(tx, None, root_id, lock=True).seq != seen:
        return
    for root, damaged in _UNBLOCKED.checked(tx, id=root_id):
        if not damaged:
            outbox.tell_of_run(tx, "run.blocked", root, tx.now, root.seq)
    _SKIP.run(tx, which=root_id, worker=claimant.id, blocked=reason)


def skip_stale(tx: Tx, claimant: Claimant, reasons: Mapping[Root, str]) -> list[Root]:
    """As `skip`, for trees that were read but not claimed. Returns those that had not changed."""
    found = queue.stale(tx, claimant.presets, claimant.scope, len(reasons), lock=True)
    unchanged = [root for root in found if root in reasons]
    for root in unchanged:
        if could_be_id(root.id):
            outbox.tell_of_run(tx, "run.blocked", root, tx.now, root.seq)
        _SKIP_ROW.run(tx, which=root.num, skipped_by=claimant.id, blocked=reasons[root])
    return unchanged


def _next(tx: Tx, claimant: Claimant, busy: Set[str], limit: int, lock: bool) -> list[Root]:
    if not limit:
        return []
    all_leased = partial(_leased_trees, tx, claimant, lock_lapsed=False)
    ready = partial(_ready_in_turn, tx, claimant, busy, limit, lock)
    tx.read_ahead(all_leased, ready)
    leased = all_leased()
    if any(root.id in busy and root.deaths >= _SUSPECT for root in leased):
        return []
    orphans = [root for root in leased if not _has_lapsed(tx, root) and root.owner_is_dead(tx)]
    ended = [root for root in leased if _has_lapsed(tx, root)]
    if ended and lock:
        ended = _leased_trees(tx, claimant, lock_lapsed=True)
    # A worker that wakes to find its own lease lapsed renews it. A claim would cut its calls short.
    abandoned = [root for root in orphans + ended if root.id not in busy]
    free = list(islice(_within_cap(claimant, chain(abandoned, ready())), limit))
    if suspects := [root for root in free if root.deaths_on_takeover >= _SUSPECT]:
        return [] if busy else suspects[:1]
    return free


def _has_lapsed(tx: Tx, root: Root) -> bool:
    return root.runnable_at is not None and root.runnable_at <= tx.now


def _ready_in_turn(
    tx: Tx, claimant: Claimant, busy: Set[str], limit: int, lock: bool
) -> Iterator[Root]:
    """The oldest of each scope, then the second oldest of each, and so on."""
    cap = claimant.per_scope
    full = sum(count >= cap for count in claimant.executing.values()) if cap else 0
    by_scope = queue.oldest_by_scope(
        tx,
        claimant.presets,
        claimant.scope,
        after=claimant.last_scope,
        worker=claimant.id,
        busy=busy,
        limit=limit + full,
        lock=lock,
    )
    return filter(None, chain.from_iterable(zip_longest(*by_scope)))


def _within_cap(claimant: Claimant, roots: Iterable[Root]) -> Iterator[Root]:
    executing = Counter(claimant.executing)
    for root in roots:
        if claimant.per_scope is None or executing[root.scope] < claimant.per_scope:
            executing[root.scope] += 1
            yield root


def _leased_trees(tx: Tx, claimant: Claimant, lock_lapsed: bool) -> list[Root]:
    """Of any revision, so that an abandoned tree which the worker cannot continue is reported."""
    ids = [preset.id for preset in claimant.presets]
    query = _leased_query(claimant.scope is not None, len(ids), lock_lapsed)
    return query.all(tx, scope=claimant.scope, me=f"%{claimant.id}%", now=tx.now, **spread(ids))


@cache
def _leased_query(by_scope: bool, presets: int, lock_lapsed: bool) -> Query[Root]:
    mine = select(runs, Root).where(*_leased, among(_c.preset_id, presets), queue.not_skipped(runs))
    if by_scope:
        mine = mine.where(_c.scope == param("scope"))
    if lock_lapsed:
        mine = mine.where(_c.runnable_at <= param("now")).with_for_update(skip_locked=True)
    return Query(mine.order_by(_c.runnable_at), Root)
