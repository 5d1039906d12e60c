"""Pages of requests. No journal is read."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from typing import NamedTuple, Self, get_args

import sqlalchemy as sa

from purra_interaction.base.limits import check_one_of
from purra_interaction.domain.rules.eligibility import can_act
from purra_interaction.domain.types.people import Person
from purra_interaction.domain.types.requests import Request, Risk
from purra_interaction.domain.types.states import PENDING, REQUEST, VERBS, RequestKind, RequestState
from purra_interaction.storage.engine.query import Checked, Query, Tx, param, scalar, select
from purra_interaction.storage.records import lists, rows
from purra_interaction.storage.records.matching import ANY, Match, Shape, narrowed, numbered, one_of
from purra_interaction.storage.records.rows import RequestRow, Scope
from purra_interaction.storage.tables import requests

_c = requests.c
_WAITING_RISKS = Query[Risk](
    sa.select(_c.risk).where(
        _c.root_id == param("root"), _c.state == param("state"), _c.risk.is_not(None)
    ),
    scalar,
)


@dataclass(frozen=True, slots=True)
class RequestFilter:
    states: Sequence[RequestState]
    kind: RequestKind | None = None
    risk: Risk | None = None
    match: Match = ANY
    decidable_by: Person | None = None
    among: Collection[str] | None = None  # the scopes to read, if not all that are allowed
    newest_first: bool = False

    @classmethod
    def of(
        cls,
        state: RequestState | None,
        kind: RequestKind | None = None,
        risk: Risk | None = None,
        match: Match = ANY,
        decidable_by: Person | None = None,
        *,
        pending: bool = True,
    ) -> Self:
        """From a user's arguments, which it checks. Without `pending`, any state is allowed."""
        allowed = tuple(PENDING if pending else REQUEST)
        check_one_of("state", state, (None, *allowed))
        check_one_of("kind", kind, (None, *VERBS))
        check_one_of("risk", risk, (None, *get_args(Risk)))
        state = state or ("waiting" if decidable_by else None)
        return cls([state] if state else allowed, kind, risk, match, decidable_by)


class Count(NamedTuple):
    number: int
    exact: bool  # or else there are at least that many


def page(tx: Tx, scope: Scope, only: RequestFilter, limit: int, after: str | None) -> list[Request]:
    start = rows.request(tx, scope, after, salvage=True).num if after else None
    found = _matching(tx, scope, only, limit, start)
    keep = partial(can_act, person=only.decidable_by) if only.decidable_by else None
    return lists.readable(tx, "request", found, rows.request_view, limit, keep)


def count(tx: Tx, only: RequestFilter, most: int) -> Count:
    """How many all the pages hold, judging no more than `most` requests."""
    found = list(islice(_matching(tx, None, only, most + 1, None), most + 1))
    keep = partial(can_act, person=only.decidable_by) if only.decidable_by else None
    kept = lists.readable(tx, "request", found[:most], rows.request_view, None, keep)
    return Count(len(kept), exact=len(found) <= most)


def waiting_risks(tx: Tx, root_id: str) -> set[Risk]:
    return set(_WAITING_RISKS.all(tx, root=root_id, state="waiting"))


def _matching(
    tx: Tx, scope: Scope, only: RequestFilter, limit: int, start: int | None
) -> Iterator[Checked[RequestRow]]:
    """The rows after `start`, by every filter but `decidable_by`, read `limit` at a time."""
    if only.decidable_by and only.decidable_by.read_only:
        return iter(())
    scopes = [scope] if only.among is None else only.among
    match = only.match.rare_label_first(tx, "request")
    by = None not in scopes, bool(only.kind), bool(only.risk), only.newest_first, match.shape
    start = 2**62 * only.newest_first if start is None else start
    values = {"kind": only.kind, "risk": only.risk, "now": tx.now, "limit": limit, **match.values()}
    # One ordered index range for each state, merged here: a single query would have to sort.
    scans = (
        lists.scan(
            tx,
            _page(len(states), len(names), *by),
            start,
            **numbered(state=states, scope=names),
            **values,
        )
        for states in match.per_scan(only.states)
        for names in match.per_scan(scopes)
    )
    return lists.merged(scans, only.newest_first)


@cache
def _page(
    states: int,
    scopes: int,
    by_scope: bool,
    by_kind: bool,
    by_risk: bool,
    newest_first: bool,
    shape: Shape,
) -> Query[RequestRow]:
    page, num = narrowed(select(requests, RequestRow), requests, "request", shape)
    page = page.where(one_of(_c.state, states, indexed=not shape.labels))
    page = page.where(num < param("after") if newest_first else num > param("after"))
    # A request that has expired is not pending, even if that could not be stored yet.
    page = page.where(
        sa.or_(_c.due_at.is_(None), _c.expires_at.is_(None), _c.expires_at > param("now"))
    )
    if by_scope:
        page = page.where(one_of(_c.scope, scopes, indexed=not shape.labels))
    if by_kind:
        page = page.where(_c.kind == param("kind"))
    if by_risk:
        page = page.where(_c.risk == param("risk"))
    return Query(
        page.order_by(num.desc() if newest_first else num).limit(param("limit")), RequestRow
    )
