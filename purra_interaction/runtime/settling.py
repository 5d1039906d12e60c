"""Settling a request. What a person sent is checked first, where that holds up nothing else."""

from dataclasses import replace

import anyio

from purra_interaction.domain.rules.settle import CheckedDecision, Settlement, decision_of
from purra_interaction.domain.types.requests import Request
from purra_interaction.runtime.backend import Backend
from purra_interaction.storage.operations import settle as operations
from purra_interaction.storage.records.rows import Scope


async def settle(backend: Backend, scope: Scope, id: str, settlement: Settlement) -> Request:
    decision = None
    if settlement.is_slow_to_check:
        settlement, decision = await _decision(backend, scope, id, settlement)
    return await backend.write(lambda tx: operations.settle(tx, scope, id, settlement, decision))


async def rehearse(backend: Backend, scope: Scope, id: str, settlement: Settlement) -> None:
    """Raise what `settle` would, and store nothing."""
    _, decision = await _decision(backend, scope, id, settlement)
    await backend.read(lambda tx: operations.rehearse(tx, scope, id, settlement, decision))


async def _decision(
    backend: Backend, scope: Scope, id: str, settlement: Settlement
) -> tuple[Settlement, CheckedDecision]:
    """Check the input where it holds up no lock, storage thread or event loop."""
    request, schema = await backend.read(
        lambda tx: operations.request_and_schema(tx, scope, id, settlement)
    )
    # An edit is merged into the arguments as they are now, so those must not change meanwhile.
    seen = request.revision if settlement.seen is None else min(settlement.seen, request.revision)
    decision = await anyio.to_thread.run_sync(decision_of, request, settlement, schema)
    return replace(settlement, seen=seen), decision
