"""Erasing what matches a filter: first finding it all, and then deleting it a part at a time.

A turn of a conversation is built on those before it, and may quote them. So a turn is erased only
with all the later ones, and from the last back, which leaves the rest readable after every commit.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import sqlalchemy as sa

from purra_interaction.base.ids import could_be_id, is_run_id
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal import to_audit
from purra_interaction.domain.types.states import ENDED, PENDING
from purra_interaction.errors import Conflict, InvalidArgument, NotFound, UnreadableData
from purra_interaction.storage import tables
from purra_interaction.storage.engine.query import Query, Tx, param, scalar
from purra_interaction.storage.records import audit, journal, keys, rows, runs
from purra_interaction.storage.records.matching import Match, Shape, narrowed
from purra_interaction.storage.records.rows import Root, Scope
from purra_interaction.storage.upkeep import delete
from purra_interaction.storage.upkeep.delete import Item

_MOST = 100  # trees and questions in one transaction
_NAMED = 5  # ids in an error

_runs, _asked, _definitions = tables.runs.c, tables.requests.c, tables.definitions.c
_DEFINITIONS = Query[str](
    sa.select(_runs.definition).where((_runs.num == param("num")) | (_runs.root == param("num"))),
    scalar,
)
_DROP_UNUSED = Query[None](
    tables.definitions.delete().where(
        _definitions.id == param("id"), ~sa.exists().where(_runs.definition == param("id"))
    )
)


@dataclass(frozen=True, slots=True)
class Target:
    """What is given must all match."""

    run: str | None
    conversation: str | None
    labels: Mapping[str, str]

    def __post_init__(self) -> None:
        if self.run is None and self.conversation is None and not self.labels:
            raise InvalidArgument("Say what to erase: a run, a conversation or at least one label.")


class _Found(NamedTuple):
    id: str
    scope: str
    state: str
    conversation: str | None = None
    turn: int | None = None


def find(tx: Tx, scope: Scope, target: Target) -> list[str]:
    """The ids to erase, in the order to erase them. Raises if any of them may not be erased."""
    found = _matching(tx, scope, target)
    if len(scopes := sorted({each.scope for each in found})) > 1:
        raise InvalidArgument(
            f"That matches in the scopes {_some(list(map(repr, scopes)))}, where it may mean "
            "different people. Nothing was erased. Erase in one scope at a time."
        )
    if live := [each for each in found if _is_live(each.id, each.state)]:
        raise Conflict(
            f"Nothing was erased, since {_some([f'{x.id} is {x.state}' for x in live])}. "
            "Cancel what has not ended, or let it end, and erase again."
        )
    for conversation in {each.conversation for each in found} - {None}:
        turns = sorted(each.turn or 0 for each in found if each.conversation == conversation)
        last = runs.last_turn(tx, scopes[0], str(conversation))
        if last and turns != list(range(turns[0], (last.turn or 0) + 1)):
            raise Conflict(
                f"Nothing was erased: later turns of the conversation {conversation!r} do not "
                "match, and may quote one that does. Erase by that conversation."
            )
    return [each.id for each in found]


def erase_some(tx: Tx, ids: Sequence[str], by: str | None) -> int:
    """Erase the first of these, as far as one transaction may, and return how many."""
    done = total = 0
    while done < min(len(ids), _MOST) and total < delete.TRANSACTION_SIZE:
        with suppress(NotFound):  # someone else has erased or pruned it
            total += _erase(tx, ids[done], by)
        done += 1
    return done


def _erase(tx: Tx, id: str, by: str | None) -> int:
    item, scope = _lock(tx, id)
    size = delete.size(tx, item)
    definitions = _definitions_of(tx, item) if isinstance(item, Root) else set()
    delete.delete(tx, [item])
    _DROP_UNUSED.run_many(tx, ({"id": each} for each in sorted(definitions)))
    keys.erase_digests(tx, [id])
    audit.strip_content(tx, [id])
    audit.add(tx, scope, id, [to_audit.of_erasure(by, None if is_run_id(id) else id)])
    return size


def _lock(tx: Tx, id: str) -> tuple[Item, str]:
    if not is_run_id(id):  # it has ended for good
        return id, rows.request(tx, None, id, lock=True, salvage=True).scope
    root = rows.root(tx, None, id, lock=True, salvage=True)
    last = runs.last_turn(tx, root.scope, root.conversation) if root.conversation else root
    if _is_live(id, root.status) or (last and last.id != id):
        raise Conflict(
            f"Run {id} or its conversation went on during the erasure, which is therefore "
            "incomplete. Cancel what has not ended, and erase again."
        )
    return root, root.scope


def _definitions_of(tx: Tx, root: Root) -> set[str]:
    """Instructions may be written for one customer. A moved run has had more than one set."""
    found = set(_DEFINITIONS.all(tx, num=root.num))
    with suppress(UnreadableData):
        entries = (entry for entry, _ in journal.read(tx, root))
        found |= {x.definition for x in entries if isinstance(x, e.RunBegun | e.PresetMoved)}
    return found


def _is_live(id: str, state: str) -> bool:
    return state not in ENDED if is_run_id(id) else state in PENDING


def _matching(tx: Tx, scope: Scope, target: Target) -> list[_Found]:
    if could_be_id(target.run) and audit.was_erased(tx, scope, str(target.run)):
        return []
    id = None if target.run is None else _own_id(tx, scope, target.run)
    given = scope is not None, id is not None, target.conversation is not None
    values = {"scope": scope, "id": id, "name": target.conversation}
    values |= Match(target.labels).values()
    return [x for query in _queries(*given, len(target.labels)) for x in query.all(tx, **values)]


def _own_id(tx: Tx, scope: Scope, id: str) -> str:
    """Refuse a part of a tree, since erasing it would take more than was named."""
    if isinstance(id, str) and id.startswith("req_"):
        root_id = rows.request(tx, scope, id, salvage=True).root_id or id
    else:
        root_id = rows.root(tx, scope, id, salvage=True).id
    if root_id != id:
        raise InvalidArgument(f"{id} is erased only with its whole tree. Name its root, {root_id}.")
    return id


@cache
def _queries(by_scope: bool, by_id: bool, by_turns: bool, labels: int) -> list[Query[_Found]]:
    shape = Shape(labels, words=0, since=False, until=False)
    trees = sa.select(_runs.id, _runs.scope, _runs.status, _runs.conversation, _runs.turn)
    trees = narrowed(trees, tables.runs, "run", shape)[0].where(_runs.root.is_(None))
    asks = sa.select(_asked.id, _asked.scope, _asked.state).where(_asked.root_id.is_(None))
    asks = narrowed(asks, tables.requests, "request", shape)[0]
    parts = [(trees, _runs), (asks, _asked)]
    if by_turns:
        parts = [(trees.where(_runs.conversation == param("name")), _runs)]
    queries = []
    for part, c in parts:
        part = part.where(c.scope == param("scope")) if by_scope else part
        part = part.where(c.id == param("id")) if by_id else part
        queries.append(Query(part.order_by(c.num.desc()), _Found))
    return queries


def _some(items: list[str]) -> str:
    more = f" and {len(items) - _NAMED} more" if len(items) > _NAMED else ""
    return ", ".join(items[:_NAMED]) + more
