"""What a list says beside its rows: how many there are, and facts from other tables."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from purra_interaction.admin.access import PersonView, RequestFilter
from purra_interaction.domain.types.requests import Request, Risk
from purra_interaction.domain.types.runs import RunInfo
from purra_interaction.errors import NotFound, UnreadableData
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.records import request_lists, rows
from purra_interaction.storage.records.request_lists import Count

__all__ = ["Count", "count", "time_limits", "waiting_risks"]


async def count(view: PersonView, only: RequestFilter, most: int) -> Count:
    """How many requests match in the person's scopes, judging no more than `most`."""
    only = replace(only, among=view.scopes)
    return await view._store._read(lambda tx: request_lists.count(tx, only, most))


async def time_limits(view: PersonView, requests: Sequence[Request]) -> dict[str, datetime]:
    """By id, when each stops waiting: at its expiry or its run's deadline, whichever is first."""

    def read(tx: Tx) -> dict[str, datetime]:
        found = {}
        for request in requests:
            times = [request.expires_at]
            if request.root_run_id:
                with suppress(NotFound, UnreadableData):
                    root = rows.run(tx, request.scope, request.root_run_id)
                    times.append(rows.run_view(tx, root).deadline)
            if first := min(filter(None, times), default=None):
                found[request.id] = first
        return found

    return await view._store._read(read)


async def waiting_risks(view: PersonView, runs: Sequence[RunInfo]) -> dict[str, set[Risk]]:
    """By id, the risks of the calls that wait for a person in each of these root runs."""
    return await view._store._read(
        lambda tx: {run.id: request_lists.waiting_risks(tx, run.id) for run in runs}
    )
