"""Which turn of a conversation may execute.

The current turn is the latest that is not queued, whether or not it has ended. Its row is the lock
of the conversation: a turn is added, dequeued or made live again only under it. Turns are always
locked in rising order, so these transactions cannot deadlock with each other.
"""

from purra_interaction.domain.journal.fold import Draft
from purra_interaction.domain.rules import timers
from purra_interaction.domain.rules.turns import dequeue
from purra_interaction.domain.types.states import ENDED
from purra_interaction.errors import Damaged
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.records import journal, runs
from purra_interaction.storage.records.rows import Root


def lock_current(tx: Tx, scope: str, conversation: str) -> Root | None:
    """Read until the answer repeats: another turn may have begun while this waited for the lock."""
    locked = None
    while (found := runs.current_turn(tx, scope, conversation, lock=True)) != locked:
        locked = found
    return locked


def start_next(tx: Tx, root: Root) -> None:
    """If this locked tree is a current turn that has ended, dequeue the first turn that waits."""
    if root.conversation is None or root.status not in ENDED:
        return
    current = runs.current_turn(tx, root.scope, root.conversation)
    if current is None or current.id != root.id:
        return
    while waiting := runs.lock_next_live_turn(tx, root):
        if _start(tx, waiting):
            return


def _start(tx: Tx, root: Root) -> bool:
    """False if the turn's deadline has passed, in which case it fails while still queued."""
    try:
        draft = Draft(journal.load(tx, root), tx.now)
    except Damaged:
        # The turn before it must still end. This one holds the conversation until it is cancelled.
        runs.mark_dequeued(tx, root, damaged=True)
        return True
    timers.apply_timers(draft)
    dequeue(draft)
    journal.append(tx, root, draft.entries, draft.now, draft.tree)
    if not draft.tree.queued:
        runs.mark_dequeued(tx, root)
    return not draft.tree.queued
