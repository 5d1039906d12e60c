"""Storing a new run, once."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, replace

from purra_interaction.base.jsontext import digest
from purra_interaction.base.times import SECOND
from purra_interaction.domain.journal.codec import Definition
from purra_interaction.domain.journal.entries import RunBegun
from purra_interaction.domain.journal.fold import Draft, Tree
from purra_interaction.domain.journal.history import Earlier
from purra_interaction.domain.rules.turns import refuse_busy
from purra_interaction.domain.types.attachments import Attachment
from purra_interaction.domain.types.budgets import Budgets, to_stored
from purra_interaction.domain.types.requests import Grant
from purra_interaction.domain.types.runs import WhenBusy
from purra_interaction.domain.types.states import ENDED
from purra_interaction.errors import IdempotencyConflict
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.operations import leases, timers, turns
from purra_interaction.storage.operations.leases import Lease, Outdated, Snapshot
from purra_interaction.storage.records import attachments, journal, keys, requests, runs
from purra_interaction.storage.records.rows import Root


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

    def begun_at(self, now: int, queued: bool = False) -> RunBegun:
        return replace(self.begun, limits=to_stored(self.budgets, now), queued=queued)


def submit(tx: Tx, new: Submission) -> tuple[str, Snapshot | None]:
    """Return the run's id, which is an earlier run's if the key has been used.

    A new run with no earlier turns also comes with its snapshot, which saves its executor a read.
    """
    if (run_id := _use_key(tx, new)) != new.run_id:
        return run_id, None
    turn, queued = None, False
    if new.conversation is not None:
        turn, queued = _next_turn(tx, new.scope, new.conversation, new.when_busy)
    begun = new.begun_at(tx.now, queued)
    root, tree = _insert(tx, new, begun, tx.now, turn), _tree(new, begun, tx.now)
    root = journal.append(tx, root, [begun], tx.now, tree)
    tx.woke = True
    return new.run_id, _snapshot(root, tree) if turn in (None, 1) else None


def unsaved(new: Submission, now: int) -> Snapshot:
    """A run that is in no conversation, as it would be if it were submitted now."""
    root = Root(0, new.run_id, new.scope, None, None, "ready", 0, 0, None, now, 0, None)
    return _snapshot(root, _tree(new, new.begun_at(now), now))


def submit_and_commit(
    tx: Tx, new: Submission, lease: Lease, draft: Draft, granted: Iterable[Grant]
) -> Root:
    """Store an `unsaved` run together with its executor's first draft, and claim it.

    Raises:
        Outdated: Its key has been used, or its times are not by the database's clock.
    """
    try:
        if abs(tx.now - draft.tree.created_at) > SECOND or _use_key(tx, new) != new.run_id:
            raise Outdated
    except IdempotencyConflict:
        raise Outdated from None
    begun, whole = draft.tree.root.begun, copy(draft)
    whole.entries = [begun, *draft.entries]
    return leases.commit(tx, lease, whole, _insert(tx, new, begun, draft.now, None), (), granted)


def _use_key(tx: Tx, new: Submission) -> str:
    if new.key is None:
        return new.run_id
    kind: keys.Kind = "call" if new.begun.direct_call else "run"
    return keys.use(tx, new.scope, kind, new.key, _digest(new.begun), new.run_id)


def _insert(tx: Tx, new: Submission, begun: RunBegun, at: int, turn: int | None) -> Root:
    runs.define(tx, new.definition)
    root = runs.insert_root(tx, new.run_id, new.scope, begun, at, new.conversation, turn)
    attachments.keep(tx, root, new.attachments)
    return root


def _tree(new: Submission, begun: RunBegun, at: int) -> Tree:
    tree = Tree(new.run_id)
    tree.apply(begun, at)
    return tree


def _snapshot(root: Root, tree: Tree) -> Snapshot:
    return Snapshot(root, tree, Earlier(), {}, free=True, owner_may_live=True, lapsed={})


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
