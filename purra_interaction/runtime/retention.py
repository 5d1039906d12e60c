"""Pruning and erasing, in many short transactions so that workers can go on."""

from collections.abc import AsyncIterator
from functools import partial

import anyio

from purra_interaction.runtime.backend import Backend
from purra_interaction.storage.engine.copy import Progress
from purra_interaction.storage.records import runs
from purra_interaction.storage.records.rows import Scope
from purra_interaction.storage.upkeep import erase as erasing
from purra_interaction.storage.upkeep import listing
from purra_interaction.storage.upkeep.prune import count_prunable, prune_some


def silent(done: int, total: int) -> None:
    pass


async def prune(
    backend: Backend, scope: Scope, age: int, dry_run: bool, progress: Progress = silent
) -> int:
    guarded, pruned = backend.database.refusing_newer, 0
    before = await backend.read(guarded(lambda tx: tx.now)) - age
    async for page in pages(backend, scope, progress):
        if dry_run:
            pruned += await backend.write(guarded(partial(count_prunable, ids=page, before=before)))
            continue
        while page:
            delete = partial(prune_some, ids=page, before=before)
            deleted, page = await backend.write(guarded(delete))
            pruned += deleted
    return pruned


async def erasable(backend: Backend, scope: Scope, target: erasing.Target) -> list[str]:
    find = partial(erasing.find, scope=scope, target=target)
    return await backend.read_after_timers(scope, backend.database.refusing_newer(find))


async def erase(backend: Backend, ids: list[str], by: str | None) -> None:
    """The files are cleaned even with no ids, which completes an erasure that was cut short."""
    while ids:
        some = partial(erasing.erase_some, ids=ids, by=by)
        ids = ids[await backend.write(backend.database.refusing_newer(some)) :]
        backend.forget_past_turns()
    await anyio.to_thread.run_sync(backend.database.purge_deleted)


async def pages(backend: Backend, scope: Scope, progress: Progress) -> AsyncIterator[list[str]]:
    """The ids of the root runs, and then of the questions that have no run."""
    total, done = await backend.read(runs.count_roots), 0
    for query in (listing.ROOTS, listing.ASKS):
        after = 0
        while page := await backend.read(partial(query.all, after=after)):
            yield [id for _, id, found in page if scope in (None, found)]
            after = page[-1][0]
            if query is listing.ROOTS:
                progress(done := done + len(page), max(done, total))
