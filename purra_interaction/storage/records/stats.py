"""Counting runs, requests and deliveries.

Waiting and ended runs, which can be very many, are counted from indexes alone. Rows are read only
for runs that are ready or running, and to find the scope of a delivery.
"""

from collections.abc import Sequence
from datetime import timedelta
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from purra_interaction.domain.types.runs import CALL_PRESET
from purra_interaction.domain.types.states import EXECUTABLE, RUN, VERBS
from purra_interaction.domain.types.stats import Stats
from purra_interaction.storage.engine.query import Query, Tx, among, param, spread, unindexed
from purra_interaction.storage.tables import (
    NEVER_SQL,
    deliveries,
    in_queue,
    journal,
    requests,
    runs,
)

_run, _request, _delivery = runs.c, requests.c, deliveries.c
_count = sa.func.count()


def read(tx: Tx, scopes: Sequence[str] | None) -> Stats:
    """The totals of these scopes. None is every scope."""
    if scopes is not None and not scopes:
        return Stats(requests=dict.fromkeys(VERBS, 0), runs=dict.fromkeys(RUN, 0))
    queries = _queries(len(scopes or ()))

    def row(query: Query[Any], **values: object) -> Any:
        return query.first(tx, now=tx.now, **spread(scopes or ()), **values)

    waiting = {kind: row(queries.waiting, kind=kind) for kind in VERBS}
    # No run has waited from before its place in the queue. So only those whose place is earlier
    # than the start of the first one's wait can have waited longer than it has.
    ready_since = row(queries.first_ready) or ()
    if ready_since:
        ready_since += row(queries.earliest_ready, before=ready_since[0])
    ready_since += row(queries.first_lapsed)
    unscheduled, queued = row(queries.parked_or_queued)
    return Stats(
        requests={kind: count for kind, (count, _) in waiting.items()},
        runs={status: row(queries.runs, status=status)[0] for status in RUN},
        oldest_waiting_age=_age(tx, [since for _, since in waiting.values()]),
        oldest_ready_age=_age(tx, ready_since),
        blocked=sum(row(queries.blocked, status=status)[0] for status in EXECUTABLE),
        parked=unscheduled - queued,
        queued=queued,
        undelivered=row(queries.undelivered)[0],
    )


def _age(tx: Tx, times: Sequence[object]) -> timedelta | None:
    """Of the earliest. A time is None if no row matched, and may be anything if damaged."""
    known = [at for at in times if isinstance(at, int) and at >= 0]
    return timedelta(microseconds=max(tx.now - min(known), 0)) if known else None


class _Queries:
    """The statements for a number of scopes, where 0 stands for every scope."""

    def __init__(self, scopes: int) -> None:
        def in_scope(column: Any) -> Any:
            return among(column, scopes) if scopes else sa.true()

        self.waiting = Query[Any](
            sa.select(_count, sa.func.min(_request.created_at)).where(
                _request.state == sa.literal_column("'waiting'"),  # as its index has it
                _request.kind == param("kind"),
                in_scope(_request.scope),
                # One that has expired does not wait, even if that could not be stored yet.
                _request.expires_at.is_(None) | (_request.expires_at > param("now")),
            )
        )
        by_status = sa.select(_count).where(_run.status == param("status"), in_scope(_run.scope))
        self.runs = Query[Any](by_status.where(_run.root.is_(None)))
        self.blocked = Query[Any](by_status.where(_run.blocked.is_not(None)))

        ours = in_scope(sa.type_coerce(unindexed(_run.scope), _run.scope.type))
        unscheduled = sa.select(_count, sa.func.count(_run.queued))
        self.parked_or_queued = Query[Any](unscheduled.where(_run.runnable_at == NEVER_SQL, ours))
        for_workers = ours & (_run.preset_id != sa.literal_column(f"'{CALL_PRESET.id}'"))
        for_workers &= _run.skipped == sa.literal_column("0")
        due = _run.runnable_at <= param("now")
        ready = for_workers & in_queue(runs)
        place = sa.select(sa.func.min(_run.runnable_at)).where(ready, due).correlate(None)
        first = sa.select(_ready_since()).where(ready, _run.runnable_at == place.scalar_subquery())
        self.first_ready = Query[Any](first.limit(1))
        self.earliest_ready = Query[Any](
            sa.select(sa.func.min(_ready_since())).where(ready, _run.runnable_at < param("before"))
        )
        self.first_lapsed = Query[Any](
            sa.select(sa.func.min(_run.runnable_at)).where(
                for_workers, _run.owner.is_not(None), due
            )
        )

        undelivered = sa.select(_count).select_from(deliveries)
        if scopes:  # by what each is about, since a receiver may serve every scope
            about = deliveries.outerjoin(requests, _request.id == _delivery.request_id)
            about = about.outerjoin(runs, _run.id == _delivery.run_id)
            its_scope = sa.func.coalesce(_request.scope, _run.scope)
            undelivered = sa.select(_count).select_from(about).where(in_scope(its_scope))
        self.undelivered = Query[Any](undelivered)


_queries = lru_cache(_Queries)


def _ready_since() -> sa.ColumnElement[int]:
    """When a run began to wait for a worker.

    One that was parked or queued gets its time of creation as its place in the queue. The entry
    that ended that wait has the true time.
    """
    last_entry = sa.select(journal.c.at).where(
        journal.c.root == _run.num, journal.c.seq == _run.seq
    )
    kept_its_turn = _run.runnable_at <= _run.created_at
    return sa.case((kept_its_turn, last_entry.scalar_subquery()), else_=_run.runnable_at)
