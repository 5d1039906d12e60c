"""Checking, copying and pruning a database, a page at a time so that workers can go on."""

from functools import partial
from pathlib import Path

import anyio

from purra_interaction.api.store import ClarificationStore
from purra_interaction.base.ids import is_run_id
from purra_interaction.base.times import Duration, span
from purra_interaction.errors import InvalidArgument, NewerData, StorageError
from purra_interaction.runtime import retention
from purra_interaction.storage.engine import migrate
from purra_interaction.storage.engine.copy import Progress
from purra_interaction.storage.upkeep import relocate
from purra_interaction.storage.upkeep.check import damaged_rows, faults


async def upgrade(store: ClarificationStore) -> tuple[str | None, bool]:
    """Migrate if needed. Return the schema's revision, and whether a newer release made it."""
    revision = await store._backend.read(lambda tx: migrate.stored_version(tx.cursor).revision)
    return revision, migrate.is_newer(revision)


async def check(store: ClarificationStore, progress: Progress = retention.silent) -> list[str]:
    """The problems in the database, one line for each."""
    backend = store._backend
    problems = await anyio.to_thread.run_sync(
        backend.database.read_long, backend.database.refusing_newer(backend.database.integrity)
    )
    if problems:
        return problems
    if store._scope is None:
        problems += await anyio.to_thread.run_sync(backend.database.read_long, damaged_rows)
    async for page in retention.pages(backend, store._scope, progress):
        for id in page:
            # One read for each, so that a tree which cannot be read hides no other.
            name = f"{'Run' if is_run_id(id) else 'Request'} {id}"
            try:
                found = await backend.read(backend.database.refusing_newer(partial(faults, id=id)))
                problems += [f"{name}: {fault}." for fault in found]
            except NewerData:
                raise  # it is not damage, so restoring a backup would be the wrong advice
            except StorageError as error:
                problems.append(f"{name}: {error}")
    return problems


async def prune(
    store: ClarificationStore,
    older_than: Duration,
    dry_run: bool = False,
    progress: Progress = retention.silent,
) -> int:
    """`store.prune`, with reports of its progress."""
    age = span("older_than", older_than)
    return await retention.prune(store._backend, store._scope, age, dry_run, progress)


async def erase(store: ClarificationStore, ids: list[str], by: str) -> None:
    """Erase just what a dry run of `store.erase` has listed."""
    await retention.erase(store._backend, ids, by)


async def backup(store: ClarificationStore, target: Path) -> None:
    """Write a consistent copy of the whole database to a new file."""
    if store._scope is not None:
        raise InvalidArgument("A backup holds every scope, so it cannot be made from one of them.")
    await store._backend.read(lambda tx: None)
    await anyio.to_thread.run_sync(store._backend.database.backup, target)


async def copy(
    source: ClarificationStore, target: ClarificationStore, progress: Progress = retention.silent
) -> int:
    """Move a database that nothing is using into an empty one, and return how many rows."""
    if source._scope is not None:
        raise InvalidArgument("A copy holds every scope. Open the source with scope=ALL_SCOPES.")
    databases = source._backend.database, target._backend.database
    if databases[0].location == databases[1].location:
        raise InvalidArgument("The source and the target are the same database. Name another.")
    return await anyio.to_thread.run_sync(relocate.move, *databases, progress)
