"""Rows of `audit`. Each is stored in the commit that it records."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from heapq import merge
from typing import Any, NamedTuple

import sqlalchemy as sa

from purra_interaction.base.ids import is_run_id
from purra_interaction.base.jsontext import dumps, loads
from purra_interaction.base.times import NEVER, moment
from purra_interaction.domain.journal.to_audit import Record
from purra_interaction.domain.types.audit import AuditRecord, AuditType
from purra_interaction.errors import InvalidArgument
from purra_interaction.storage.engine.query import (
    Checked,
    Query,
    Tx,
    insert,
    param,
    select,
    unindexed,
    update,
)
from purra_interaction.storage.records import lists
from purra_interaction.storage.records.matching import Match, Shape, narrowed
from purra_interaction.storage.records.rows import Scope
from purra_interaction.storage.tables import audit, requests, runs

_ID = re.compile(r"aud_([0-9]{1,18})_([0-9]{1,18})")


class _Row(NamedTuple):
    at: int
    num: int
    scope: str
    type: AuditType
    subject: str | None
    facts: str
    content: str | None

    @property
    def id(self) -> str:
        """It holds the record's place, so a page can follow a record that was since pruned."""
        return f"aud_{self.at}_{self.num}"


_c = audit.c
_ADD = Query[None](
    insert(audit),
    suffix=" ON CONFLICT (subject, call) DO UPDATE"
    " SET facts = excluded.facts, content = excluded.content",
)
_STRIP = Query[None](update(audit, "subject").values(content=sa.null()))
_DELETE = Query[None](audit.delete().where(_c.subject == param("which")))
_ERASED = Query[tuple[str, int]](
    sa.select(_c.scope, _c.at).where(_c.subject == param("id"), _c.type == "erasure")
)


def add(tx: Tx, scope: str, subject: str | None, records: Iterable[Record]) -> None:
    for type, facts, content, call in records:
        stored = {"facts": dumps(facts), "content": dumps(content)}
        _ADD.run(tx, at=tx.now, scope=scope, type=type, subject=subject, call=call, **stored)


def strip_content(tx: Tx, subjects: Iterable[str]) -> None:
    _STRIP.run_many(tx, ({"which": id} for id in subjects))


def delete(tx: Tx, subjects: Iterable[str]) -> None:
    _DELETE.run_many(tx, ({"which": id} for id in subjects))


def was_erased(tx: Tx, scope: Scope, id: str) -> bool:
    return erased_at(tx, scope, id) is not None


def erased_at(tx: Tx, scope: Scope, id: str) -> int | None:
    return next((at for found, at in _ERASED.all(tx, id=id) if scope in (None, found)), None)


def page(
    tx: Tx,
    scopes: Collection[Scope],
    match: Match,
    limit: int,
    after: str | None,
    newest_first: bool = False,
) -> list[AuditRecord]:
    query = _page(None not in scopes, len(match.labels), newest_first)
    since, until = match.since or 0, NEVER if match.until is None else match.until
    # A place is (time, number). No row has the number 0, so the two limits fall between rows.
    low, high = (since, 0), (until, 0)
    if after is not None and newest_first:
        high = min(high, _place(after))
    elif after is not None:
        low = max(low, _place(after))

    def scan(scope: Scope, low: tuple[int, int], high: tuple[int, int]) -> Iterator[Checked[_Row]]:
        while True:
            bounds = dict(zip(("low", "low_num", "high", "high_num"), low + high, strict=True))
            batch = query.checked(tx, **match.values(), **bounds, scope=scope, limit=limit)
            yield from batch
            if len(batch) < limit or "at" in batch[-1].damaged:
                return
            last = batch[-1].row.at, batch[-1].row.num
            low, high = (low, last) if newest_first else (last, high)

    scans = (scan(scope, low, high) for scope in scopes)
    found = merge(*scans, key=lambda each: each.row[:2], reverse=newest_first)
    return lists.readable(tx, "audit record", found, _view, limit)


def _place(id: object) -> tuple[int, int]:
    if not (parts := isinstance(id, str) and _ID.fullmatch(id)):
        raise InvalidArgument("`after` must be the `id` of an audit record, such as a page's last.")
    return int(parts[1]), int(parts[2])


@cache
def _page(by_scope: bool, labels: int, newest_first: bool) -> Query[_Row]:
    at: Any = _c.at + sa.literal_column("0") if labels else _c.at  # the sum avoids its indexes
    place = sa.tuple_(at, _c.num)
    low, high = (
        sa.tuple_(*(param(name, type_=sa.BigInteger) for name in (end, f"{end}_num")))
        for end in ("low", "high")
    )
    page = select(audit, _Row).where(place > low, place < high)
    if by_scope:
        scope = unindexed(_c.scope) if labels else _c.scope
        page = page.where(scope == param("scope", type_=_c.scope.type))
    if labels:
        shape = Shape(labels, words=0, since=False, until=False)
        trees, _ = narrowed(sa.select(runs.c.id), runs, "run", shape)
        asked, _ = narrowed(sa.select(requests.c.id), requests, "request", shape)
        page = page.where(_c.subject.in_(sa.union_all(trees, asked)))
    order = (column.desc() if newest_first else column for column in (at, _c.num))
    return Query(page.order_by(*order).limit(param("limit")), _Row)


def _view(row: _Row) -> AuditRecord:
    given = loads(row.facts) | loads(row.content or "{}")
    named = {name: given.pop(name) for name in given.keys() & AuditRecord.model_fields.keys()}
    return AuditRecord(
        **named,
        id=row.id,
        at=moment(row.at),
        type=row.type,
        scope=row.scope,
        run_id=row.subject if row.subject and is_run_id(row.subject) else None,
        details=given,
        erased=row.content is None,
    )
