"""Rows of `runs`, and the definitions that they began with."""

import sqlalchemy as sa

from purra_interaction.base.times import NEVER
from purra_interaction.domain.journal.codec import Definition, decode_definition
from purra_interaction.domain.journal.entries import PresetMoved, RunBegun
from purra_interaction.domain.search import folded
from purra_interaction.storage.engine.query import (
    Query,
    Tx,
    insert,
    param,
    scalar,
    select,
    update,
)
from purra_interaction.storage.records import labels, outbox, rows
from purra_interaction.storage.records.rows import Root
from purra_interaction.storage.tables import definitions, runs

TITLE_LENGTH = 80

_c = runs.c
_BEGIN = ("id", "scope", "preset_id", "preset_revision", "definition", "title", "created_at")
_blank = {"summary": "{}", "seq": 0, "fence": 0, "deaths": 0}
_INSERT_ROOT = Query[int](
    insert(runs, *_BEGIN, "conversation", "turn", "queued", "search", "runnable_at", "due_at")
    .values(status="ready", **_blank)
    .returning(_c.num),
    scalar,
)
_INSERT_CHILD = Query[None](insert(runs, *_BEGIN, "root", "parent_id").values(**_blank))
_SET_PRESET = Query[None](update(runs, "id", "preset_id", "preset_revision", "definition"))
_DEFINE = Query[None](insert(definitions), suffix=" ON CONFLICT DO NOTHING")
_DEFINITION = Query[str](
    sa.select(definitions.c.body).where(definitions.c.id == param("id")), scalar
)
_DEFINITION_OF = Query[tuple[str, str]](
    sa.select(definitions.c.id, definitions.c.body).join(runs).where(_c.id == param("id"))
)
_COUNT = Query[int](sa.select(sa.func.count()).where(_c.root.is_(None)), scalar)
_turns = select(runs, Root).where(_c.scope == param("scope"), _c.conversation == param("name"))
_last_turn = _turns.order_by(_c.turn.desc()).limit(1)
_LAST_TURN = {False: Query(_last_turn, Root), True: Query(_last_turn.with_for_update(), Root)}
_current = _last_turn.where(_c.queued.is_(None))
_CURRENT_TURN = {False: Query(_current, Root), True: Query(_current.with_for_update(), Root)}
_later_live = _turns.where(_c.turn > param("after"), _c.ended_at.is_(None))
_NEXT_LIVE_TURN = Query(_later_live.order_by(_c.turn).limit(1).with_for_update(), Root)
_DEQUEUE = Query[None](update(runs, "num").values(queued=sa.null()))
_RESCHEDULE = Query[None](update(runs, "num", "runnable_at").where(_c.runnable_at.is_not(None)))
_CANCEL = Query[None](
    update(runs, "num", "fence", "blocked", "ended_at").values(
        status="cancelled", **dict.fromkeys(("owner", "runnable_at", "due_at"), sa.null())
    )
)


def define(tx: Tx, definition: Definition) -> None:
    _DEFINE.run(tx, id=definition.id, body=definition.text)


def definition(tx: Tx, id: str, text: str | None = None) -> Definition:
    """`text` saves a read."""
    with rows.reading_stored(f"definition {id}"):
        return decode_definition(text or _DEFINITION.all(tx, id=id)[0])


def definition_of(tx: Tx, run_id: str) -> dict[str, str]:
    """The stored text of a run's definition, by its id."""
    return dict(_DEFINITION_OF.all(tx, id=run_id))


def title(begun: RunBegun) -> str:
    return begun.prompt[:TITLE_LENGTH]


def insert_root(
    tx: Tx,
    id: str,
    scope: str,
    begun: RunBegun,
    at: int,
    conversation: str | None,
    turn: int | None,
) -> Root:
    due_at = (begun.limits or {}).get("deadline")
    values = {"conversation": conversation, "turn": turn, "runnable_at": tx.now, "due_at": due_at}
    values["queued"] = 1 if begun.queued else None
    values["search"] = folded(title(begun))
    [num] = _INSERT_ROOT.all(tx, **_beginning(id, scope, begun, at), **values)
    labels.add(tx, "run", id, begun.labels)
    return Root(num, id, scope, conversation, turn, "ready", 0, 0, None, tx.now, 0, due_at)


def insert_child(tx: Tx, root: Root, begun: RunBegun, parent_id: str, at: int) -> None:
    values = _beginning(begun.run, root.scope, begun, at)
    _INSERT_CHILD.run(tx, **values, root=root.num, parent_id=parent_id)


def _beginning(id: str, scope: str, begun: RunBegun, at: int) -> dict[str, object]:
    values = (id, scope, *begun.preset, begun.definition, title(begun), at)
    return dict(zip(_BEGIN, values, strict=True))


def set_preset(tx: Tx, run_id: str, moved: PresetMoved) -> None:
    id, revision = moved.preset
    _SET_PRESET.run(
        tx, which=run_id, preset_id=id, preset_revision=revision, definition=moved.definition
    )


def mark_cancelled(tx: Tx, root: Root, reason: str) -> None:
    """End a locked tree with no journal entry. The new fence refuses any executor's commit."""
    _CANCEL.run(tx, which=root.num, fence=root.fence + 1, blocked=reason, ended_at=tx.now)
    outbox.tell_of_run(tx, "run.cancelled", root, tx.now)
    tx.touched[root.id] = root.seq


def count_roots(tx: Tx) -> int:
    return _COUNT.all(tx)[0]


def last_turn(tx: Tx, scope: str, conversation: str, lock: bool = False) -> Root | None:
    """A new turn is added only under the lock of the one before it."""
    return _LAST_TURN[lock].first(tx, scope=scope, name=conversation)


def current_turn(tx: Tx, scope: str, conversation: str, lock: bool = False) -> Root | None:
    """The latest turn that is not queued. It may have ended."""
    return _CURRENT_TURN[lock].first(tx, scope=scope, name=conversation)


def lock_next_live_turn(tx: Tx, root: Root) -> Root | None:
    return _NEXT_LIVE_TURN.first(tx, scope=root.scope, name=root.conversation, after=root.turn)


def mark_dequeued(tx: Tx, root: Root, damaged: bool = False) -> None:
    """A damaged turn gets no entry, so it is made runnable here, for an executor to report."""
    _DEQUEUE.run(tx, which=root.num)
    if damaged:
        _RESCHEDULE.run(tx, which=root.num, runnable_at=tx.now)


def is_free(tx: Tx, root: Root) -> bool:
    """Whether the tree can be executed, and nobody holds it."""
    if root.runnable_at is None or root.runnable_at == NEVER:
        return False
    return root.owner is None or root.runnable_at <= tx.now or root.owner_is_dead(tx)
