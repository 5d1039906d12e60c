"""Continuing from a question that was asked before any run existed."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import anyio

from purra_interaction.api.run import Run
from purra_interaction.api.store import ClarificationStore, checked_store
from purra_interaction.base.jsontext import Json
from purra_interaction.base.limits import check_name, check_revision
from purra_interaction.concurrency.sync import Blocking, blocking
from purra_interaction.concurrency.tasks import call, is_async
from purra_interaction.domain.types.requests import Request
from purra_interaction.errors import InvalidArgument, StorageError
from purra_interaction.runtime.watcher import Watch
from purra_interaction.storage.operations import asks


@dataclass(frozen=True, slots=True)
class ClarificationSnapshot:
    """What `submit` is given: the answers, the application's checkpoint, and the request."""

    answers: Json
    checkpoint: Any
    request: Request


Submit = Callable[[ClarificationSnapshot, str], Run | str | Awaitable[Run | str]]
Find = Callable[[str], Run | str | Awaitable[Run | str | None] | None]


class ClarificationWorkflow:
    """Turns an answered `store.ask` into one run, of an `Agent` or of any other system."""

    def __init__(self, store: ClarificationStore) -> None:
        self._store = checked_store(store)

    @property
    def sync(self) -> "SyncWorkflow":
        """The same method, blocking."""
        return SyncWorkflow(self)

    async def resume(
        self, id: str, *, submit: Submit, revision: int | None = None, find: Find | None = None
    ) -> str:
        """Call `submit` for an answered request, and return its run's id, as every repeat does.

        Args:
            submit: Starts the run, given a snapshot and a continuation key that is the same on
                every attempt. It returns the run or its id. Sync or async.
            revision: If given, that of the answered request.
            find: From the key to the run that an earlier `submit` started, or None if it
                started none. It is called only if such a `submit` was cut short or raised.

        Raises:
            Conflict: It has no answer yet, or another caller is resuming it.
            RequestClosed: It was declined, has expired or was cancelled.
            SubmitUncertain: `find` is needed.
        """
        _check(submit, find, revision)
        backend, scope = self._store._backend, self._store._scope
        owner, watch = backend.database.new_owner(), Watch()
        renew = partial(asks.renew, id=id, owner=owner, length=backend.lease)
        watch.keep_alive(renew, backend.lease, backend.database.now())
        with backend.executing(), backend.watcher.watching(watch):
            with anyio.CancelScope(shield=True):
                claim = await backend.write(
                    lambda tx: asks.claim(tx, scope, id, revision, owner, backend.lease, bool(find))
                )
            if isinstance(claim, str):
                return claim
            try:
                run_id = await _start(claim, submit, find)
                with anyio.CancelScope(shield=True):
                    run_id = await backend.write(lambda tx: asks.finish(tx, id, run_id))
            except BaseException as error:
                # A sync `submit` runs on when we are cancelled, so its claim is left to expire.
                if isinstance(error, Exception) or is_async(submit):
                    with anyio.CancelScope(shield=True), suppress(StorageError):
                        await backend.write(partial(asks.release, id=id, owner=owner))
                raise
        return run_id


class SyncWorkflow(Blocking):
    resume = blocking(ClarificationWorkflow.resume, shared=True)


def _check(submit: Submit, find: Find | None, revision: int | None) -> None:
    """Runs before the claim, because an error after it leaves unknown whether a run began."""
    _check_callback("submit", submit, "snapshot", "key")
    if find is not None:
        _check_callback("find", find, "key")
    check_revision(revision)


def _check_callback(name: str, function: Callable[..., object], *parameters: str) -> None:
    try:
        with suppress(ValueError):  # a built-in may have no signature
            inspect.signature(function, follow_wrapped=False).bind(*parameters)
    except TypeError as error:
        shape = ", ".join(parameters)
        raise InvalidArgument(f"`{name}` must be a function of ({shape}): {error}.") from None


async def _start(claim: asks.Claim, submit: Submit, find: Find | None) -> str:
    request = claim.request
    key = f"continue-{request.id}"
    run = await call(find, key) if claim.uncertain and find else None
    if run is None:
        snapshot = ClarificationSnapshot(request.answers or {}, claim.checkpoint, request)
        run = await call(submit, snapshot, key)
    return run.id if isinstance(run, Run) else check_name("run id from submit or find", run)
