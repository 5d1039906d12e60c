"""Reading a tree's journal, and appending to it together with the rows that follow from it."""

from collections.abc import Sequence

from purra_interaction.domain import entries as e
from purra_interaction.domain.history import summary
from purra_interaction.domain.jsontext import dumps
from purra_interaction.domain.transitions import ENDED, EXECUTABLE, RUN, move
from purra_interaction.domain.tree import RunNode, Tree
from purra_interaction.storage import outbox, requests, runs
from purra_interaction.storage.query import Query, Tx, insert, param, update
from purra_interaction.storage.rows import Root, intact
from purra_interaction.storage.tables import journal
from purra_interaction.storage.tables import runs as runs_table

_c = journal.c
_READ = Query[tuple[int, int, str, int, str]](
    journal.select()
    .with_only_columns(_c.seq, _c.at, _c.tag, _c.version, _c.body)
    .where(_c.root == param("root"), _c.seq > param("after"))
    .order_by(_c.seq)
)
_APPEND = Query[None](insert(journal))
# Two statements, because SQLite rewrites the indexes of every column that an update names.
_STEP = ("seq", "strikes", "summary")
_MOVE = ("status", "fence", "owner", "runnable_at", "due_at", "ended_at", "blocked", "skipped_by")
_UPDATE = {
    (has_summary, moved): Query[None](
        update(runs_table, "num", *_STEP[: 3 if has_summary else 2], *(_MOVE if moved else ()))
    )
    for has_summary in (False, True)
    for moved in (False, True)
}
_UPDATE_CHILD = Query[None](update(runs_table, "id", "status", "summary", "ended_at"))


def read(tx: Tx, root: Root, after: int = 0) -> list[tuple[e.Entry, int]]:
    """The entries after a number, each with its time."""
    found = _READ.all(tx, root=root.num, after=after)
    with intact(f"journal of run {root.id}"):
        if [row[0] for row in found] != list(range(after + 1, root.seq + 1)):
            raise ValueError("entries are missing")
        return [(e.decode(tag, version, body), at) for _, at, tag, version, body in found]


def load(tx: Tx, root: Root) -> Tree:
    tree = Tree(root.id)
    with intact(f"journal of run {root.id}"):
        for entry, at in read(tx, root):
            tree.apply(entry, at)
    return tree


def append(tx: Tx, root: Root, new: Sequence[e.Entry], at: int, tree: Tree | None) -> Root:
    """Append under the root's lock. `tree` has folded the entries; a settlement needs none."""
    if not new:
        return root
    _APPEND.run_many(
        tx, (_row(root, seq, at, entry) for seq, entry in enumerate(new, root.seq + 1))
    )
    status, moved = root.status, False
    for entry in new:
        if isinstance(entry, e.Moved) and not entry.run:
            status, moved = move(RUN, status, entry.status), True
        elif isinstance(entry, e.Begun) and entry.run and tree:
            parent = tree.runs[entry.run].lineage[-2]
            runs.insert_child(tx, root, entry, tree.run_id(parent), at)
        else:
            requests.project(tx, root, entry, at)

    progress = status not in EXECUTABLE or any(isinstance(x, e.Replied | e.Finished) for x in new)
    root = root._replace(
        status=status, seq=root.seq + len(new), strikes=0 if progress else root.strikes
    )
    if moved:
        root = _after_move(tx, root, tree)
        if status == "failed":
            outbox.tell_of_failure(tx, root, at)
    _UPDATE[tree is not None, moved].run(
        tx,
        **root._asdict(),
        which=root.num,
        summary=tree and dumps(summary(tree, tree.root)),
        ended_at=at if status in ENDED else None,
        blocked=None,
        skipped_by=None,
    )
    if tree and len(tree.runs) > 1:
        for child in {run for entry in new for run in tree.runs[entry.run].lineage[1:]}:
            _update_child(tx, tree, child, at)
    tx.touched[root.id] = root.seq
    return root


def _row(root: Root, seq: int, at: int, entry: e.Entry) -> dict[str, object]:
    body = e.encode(entry)
    return {
        "root": root.num,
        "seq": seq,
        "at": at,
        "tag": entry.tag,
        "version": e.VERSION,
        "body": body,
    }


def _after_move(tx: Tx, root: Root, tree: Tree | None) -> Root:
    """Only a running tree has an owner, and only one that has not ended has a deadline."""
    if tree:
        root = root._replace(due_at=None if root.status in ENDED else tree.limits.get("deadline"))
    if root.status == "running":
        return root
    tx.woke |= root.status == "ready"
    return root._replace(owner=None, runnable_at=tx.now if root.status == "ready" else None)


def _update_child(tx: Tx, tree: Tree, child: RunNode, at: int) -> None:
    ended = child.status in ENDED
    _UPDATE_CHILD.run(
        tx,
        which=child.key,
        status=child.status if ended else None,
        summary=dumps(summary(tree, child)),
        ended_at=at if ended else None,
    )
