"""Storing a move. It is decided outside any transaction, because that runs users' validators."""

from collections.abc import Iterable

from purra_interaction.domain.journal.codec import Definition
from purra_interaction.domain.journal.fold import Draft
from purra_interaction.errors import Conflict
from purra_interaction.storage import tables
from purra_interaction.storage.engine.query import Query, Tx, update
from purra_interaction.storage.operations import turns
from purra_interaction.storage.records import journal, rows, runs
from purra_interaction.storage.records.rows import Root

_SET_END = Query[None](update(tables.runs, "id", "ended_at"))


def is_final(tx: Tx, root: Root) -> bool:
    """Whether the tree can never go on. A failed one can, until a later turn has begun."""
    if root.status == "failed" and root.conversation:
        current = runs.current_turn(tx, root.scope, root.conversation)
        return current is not None and current.comes_after(root)
    return root.status in ("completed", "cancelled")


def check_at_rest(tx: Tx, root: Root) -> None:
    if is_final(tx, root):
        raise Conflict(f"Run {root.id} has ended for good ({root.status}), so it cannot be moved.")
    if root.status == "running" and not runs.is_free(tx, root):
        raise Conflict(f"Run {root.id} is being executed. Move it once it pauses, or stop it.")


def commit(tx: Tx, seen: Root, draft: Draft, definitions: Iterable[Definition]) -> bool:
    """Store a draft that follows on `seen`. False if the journal has grown since."""
    root = rows.root(tx, None, seen.id, lock=True)
    if root.seq != seen.seq:
        return False
    check_at_rest(tx, root)
    for definition in sorted(definitions, key=lambda definition: definition.id):
        runs.define(tx, definition)
    ended_at = rows.run(tx, None, root.id).ended_at
    deaths = root.deaths_on_takeover
    root = journal.append(tx, root, draft.entries, draft.now, draft.tree, deaths=deaths)
    if ended_at is not None:  # a failed run keeps the time of its failure
        _SET_END.run(tx, which=root.id, ended_at=ended_at)
    turns.start_next(tx, root)  # the draft fails the run if, say, its deadline has passed
    return True
