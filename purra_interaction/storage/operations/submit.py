"""Storing a new run, once."""

from dataclasses import dataclass, replace

from purra_interaction.base.jsontext import digest
from purra_interaction.domain.journal.codec import Definition
from purra_interaction.domain.journal.entries import RunBegun
from purra_interaction.domain.journal.fold import Tree
from purra_interaction.domain.journal.history import Earlier
from purra_interaction.domain.rules.control import refuse_busy
from purra_interaction.domain.types.attachments import Attachment
from purra_interaction.domain.types.budgets import Budgets, to_stored
from purra_interaction.domain.types.runs import WhenBusy
from purra_interaction.domain.types.states import ENDED
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.operations import timers, turns
from purra_interaction.storage.operations.leases import Snapshot
from purra_interaction.storage.records import attachments, journal, keys, requests, runs


@dataclass(frozen=True, slots=True)
class Submission:
    run_id: str
    scope: str
    begun: RunBegun  # without its limits, since a deadline is fixed by the database's clock
    budgets: Budgets
    definition: Definition
    key: str | None
    conversation: str | None
    attachments: tuple[Attachment, ...] = ()
    when_busy: WhenBusy = "raise"


def submit(tx: Tx, new: Submission) -> tuple[str, Snapshot | None]:
    """Return the run's id, which is an earlier run's if the key has been used.

    A new run with no earlier turns also comes with its snapshot, which saves its executor a read.
    """
    if new.key is not None:
        kind: keys.Kind = "call" if new.begun.direct_call else "run"
        run_id = keys.use(tx, new.scope, kind, new.key, _digest(new.begun), new.run_id)
        if run_id != new.run_id:
            return run_id, None
    turn, queued = None, False
    if new.conversation is not None:
        turn, queued = _next_turn(tx, new.scope, new.conversation, new.when_busy)
    runs.define(tx, new.definition)
    begun = replace(new.begun, limits=to_stored(new.budgets, tx.now), queued=queued)
    root = runs.insert_root(tx, new.run_id, new.scope, begun, tx.now, new.conversation, turn)
    attachments.keep(tx, root, new.attachments)
    tree = Tree(new.run_id)
    tree.apply(begun, tx.now)
    root = journal.append(tx, root, [begun], tx.now, tree)
    tx.woke = True
    if turn not in (None, 1):
        return new.run_id, None
    return new.run_id, Snapshot(
        root, tree, Earlier(), {}, free=True, owner_may_live=True, lapsed={}
    )


def _digest(begun: RunBegun) -> str:
    """What a key stands for. With no attachments, it must stay as the first release stored it."""
    if begun.direct_call:
        return digest(begun.direct_call[1:])
    return digest([begun.prompt, begun.attachments] if begun.attachments else begun.prompt)


def _next_turn(tx: Tx, scope: str, conversation: str, when_busy: WhenBusy) -> tuple[int, bool]:
    """The new turn's number, and whether it is queued."""
    current = turns.lock_current(tx, scope, conversation)
    if current and timers.apply_if_due(tx, current) != current:
        current = runs.current_turn(tx, scope, conversation)  # its deadline may have dequeued one
    if current is None:
        return 1, False
    if when_busy == "raise":
        waiting = [row.id for row in requests.waiting(tx, current.id)]
        refuse_busy(conversation, current.id, current.status, waiting)
    last = runs.last_turn(tx, scope, conversation, lock=True) or current
    return (last.turn or 0) + 1, current.status not in ENDED
