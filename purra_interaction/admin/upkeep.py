"""Checking, copying and pruning a database, a page at a time so that workers can go on."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import anyio

from purra_interaction.api.store import ClarificationStore
from purra_interaction.base.times import Duration, span
from purra_interaction.errors import InvalidArgument, NewerData, StorageError
from purra_interaction.storage.engine import migrate
from purra_interaction.storage.engine.copy import Progress
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.operations import asks
from purra_interaction.storage.records import runs
from purra_interaction.storage.upkeep import relocate
from purra_interaction.storage.upkeep.check import asks_after, check_ask, check_tree
from purra_interaction.storage.upkeep.prune import prune_page


def _silent(done: int, total: int) -> None:
    pass


async def upgrade(store: ClarificationStore) -> tuple[str | None, bool]:
    """Migrate if needed. Return the schema's revision, and whether a newer release made it."""
    revision = await store._backend.read(lambda tx: migrate.stored_version(tx.cursor).revision)
    return revision, migrate.is_newer(revision)


async def check(store: ClarificationStore, progress: Progress = _silent) -> list[str]:
    """The problems in the database, one line for each."""
    backend = store._backend
    problems = await anyio.to_thread.run_sync(
        backend.database.read_long, backend.database.refusing_newer(backend.database.integrity)
    )
    if problems:
        return problems
    total, done, after = await backend.read(runs.count_roots), 0, 0
    while roots := await backend.read(partial(runs.roots_after, num=after)):
        for root in roots:
            if store._scope in (None, root.scope):
                problems += await _problems(store, "Run", root.id, check_tree)
        done, after = done + len(roots), roots[-1].num
        progress(done, max(done, total))
    return problems + await _check_asks(store)


async def _check_asks(store: ClarificationStore) -> list[str]:
    problems, after = [], 0
    while page := await store._backend.read(partial(asks_after, num=after)):
        for _, id, scope in page:
            if store._scope in (None, scope):
                problems += await _problems(store, "Request", id, check_ask)
        after = page[-1][0]
    return problems


async def _problems(
    store: ClarificationStore, what: str, id: str, find: Callable[[Tx, str], list[str]]
) -> list[str]:
    # One read for each, so that a row which the driver cannot decode hides no other problem.
    operation = store._backend.database.refusing_newer(lambda tx: find(tx, id))
    try:
        faults = await store._backend.read(operation)
    except NewerData:
        raise  # it is not damage, so restoring a backup would be the wrong advice
    except StorageError as error:
        return [f"{what} {id}: {error}"]
    return [f"{what} {id}: {fault}." for fault in faults]


async def prune(
    store: ClarificationStore,
    older_than: Duration,
    dry_run: bool = False,
    progress: Progress = _silent,
) -> int:
    """Delete the run trees that ended at least this long ago, and return how many.

    A question with no run behind it counts as a tree.
    """
    backend = store._backend
    total, done, after, pruned = await backend.read(runs.count_roots), 0, 0, 0
    before = backend.database.now() - span("older_than", older_than)
    page = partial(prune_page, scope=store._scope, before=before, dry_run=dry_run)
    while True:
        operation = backend.database.refusing_newer(partial(page, after=after))
        roots, count = await backend.write(operation)
        if not roots:
            return pruned + await _prune_asks(store, before, dry_run)
        done, after, pruned = done + len(roots), roots[-1].num, pruned + count
        progress(done, max(done, total))


async def _prune_asks(store: ClarificationStore, before: int, dry_run: bool) -> int:
    page = partial(asks.prune_page, scope=store._scope, before=before, dry_run=dry_run)
    after, pruned = 0, 0
    while True:
        operation = store._backend.database.refusing_newer(partial(page, after=after))
        after, count = await store._backend.write(operation)
        pruned += count
        if not after:
            return pruned


async def backup(store: ClarificationStore, target: Path) -> None:
    """Write a consistent copy of the whole database to a new file."""
    if store._scope is not None:
        raise InvalidArgument("A backup holds every scope, so it cannot be made from one of them.")
    await store._backend.read(lambda tx: None)
    await anyio.to_thread.run_sync(store._backend.database.backup, target)


async def copy(
    source: ClarificationStore, target: ClarificationStore, progress: Progress = _silent
) -> int:
    """Move a database that nothing is using into an empty one, and return how many rows."""
    if source._scope is not None:
        raise InvalidArgument("A copy holds every scope. Open the source with scope=ALL_SCOPES.")
    databases = source._backend.database, target._backend.database
    if databases[0].location == databases[1].location:
        raise InvalidArgument("The source and the target are the same database. Name another.")
    return await anyio.to_thread.run_sync(relocate.move, *databases, progress)
