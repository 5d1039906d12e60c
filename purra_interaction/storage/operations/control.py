"""Cancel, stop and proceed. They need no lease: they lock the root and append to the journal,
which makes the executor's next commit fail, so that it reloads and sees the change.
"""

from collections.abc import Callable

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.journal import to_audit
from purra_interaction.domain.journal.entries import Opened
from purra_interaction.domain.journal.fold import Draft
from purra_interaction.domain.rules import control, timers
from purra_interaction.domain.types.budgets import Extension
from purra_interaction.domain.types.people import Person, name_of
from purra_interaction.errors import Conflict, Damaged
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.operations import turns
from purra_interaction.storage.records import audit, journal, requests, rows, runs
from purra_interaction.storage.records.rows import RequestRow, Root, Scope


def change_tree(tx: Tx, root: Root, change: Callable[[Draft], None] = lambda draft: None) -> Root:
    """Apply a change to a locked tree, after any deadline or expiry that is due."""
    draft = Draft(journal.load(tx, root), tx.now)
    freed: Json = {}
    if root.status == "running" and runs.is_free(tx, root) and not _spares_owner(tx, root, change):
        # Record that the last executor is gone first, or the time since it died would count
        # towards `max_active_time`.
        control.take(
            draft, 0, root.fence if root.owner_is_dead(tx) else None, root.deaths_on_takeover
        )
        freed.update(owner=None, runnable_at=tx.now, deaths=root.deaths_on_takeover)
    timers.apply_timers(draft)
    change(draft)
    with rows.reading_stored(f"run {root.id}"):  # fails if a row disagrees with the journal
        root = journal.append(tx, root, draft.entries, draft.now, draft.tree, **freed)
    turns.start_next(tx, root)
    return root


def _spares_owner(tx: Tx, root: Root, change: Callable[[Draft], None]) -> bool:
    """Whether the tree runs on after the change, under an owner who may be about to renew."""
    if root.owner is None or root.owner_is_dead(tx):
        return False
    trial = Draft(journal.load(tx, root), tx.now)
    timers.apply_timers(trial)
    change(trial)
    return trial.tree.root.status == "running"


def cancel(tx: Tx, scope: Scope, run_id: str, by: Person | None) -> None:
    """A damaged tree is cancelled in its rows alone, and its journal is kept as it is."""
    root = rows.root(tx, scope, run_id, lock=True, salvage=True)
    try:
        with tx.savepoint():  # some damage shows only after part of the change is written
            _cancel_in_journal(tx, root, run_id, by)
    except Damaged as error:
        if run_id != root.id:
            raise Damaged(f"{error} Or cancel the whole tree, by its root {root.id}.") from error
        if root.status not in ("completed", "cancelled"):
            who = f" by {by.name}" if by else ""
            reason = f"It was damaged, and was cancelled{who}. Its calls may have had their effect."
            runs.mark_cancelled(tx, root, reason)
            requests.cancel_pending(tx, root.id)
            turns.start_next(tx, root._replace(status="cancelled"))


def _cancel_in_journal(tx: Tx, root: Root, run_id: str, by: Person | None) -> None:
    unanswered: list[Opened] = []

    def change(draft: Draft) -> None:
        waiting = [request.opened for request in draft.tree.waiting]
        control.cancel(draft, run_id, by)
        unanswered[:] = [each for each in waiting if each.request not in draft.tree.pending]

    change_tree(tx, root, change)
    for opened in unanswered:
        audit.add(tx, root.scope, root.id, to_audit.of_cancellation(opened, name_of(by)))


def lock_damaged(tx: Tx, scope: Scope, request_id: str) -> tuple[Root | None, RequestRow]:
    """Lock a request's tree, or the request if it has none, only in order to cancel it."""
    root_id = rows.request(tx, scope, request_id, salvage=True).root_id
    root = rows.root(tx, None, root_id, lock=True, salvage=True) if root_id else None
    return root, rows.request(tx, scope, request_id, lock=True, salvage=True)


def stop(tx: Tx, scope: Scope, run_id: str, by: str | None) -> None:
    change_tree(tx, rows.root(tx, scope, run_id, lock=True), lambda draft: control.stop(draft, by))


def proceed(tx: Tx, scope: Scope, run_id: str, extend: Extension | None, by: str | None) -> None:
    root = rows.root(tx, scope, run_id)
    if run_id != root.id and (ended := rows.run(tx, scope, run_id).status):
        raise Conflict(
            f"Run {run_id} is a child that is {ended} for good: its parent gets that as a result. "
            f"Only its root, {root.id}, can proceed."
        )
    current = turns.lock_current(tx, root.scope, root.conversation) if root.conversation else None
    if current and current.comes_after(root):
        raise Conflict(
            f"Run {root.id} cannot proceed: its conversation has moved on to {current.id}."
        )
    root = rows.root(tx, scope, run_id, lock=True)
    change_tree(tx, root, lambda draft: control.proceed(draft, extend, by))
    if current and current.id != root.id:  # it is back in the queue, perhaps with nothing ahead
        turns.start_next(tx, current)
