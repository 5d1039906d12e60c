"""Reading a tree's journal, and appending to it together with the rows that follow from it."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from purra_interaction.base.jsontext import Json, dumps
from purra_interaction.base.times import NEVER
from purra_interaction.domain.journal import codec, to_audit
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal.fold import Tree
from purra_interaction.domain.journal.state import RunNode
from purra_interaction.domain.journal.summary import summary
from purra_interaction.domain.rules.timers import run_due
from purra_interaction.domain.types.notifications import NotificationType
from purra_interaction.domain.types.states import ENDED, EXECUTABLE, RUN, RunStatus, move
from purra_interaction.storage.engine.query import Inserts, Query, Tx, param, update
from purra_interaction.storage.records import audit, outbox, requests, runs
from purra_interaction.storage.records.rows import Root, reading_stored
from purra_interaction.storage.tables import journal
from purra_interaction.storage.tables import runs as runs_table

Row = tuple[int, int, str, int, str]  # an entry's number, time, tag, version and body

_c = journal.c
_root_num = sa.select(runs_table.c.num).where(runs_table.c.id == param("id"))
_READ = Query[Row](
    journal.select()
    .with_only_columns(_c.seq, _c.at, _c.tag, _c.version, _c.body)
    .where(_c.root == _root_num.scalar_subquery(), _c.seq > param("after"))
    .order_by(_c.seq)
)
_APPEND = Inserts(journal)
# There is a statement for each set of columns that may change, because SQLite rewrites the indexes
# of every column that an update names.
_STEP = ("seq", "deaths", "summary")
_SKIP = ("blocked", "skipped_by", "skipped")
_MOVE = ("status", "fence", "owner", "runnable_at", "due_at", "ended_at", *_SKIP)
_r = runs_table.c
_unchanged = (
    _r.seq == param("last_seq"),
    _r.fence == param("last_fence"),
    sa.func.coalesce(_r.owner, "") == param("last_owner"),
)
_UPDATE = {
    (has_summary, more): Query[None](
        update(runs_table, "id", *_STEP[: 3 if has_summary else 2], *more).where(*_unchanged)
    )
    for has_summary in (False, True)
    for more in ((), _SKIP, _MOVE)
}
_PROGRESS = (e.Replied, e.Finished, e.Summarised)
_RESCHEDULING = (e.Dequeued, e.PresetMoved)  # these change who may execute a tree, or when
# These may end the call whose missing tool blocked a tree, so workers that skipped it try again.
_UNBLOCKING = (e.Settled, e.Closed)
_ENDINGS: dict[RunStatus, NotificationType] = {
    "completed": "run.completed",
    "failed": "run.failed",
    "cancelled": "run.cancelled",
}
_UPDATE_CHILD = Query[None](update(runs_table, "id", "status", "summary", "ended_at"))


def read_ahead(tx: Tx, root_id: str) -> None:
    """For `Tx.read_ahead`: the statement of `load`, before the root's row is known."""
    _READ.all(tx, id=root_id, after=0)


def read(tx: Tx, root: Root, after: int = 0) -> list[tuple[e.Entry, int]]:
    """The entries after a number, each with its time."""
    found = _READ.intact(tx, f"journal of run {root.id}", id=root.id, after=after)
    return decoded(root, found, after)


def decoded(root: Root, found: Sequence[Row], after: int = 0) -> list[tuple[e.Entry, int]]:
    with reading_stored(f"journal of run {root.id}"):
        expected = range(after + 1, root.seq + 1)
        if len(found) != len(expected) or [row[0] for row in found] != list(expected):
            raise ValueError("entries are missing")
        return [(codec.decode(tag, version, body), at) for _, at, tag, version, body in found]


def load(tx: Tx, root: Root, then: Sequence[e.Entry] = ()) -> Tree:
    """Fold the stored journal, and `then` some entries that are about to be appended."""
    return folded(Tree(root.id), [*read(tx, root), *((entry, tx.now) for entry in then)])


def folded(tree: Tree, entries: Sequence[tuple[e.Entry, int]]) -> Tree:
    with reading_stored(f"journal of run {tree.id}"):
        for entry, at in entries:
            tree.apply(entry, at)
    return tree


def append(
    tx: Tx, root: Root, new: Sequence[e.Entry], at: int, tree: Tree | None, **changes: Any
) -> Root:
    """Append to a tree whose root is locked, and return the root as that leaves it.

    `tree` has folded the entries. It may be None if they change no run's summary.
    """
    if not new:
        return root
    after = advance(tx, root, new, at, tree, **changes)
    assert after
    record(tx, after, new, at, tree)
    return after


