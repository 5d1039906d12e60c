"""Reading the turns of a conversation that come before one, many in each statement.

Executing a turn needs only those that its model is shown: from the one in which the latest summary
ends. Those before that are read only for a result's whole history.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from purra_interaction.domain.journal.fold import Tree
from purra_interaction.domain.journal.history import Earlier, Past, Turn
from purra_interaction.domain.types.messages import Usage
from purra_interaction.errors import Damaged
from purra_interaction.storage.engine.query import Query, Tx, among, param, select, spread
from purra_interaction.storage.records import attachments, journal, rows
from purra_interaction.storage.records.rows import Root
from purra_interaction.storage.tables import journal as journal_table
from purra_interaction.storage.tables import runs

_c, _j, _other = runs.c, journal_table.c, runs.alias("other").c


def _earlier(c: Any) -> Any:
    return (
        (c.scope == param("scope")) & (c.conversation == param("name")) & (c.turn < param("turn"))
    )


def _roots_from(first: sa.Select[Any] | None) -> Query[Root]:
    """From the turn that `first` selects, or all of them if it selects none."""
    found = select(runs, Root).where(_earlier(_c)).order_by(_c.turn)
    if first is not None:
        lowest = sa.func.coalesce(first.scalar_subquery(), sa.literal_column("0"))
        found = found.where(_c.turn >= lowest)
    return Query(found, Root)


# Not EXISTS, which PostgreSQL may turn into a join that scans every journal.
_summaries = sa.select(sa.func.count()).where(_j.root == _other.num, _j.tag == "compacted")
_ALL = _roots_from(None)
_FROM_ID = _roots_from(sa.select(_other.turn).where(_other.id == param("id")))
_FROM_LAST_TO_SUMMARISE = _roots_from(
    sa.select(_other.turn)
    .where(_earlier(_other), _summaries.scalar_subquery() > sa.literal_column("0"))
    .order_by(_other.turn.desc())
    .limit(1)
)
_PAGES = (4, 16, 64, 256)  # turns. A short page is padded, so that these few statements do for all
_entries = sa.select(_j.root, _j.seq, _j.at, _j.tag, _j.version, _j.body).order_by(_j.root, _j.seq)
_ENTRIES = {size: Query[Any](_entries.where(among(_j.root, size))) for size in _PAGES}


def roots(tx: Tx, root: Root) -> list[Root]:
    return _before(tx, _ALL, root)


def load(tx: Tx, root: Root, tree: Tree) -> Earlier:
    """The turns that the model of this one is shown any part of."""
    trees: list[Tree] = []
    first, compacted = root, tree.root.compacted
    # This repeats only if a summary turns out to be a child run's, or in a turn that is left out.
    while not compacted and (found := _before(tx, _FROM_LAST_TO_SUMMARISE, first)):
        first, trees = found[0], [*_trees(tx, found), *trees]
        compacted = trees[0].root.compacted if trees else None
    if compacted and compacted.start[0] != first.id:
        found = _before(tx, _FROM_ID, first, id=compacted.start[0])
        first, trees = (found or [first])[0], [*_trees(tx, found), *trees]
    return Earlier(trees, first.id if compacted and first.turn != 1 else None)


def load_past(tx: Tx, until: str, known: Past | None) -> Past:
    """All the turns before `until`. What is `known` is not read again, if it still holds."""
    root = rows.root(tx, None, until)
    found = _before(tx, _FROM_ID, root, id=known.until) if known else []
    if not (known and found and found[0].id == known.until):
        known, found = Past(until, (), Usage(), 0), roots(tx, root)
    turns = (Turn.of(tree.root) for tree in _trees(tx, found) if not tree.queued)
    return known.extended(
        until, [turn._replace(messages=attachments.load(tx, turn.messages)) for turn in turns]
    )


def _before(tx: Tx, query: Query[Root], root: Root, **values: Any) -> list[Root]:
    if root.conversation is None or (root.turn or 0) <= 1:
        return []
    return query.all(tx, scope=root.scope, name=root.conversation, turn=root.turn, **values)


def _trees(tx: Tx, turns: Sequence[Root]) -> Iterator[Tree]:
    """A turn that is damaged and cancelled is left out, so that its conversation can go on."""
    for start in range(0, len(turns), _PAGES[-1]):
        page = turns[start : start + _PAGES[-1]]
        entries = _entries_of(tx, [turn.num for turn in page])
        for turn in page:
            try:
                yield journal.folded(Tree(turn.id), journal.decoded(turn, entries[turn.num]))
            except Damaged:
                if turn.status != "cancelled":
                    raise


def _entries_of(tx: Tx, nums: list[int]) -> dict[int, list[journal.Row]]:
    """A damaged row gets a number that no entry has, so that its journal is refused."""
    size = next(size for size in _PAGES if size >= len(nums))
    padded = nums + nums[-1:] * (size - len(nums))
    found: dict[int, list[Any]] = defaultdict(list)
    for row, damaged in _ENTRIES[size].checked(tx, **spread(padded)):
        found[row[0]].append((0, *row[2:]) if damaged else row[1:])
    return found
