"""Checks that every row still follows from its tree's journal."""

import json
from collections.abc import Iterator

from purra_interaction.domain import entries as e
from purra_interaction.domain.history import summary
from purra_interaction.domain.transitions import ENDED, RequestState
from purra_interaction.domain.tree import Tree
from purra_interaction.errors import StorageError
from purra_interaction.storage import journal, rows, runs, tables
from purra_interaction.storage.query import Query, Tx, param, select
from purra_interaction.storage.rows import RequestRow, Root, Scope

_REQUESTS = Query(
    select(tables.requests, RequestRow).where(tables.requests.c.root_id == param("id")), RequestRow
)


def check_page(tx: Tx, scope: Scope, after: int) -> tuple[list[Root], list[str]]:
    """The next roots, and what is wrong with their trees."""
    roots = runs.roots_after(tx, after)
    problems: list[str] = []
    for root in roots:
        try:
            if scope in (None, root.scope):
                problems += (f"Run {root.id}: {fault}." for fault in _faults(tx, root))
        except StorageError as error:
            problems.append(f"Run {root.id}: {error}")
    return roots, problems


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
    if root.due_at != (None if status in ENDED else tree.limits.get("deadline")):
        yield "its row has the wrong deadline"
    yield from _run_faults(tx, tree)
    yield from _request_faults(tx, root)


def _run_faults(tx: Tx, tree: Tree) -> Iterator[str]:
    for run in tree.runs.values():
        row = rows.run(tx, None, tree.run_id(run))
        runs.definition(tx, row.definition)
        rows.run_view(tx, row)
        # Active time is left out: an executor counts it between entries too.
        timeless = {"active_time": 0}
        if json.loads(row.summary) | timeless != summary(tree, run) | timeless:
            yield f"the summary of {row.id} differs from the journal"
        if run.parent and row.status != (run.status if run.status in ENDED else None):
            yield f"the status of {row.id} differs from the journal"


def _request_faults(tx: Tx, root: Root) -> Iterator[str]:
    expected: dict[str, tuple[RequestState, int, e.Settled | None]] = {}
    for entry, _ in journal.read(tx, root):
        if isinstance(entry, e.Opened):
            expected[entry.request] = "waiting", 1, None
        elif isinstance(entry, e.Settled):
            expected[entry.request] = "ready", 2, entry
        elif isinstance(entry, e.Closed):
            _, revision, settled = expected[entry.request]
            expected[entry.request] = entry.state, revision + 1, settled
    for row in _REQUESTS.all(tx, id=root.id):
        rows.request_view(row)
        if expected.pop(row.id, None) != (row.state, row.revision, row.settled()):
            yield f"request {row.id} differs from the journal"
    for request_id in expected:
        yield f"request {request_id} has no row"
