"""Leases: who executes a tree, and the commit by which they write to it.

A lease is three columns of the root's row. `owner` names the executor. `runnable_at` is when the
lease runs out, and the owner's heartbeat keeps moving it on. `fence` rises by one at each claim.

An executor's commit updates that row only if its fence, owner and journal length are as the
executor last saw them. So one that was frozen past its lease, and has been replaced, can store
nothing when it wakes.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from purra_interaction.base.ids import could_be_id
from purra_interaction.base.jsontext import Json
from purra_interaction.domain.journal.codec import Definition
from purra_interaction.domain.journal.entries import Entry, Started
from purra_interaction.domain.journal.fold import Draft, Tree
from purra_interaction.domain.journal.history import Earlier
from purra_interaction.domain.types.requests import Grant
from purra_interaction.storage import tables
from purra_interaction.storage.engine.query import (
    Query,
    Tx,
    among,
    param,
    spread,
    unless_locked,
    update,
)
from purra_interaction.storage.operations import turns
from purra_interaction.storage.records import (
    attachments,
    earlier_turns,
    grants,
    journal,
    rows,
    runs,
)
from purra_interaction.storage.records.rows import Root, Scope

_c = tables.runs.c
_held = (_c.owner == param("holder"),)
_RENEW = Query[None](update(tables.runs, "id", "runnable_at").where(*_held, unless_locked(_c.id)))
# It must change the row, or it would succeed on a full disk. It moves the lease's end back by a
# microsecond, so that nobody takes it for a renewal.
_PROBE = Query[None](
    update(tables.runs, "id")
    .where(_c.owner.is_not(None), _c.runnable_at <= param("ended"), unless_locked(_c.id))
    .values(runnable_at=_c.runnable_at - 1)
)
_RELEASE = Query[None](update(tables.runs, "id", "owner", "runnable_at").where(*_held))
_MARKS_PAGE = 32  # short pages are padded, so that one statement does for all
_MARKS = Query[tuple[str, int, str | None]](
    sa.select(_c.id, _c.seq, _c.owner).where(among(_c.id, _MARKS_PAGE))
)

Lapsed = Mapping[str, int]  # root id -> when its lease ran out


class Outdated(Exception):
    """A draft was not stored: the lease is lost, someone else has appended since it was read, or
    a grant that it was decided under has been revoked."""


@dataclass(slots=True)
class Snapshot:
    """A tree, and all that executing it needs, as one transaction saw them."""

    root: Root
    tree: Tree
    earlier: Earlier
    definitions: dict[str, Definition]
    free: bool
    owner_may_live: bool
    lapsed: Lapsed


@dataclass(slots=True)
class Lease:
    """The right to execute a tree, held or about to be claimed."""

    root_id: str
    scope: str
    owner: str
    length: int
    fence: int  # the tree's fence under this lease: one more than it had before
    deaths: int  # executors in a row that died on the tree
    last_owner_may_live: bool

    @classmethod
    def on(cls, root: Root, owner: str, length: int, last_owner_may_live: bool) -> "Lease":
        fence, deaths = root.fence + 1, root.deaths_on_takeover
        return cls(root.id, root.scope, owner, length, fence, deaths, last_owner_may_live)

    def fits(self, snapshot: Snapshot) -> bool:
        """Whether the lease is held, or can still be claimed."""
        root = snapshot.root
        return self.is_held(root) or (snapshot.free and root.fence == self.fence - 1)

    def is_held(self, root: Root) -> bool:
        return (root.owner, root.fence) == (self.owner, self.fence)


def snapshot(tx: Tx, scope: Scope, run_id: str) -> Snapshot:
    if could_be_id(run_id):
        tx.read_ahead(
            lambda: rows.root(tx, scope, run_id),
            lambda: journal.read_ahead(tx, run_id),
            lambda: runs.definition_of(tx, run_id),
        )
    root = rows.root(tx, scope, run_id)
    tree = journal.load(tx, root)
    return _snapshot(tx, root, tree, earlier_turns.load(tx, root, tree))


def new_entries(
    tx: Tx, lease: Lease, tree: Tree
) -> tuple[Snapshot, list[tuple[Entry, int]]] | None:
    """For a lease's holder, whose tree has folded only stored entries: a snapshot with that tree
    and no earlier turns, and the entries that it has yet to fold. None if that will not do."""
    root = rows.root(tx, None, tree.id)
    if not lease.is_held(root) or root.seq < tree.seq:
        return None
    entries = journal.read(tx, root, after=tree.seq)
    if any(at < tree.at for _, at in entries):  # the time since would count as active twice
        return None
    return _snapshot(tx, root, tree, Earlier()), entries


def _snapshot(tx: Tx, root: Root, tree: Tree, earlier: Earlier) -> Snapshot:
    texts = runs.definition_of(tx, root.id)
    used = {run.definition for run in tree.runs.values() if run.live}
    definitions = {id: runs.definition(tx, id, texts.get(id)) for id in used}
    may_live = not root.owner_is_dead(tx)
    return Snapshot(
        root, tree, earlier, definitions, runs.is_free(tx, root), may_live, lapsed(tx, [root])
    )


def commit(
    tx: Tx,
    lease: Lease,
    draft: Draft,
    last: Root,
    definitions: Iterable[Definition],
    granted: Iterable[Grant],
) -> Root:
    """Store the draft, which follows on `last`, and return the root as that leaves it.

    The first commit of a lease that is not held yet also claims it, which saves a disk flush.
    """
    ours = last.owner == lease.owner
    # Its owner may have renewed the lease since it was seen to have lapsed.
    if last.owner and not ours and not runs.is_free(tx, rows.root(tx, None, last.id, lock=True)):
        raise Outdated
    held: Json = {"runnable_at": tx.now + lease.length}
    if not ours:
        held.update(owner=lease.owner, fence=lease.fence, deaths=lease.deaths)
    if not (after := journal.advance(tx, last, draft.entries, draft.now, draft.tree, **held)):
        raise Outdated
    for grant in granted:
        used = any(isinstance(x, Started) and x.allowed_by == grant.id for x in draft.entries)
        if used and not grants.hold(tx, grant.id):
            raise Outdated
    for definition in sorted(definitions, key=lambda definition: definition.id):
        runs.define(tx, definition)
    attachments.keep(tx, after, draft.attachments)
    journal.record(tx, after, draft.entries, draft.now, draft.tree)
    turns.start_next(tx, after)
    return after


def renew(tx: Tx, lease: Lease) -> bool:
    """False if the lease is not held, or its row is locked: waiting would hold up other writes."""
    until = tx.now + lease.length
    return bool(_RENEW.count(tx, which=lease.root_id, holder=lease.owner, runnable_at=until))


def lapsed(tx: Tx, roots: Iterable[Root]) -> Lapsed:
    """Of these trees, those whose lease has run out though their owner may be alive."""
    return {
        root.id: root.runnable_at
        for root in roots
        if root.owner and root.runnable_at is not None
        if root.runnable_at <= tx.now and not root.owner_is_dead(tx)
    }


def still_lapsed(tx: Tx, seen: Lapsed) -> Lapsed:
    """Those that have not been renewed since, though this write shows that they could be."""
    return {id: ended for id, ended in seen.items() if _PROBE.count(tx, which=id, ended=ended)}


def release(tx: Tx, lease: Lease) -> None:
    """Give the lease up with no journal entry. The next executor recovers as after a crash."""
    _RELEASE.run(tx, which=lease.root_id, holder=lease.owner, owner=None, runnable_at=tx.now)
    tx.woke = True


def marks(tx: Tx, root_ids: Sequence[str]) -> dict[str, tuple[int, str | None]]:
    """Each tree's journal length and owner: what changes when anything happens to it."""
    found: dict[str, tuple[int, str | None]] = {}
    for start in range(0, len(root_ids), _MARKS_PAGE):
        some = [*root_ids[start : start + _MARKS_PAGE], *[""] * _MARKS_PAGE][:_MARKS_PAGE]
        found |= {id: (seq, owner) for id, seq, owner in _MARKS.all(tx, **spread(some))}
    return found
