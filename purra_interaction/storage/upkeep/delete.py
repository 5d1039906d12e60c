"""Deleting trees and questions that have no run, in transactions that suit a nearly full disk."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from purra_interaction.storage import tables
from purra_interaction.storage.engine.query import Query, Tx, param, scalar
from purra_interaction.storage.records.rows import Root

# SQLite may write all that a transaction deletes to its log, which it reuses only after a commit.
# This is how many characters of stored text one transaction deletes, unless one tree has more.
TRANSACTION_SIZE = 1024 * 1024

Item = Root | str  # a tree, or the id of a question that has no run

_runs, _requests = tables.runs, tables.requests
# Attachments, labels, deliveries and Slack messages go by their foreign keys.
_DELETE = [
    Query[None](_requests.delete().where(_requests.c.root_id == param("id"))),
    Query[None](tables.journal.delete().where(tables.journal.c.root == param("num"))),
    Query[None](_runs.delete().where(_runs.c.root == param("num"))),
    Query[None](_runs.delete().where(_runs.c.num == param("num"))),
]
_DELETE_ASK = [
    Query[None](tables.asks.delete().where(tables.asks.c.request_id == param("id"))),
    Query[None](_requests.delete().where(_requests.c.id == param("id"))),
]


def _size_of(text: sa.Column[Any], key: sa.Column[Any]) -> Query[int]:
    size = sa.func.coalesce(sa.func.sum(sa.func.length(text)), 0)
    return Query(sa.select(size).where(key == param("key")), scalar)


_JOURNAL_SIZE = _size_of(tables.journal.c.body, tables.journal.c.root)
_ATTACHMENTS_SIZE = _size_of(tables.attachments.c.data, tables.attachments.c.root)
_CHECKPOINT_SIZE = _size_of(tables.asks.c.checkpoint, tables.asks.c.request_id)
_QUESTIONS_SIZE = _size_of(_requests.c.body, _requests.c.id)


def id_of(item: Item) -> str:
    return item.id if isinstance(item, Root) else item


def size(tx: Tx, item: Item) -> int:
    if isinstance(item, Root):
        return _JOURNAL_SIZE.all(tx, key=item.num)[0] + _ATTACHMENTS_SIZE.all(tx, key=item.num)[0]
    return _CHECKPOINT_SIZE.all(tx, key=item)[0] + _QUESTIONS_SIZE.all(tx, key=item)[0]


def delete(tx: Tx, items: Sequence[Item]) -> None:
    for query in _DELETE:
        query.run_many(tx, ({"id": x.id, "num": x.num} for x in items if isinstance(x, Root)))
    for query in _DELETE_ASK:
        query.run_many(tx, ({"id": x} for x in items if isinstance(x, str)))
