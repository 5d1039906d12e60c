"""Reading the turns of a conversation that come before one."""

from purra_interaction.domain.journal.history import Earlier
from purra_interaction.errors import Damaged
from purra_interaction.storage.engine.query import Query, Tx, param, select
from purra_interaction.storage.records import journal
from purra_interaction.storage.records.rows import Root
from purra_interaction.storage.tables import runs

_c = runs.c
_turns = select(runs, Root).where(_c.scope == param("scope"), _c.conversation == param("name"))
_ROOTS = Query(_turns.where(_c.turn < param("before")).order_by(_c.turn), Root)


def roots(tx: Tx, root: Root) -> list[Root]:
    if root.conversation is None:
        return []
    return _ROOTS.all(tx, scope=root.scope, name=root.conversation, before=root.turn)


def load(tx: Tx, root: Root) -> Earlier:
    """A turn that is damaged and cancelled is left out, so that its conversation can go on."""
    turns = []
    for turn in roots(tx, root):
        try:
            turns.append(journal.load(tx, turn))
        except Damaged:
            if turn.status != "cancelled":
                raise
    return Earlier(turns)
