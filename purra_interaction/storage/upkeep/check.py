"""Checks that every row agrees with its tree's journal or, if it has no tree, is consistent."""

import json
from collections import defaultdict
from collections.abc import Iterator

import sqlalchemy as sa

from purra_interaction.base.ids import is_run_id
from purra_interaction.base.jsontext import dumps
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal.fold import Tree
from purra_interaction.domain.journal.progress import Progress, Step
from purra_interaction.domain.journal.summary import summary
from purra_interaction.domain.rules.timers import request_due, run_due, waiting_due
from purra_interaction.domain.types.states import ENDED, RequestState
from purra_interaction.errors import NotFound
from purra_interaction.storage import tables
from purra_interaction.storage.engine.query import Query, Tx, param, select
from purra_interaction.storage.records import attachments, earlier_turns, journal, rows, runs
from purra_interaction.storage.records.rows import RequestRow, Root, RunRow

_runs, _requests = tables.runs, tables.requests
_RUNS = Query(
    select(_runs, RunRow).where((_runs.c.num == param("num")) | (_runs.c.root == param("num"))),
    RunRow,
)
_QUEUED = Query[tuple[int]](
    sa.select(_runs.c.num).where(_runs.c.num == param("num"), _runs.c.queued.is_not(None))
)
_of_root = _requests.c.root_id == param("id")
_REQUESTS = Query(select(_requests, RequestRow).where(_of_root), RequestRow)
_DUE = Query[tuple[str, int | None]](sa.select(_requests.c.id, _requests.c.due_at).where(_of_root))
_ASK = Query[tuple[int | None, str | None]](
    sa.select(_requests.c.due_at, tables.asks.c.checkpoint)
    .select_from(_requests.outerjoin(tables.asks))
    .where(_requests.c.id == param("id"))
)


def faults(tx: Tx, id: str) -> list[str]:
    """What is wrong with a tree, or with a question that has no run.

    Raises `StorageError` if it cannot be read at all.
    """
    try:
        with rows.reading_stored(f"{'run' if is_run_id(id) else 'request'} {id}"):
            if is_run_id(id):
                return list(_faults(tx, rows.root(tx, None, id)))
            return list(_ask_faults(tx, rows.request(tx, None, id)))
    except NotFound:
        return []  # pruned since it was listed


def damaged_rows(tx: Tx) -> list[str]:
    """Name each row with a value that does not fit its column. `faults` reads the large ones."""
    found = []
    for table in tables.metadata.sorted_tables:
        if table not in (tables.journal, tables.attachments):
            names = {column.name for column in table.primary_key} | {"id"}
            for row, damaged in Query[tuple[object, ...]](table.select()).only_damaged(tx):
                pairs = zip(table.c, row, strict=True)
                key = ", ".join(f"{c.name} {value!r}" for c, value in pairs if c.name in names)
                found.append(f"The row of {table.name} with {key} has a damaged {damaged[0]}.")
    return found


def _faults(tx: Tx, root: Root) -> Iterator[str]:
    tree = journal.load(tx, root)
    status = tree.root.status
    if root.status != status:
        yield f"its row says {root.status}, and its journal {status}"
    if status == "waiting" and not tree.waiting:
        yield "it waits for nothing"
    if status in ENDED and tree.pending:
        yield "it has ended with requests pending"
    if status != "running" and tree.in_flight:
        yield f"it is {status} with work in flight"
    if root.due_at != run_due(tree):
        yield "its row has the wrong deadline"
    if root.turn and len(earlier_turns.roots(tx, root)) != root.turn - 1:
        yield "earlier turns of its conversation are missing"
    yield from _turn_faults(tx, root, tree)
    yield from _run_faults(tx, root, tree)
    yield from _request_faults(tx, root)
    yield from _attachment_faults(tx, root)


def _attachment_faults(tx: Tx, root: Root) -> Iterator[str]:
    referred = {
        reference["digest"]
        for entry, _ in journal.read(tx, root)
        if isinstance(entry, e.RunBegun | e.Finished)
        for reference in entry.attachments or ()
    }
    for digest in sorted(referred):
        if attachments.find(tx, root.id, digest) is None:
            yield f"attachment {digest} is missing"
    for digest in sorted(attachments.digests(tx, root) - referred):
        yield f"attachment {digest} is not in the journal"


