"""Telling a run that a worker must skip from a storage fault that will pass, and saying why."""

from contextlib import suppress
from functools import partial

from purra_interaction.base.credentials import redacted
from purra_interaction.base.log import log
from purra_interaction.errors import AgentMismatch, Damaged, NotFound, StorageError, UnreadableData
from purra_interaction.runtime.backend import Backend
from purra_interaction.storage.operations import leases
from purra_interaction.storage.operations.leases import Snapshot
from purra_interaction.storage.records import rows

DAMAGED_ROW = "Its row is damaged."


async def load(backend: Backend, run_id: str) -> Snapshot:
    snapshot = partial(leases.snapshot, scope=None, run_id=run_id)
    with suppress(StorageError):
        return await backend.read(snapshot)
    # The driver raises the same error for some damage as for an outage. If this smaller read
    # works and the snapshot still fails, it is damage.
    await backend.read(lambda tx: rows.root(tx, None, run_id))
    try:
        return await backend.read(snapshot)
    except StorageError as error:
        raise Damaged(str(error)) from error


def will_pass(error: Exception) -> bool:
    return isinstance(error, StorageError) and not isinstance(error, UnreadableData)


def is_expected(error: Exception) -> bool:
    return isinstance(error, AgentMismatch | UnreadableData | NotFound)


def reason(error: Exception) -> str:
    if isinstance(error, NotFound):
        return DAMAGED_ROW
    return redacted(
        str(error) if is_expected(error) else f"A worker could not execute it: {error!r}"
    )


def report(run_id: str, error: Exception) -> None:
    trace = None if is_expected(error) else error
    log.error("Skipping run %s. %s", run_id, reason(error), exc_info=trace)