def advance(
    tx: Tx, last: Root, new: Sequence[e.Entry], at: int, tree: Tree | None, **changes: Any
) -> Root | None:
    """Update the root's row for the new entries, which also locks it.

    Returns None, and changes nothing, if the row's journal length, fence or owner is no longer as
    in `last`. `changes` are new values for the lease's columns. Apart from `deaths`, they are
    stored only with an entry that changes a status.
    """
    status, moved, deaths = last.status, False, changes.get("deaths", last.deaths)
    unblocked = False
    for entry in new:
        if type(entry) is e.StatusMoved and not entry.run:
            status, moved = move(RUN, status, entry.status), True
        elif type(entry) is e.StatusMoved and entry.status == "cancelled" and status in EXECUTABLE:
            moved = True  # let workers try the tree again: they may have lacked this child's agent
        elif type(entry) in _RESCHEDULING or (type(entry) is e.RunBegun and entry.queued):
            moved = True
        elif type(entry) in _PROGRESS:
            deaths = 0
        elif type(entry) in _UNBLOCKING:
            unblocked = status in EXECUTABLE
    changes.update(seq=last.seq + len(new), deaths=deaths if status in EXECUTABLE else 0)
    if moved or unblocked:
        tx.woke |= status == "ready"
    if moved:
        changes = _after_move(last, status, changes, tree, tx.now)
    more = _MOVE if moved else _SKIP if unblocked else ()
    changed = _UPDATE[tree is not None, more].expect_change(
        tx,
        **changes,
        summary=tree and dumps(summary(tree, tree.root)),
        ended_at=at if status in ENDED else None,
        blocked=None,
        skipped_by=None,
        skipped=0,
        which=last.id,
        last_seq=last.seq,
        last_fence=last.fence,
        last_owner=last.owner or "",
    )
    return last._replace(**changes) if changed else None


def record(tx: Tx, root: Root, new: Sequence[e.Entry], at: int, tree: Tree | None) -> None:
    """After `advance`: store the entries, and update the other rows that follow from them."""
    numbered = enumerate(new, root.seq - len(new) + 1)
    _APPEND.run(tx, [(root.num, seq, at, *codec.encode(entry)) for seq, entry in numbered])
    ended = False
    for entry in new:
        if type(entry) in requests.PROJECTED:
            requests.project(tx, root, entry, at, runs.title(tree.root.begun) if tree else "")
        elif type(entry) is e.PresetMoved:
            runs.set_preset(tx, entry.run or root.id, entry)
        elif type(entry) is e.RunBegun and entry.run and tree:
            parent = tree.runs[entry.run].lineage[-2]
            runs.insert_child(tx, root, entry, parent.id, at)
        elif type(entry) is e.StatusMoved and not entry.run and entry.status in ENDED:
            ended = root.status in ENDED  # a later entry may have made it ready again
    if ended:
        occurrence = root.seq if root.status == "failed" else None  # it can proceed and fail again
        outbox.tell_of_run(tx, _ENDINGS[root.status], root, at, occurrence)
    if tree:
        audit.add(tx, root.scope, root.id, to_audit.of_entries(tree, new))
    if tree and len(tree.runs) > 1:
        for child in {run for entry in new for run in tree.runs[entry.run].lineage[1:]}:
            _update_child(tx, tree, child, at)
    tx.touched[root.id] = root.seq


def _after_move(last: Root, status: RunStatus, changes: Json, tree: Tree | None, now: int) -> Json:
    """Only a running tree has an owner, and only a ready one has a place in the queue."""
    row = {"fence": last.fence, "owner": last.owner, "runnable_at": last.runnable_at, **changes}
    if status != "running":
        ready = status == "ready"
        row.update(owner=None, runnable_at=_runnable_at(last, tree, now) if ready else None)
    row.update(status=status, due_at=run_due(tree) if tree else last.due_at)
    return row


def _runnable_at(last: Root, tree: Tree | None, now: int) -> int:
    """A ready tree's place in the workers' queue. One that was parked or queued keeps its turn."""
    if tree and (tree.queued or tree.retry_at):
        return NEVER
    return tree.created_at if tree and last.runnable_at == NEVER else now


def _update_child(tx: Tx, tree: Tree, child: RunNode, at: int) -> None:
    ended = child.status in ENDED
    _UPDATE_CHILD.run(
        tx,
        which=child.key,
        status=child.status if ended else None,
        summary=dumps(summary(tree, child)),
        ended_at=at if ended else None,
    )