def _turn_faults(tx: Tx, root: Root, tree: Tree) -> Iterator[str]:
    if root.conversation is None:
        return
    if bool(_QUEUED.all(tx, num=root.num)) != tree.queued:
        yield "its row and its journal differ on whether it is queued"
    elif tree.queued and root.status not in ENDED:
        current = runs.current_turn(tx, root.scope, root.conversation)
        if current is None or current.status in ENDED:
            yield "it is queued behind no live turn"


def _run_faults(tx: Tx, root: Root, tree: Tree) -> Iterator[str]:
    found = {row.id: row for row in _RUNS.intact(tx, f"run {root.id}", num=root.num)}
    for run in tree.runs.values():
        if (row := found.pop(run.id, None)) is None:
            yield f"child {run.key} has no row"
            continue
        if runs.definition(tx, row.definition).id != run.definition:
            yield f"the definition of {row.id} is not the one that it began with"
        if [row.preset_id, row.preset_revision] != list(run.preset):
            yield f"the preset of {row.id} differs from the journal"
        if (row.ended_at is not None) != (run.status in ENDED):
            yield f"the end time of {row.id} differs from the journal"
        rows.whole_run_view(tx, row)
        # Active time is left out: an executor counts it between entries too.
        without_time = {"active_time": 0}
        as_stored = json.loads(dumps(summary(tree, run)))  # JSON turns tuples into lists
        if json.loads(row.summary) | without_time != as_stored | without_time:
            yield f"the summary of {row.id} differs from the journal"
        if run.parent and row.status != (run.status if run.status in ENDED else None):
            yield f"the status of {row.id} differs from the journal"
    for run_id in found:
        yield f"child {run_id} is not in the journal"


def _request_faults(tx: Tx, root: Root) -> Iterator[str]:
    expected: dict[str, tuple[RequestState, int, e.Settled | None]] = {}
    opened: dict[str, e.Opened] = {}
    progress: dict[str, Progress] = defaultdict(Progress)
    for entry, at in journal.read(tx, root):
        if isinstance(entry, e.Opened):
            opened[entry.request] = entry
            expected[entry.request] = "waiting", 1, None
        elif isinstance(entry, e.Settled):
            expected[entry.request] = "ready", expected[entry.request][1] + 1, entry
        elif isinstance(entry, Step):
            progress[entry.request].add(entry, at)
            expected[entry.request] = "waiting", 1 + len(progress[entry.request].cast), None
        elif isinstance(entry, e.Closed):
            _, revision, settled = expected[entry.request]
            expected[entry.request] = entry.state, revision + 1, settled
    due = dict(_DUE.all(tx, id=root.id))
    for row in _REQUESTS.intact(tx, f"request of run {root.id}", id=root.id):
        rows.whole_request_view(row)
        if expected.pop(row.id, None) != (row.state, row.revision, row.settled()):
            yield f"request {row.id} differs from the journal"
            continue
        asked = opened[row.id]
        if (row.kind, json.loads(row.body), row.scope) != (asked.kind, asked.body, root.scope):
            yield f"request {row.id} does not show what was asked"
        if row.progress != progress[row.id].encode():
            yield f"the votes or escalations of request {row.id} differ from the journal"
        due_at = request_due(row.state, waiting_due(asked, row.created_at, progress[row.id]))
        if (row.expires_at, due[row.id]) != (asked.expires_at, due_at):
            yield f"request {row.id} has the wrong expiry"
    for request_id in expected:
        yield f"request {request_id} has no row"


def _ask_faults(tx: Tx, row: RequestRow) -> Iterator[str]:
    if not rows.whole_request_view(row).questions or row.kind != "question":
        yield "it has no run, and is no question"
    if (row.state == "resumed") != (row.run_id is not None):
        yield f"it is {row.state}, with {'a' if row.run_id else 'no'} run's id"
    [(due_at, checkpoint)] = _ASK.all(tx, id=row.id)
    if due_at != request_due(row.state, row.expires_at):
        yield "it has the wrong expiry"
    if checkpoint is None:
        yield "its checkpoint is missing"
    else:
        json.loads(checkpoint)
