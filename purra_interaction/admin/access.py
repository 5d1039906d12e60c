"""What one person may see of a store, which can be several scopes but not all."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import anyio

from purra_interaction.admin.inspect import settle_as_seen
from purra_interaction.api.run import Run
from purra_interaction.api.store import ClarificationStore
from purra_interaction.base.jsontext import Json
from purra_interaction.domain.types.attachments import Attachment
from purra_interaction.domain.types.people import ALL_SCOPES, Person
from purra_interaction.domain.types.requests import Grant, Request
from purra_interaction.domain.types.runs import CALL_PRESET, RunInfo
from purra_interaction.domain.types.states import Verb
from purra_interaction.errors import NotFound
from purra_interaction.runtime.watcher import Watch
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.records import (
    attachments,
    grants,
    request_lists,
    rows,
    run_lists,
)
from purra_interaction.storage.records.matching import Match
from purra_interaction.storage.records.request_lists import RequestFilter
from purra_interaction.storage.records.run_lists import Filter

__all__ = ["Filter", "Match", "PersonView", "RequestFilter"]

T = TypeVar("T")


class PersonView:
    """A store limited to one person's scopes.

    An id in another scope gets the same error as an id that does not exist.
    """

    def __init__(self, store: ClarificationStore, person: Person) -> None:
        self.person, self._store = person, store
        self.skipped: list[str] = []  # why each row that its last list left out could not be read
        self.scopes = None if store._scope is None else [store._scope]  # None is every scope
        if person.scopes is not ALL_SCOPES:
            self.scopes = sorted(filter(self._sees, person.scopes))

    def narrowed(self, scope: str | None) -> "PersonView":
        """This view limited to one scope. If the person lacks that scope, it shows nothing."""
        if not scope:
            return self
        return PersonView(
            self._store, replace(self.person, scopes=[scope] if self._sees(scope) else [])
        )

    async def request(self, id: str) -> Request:
        request = await self._store.get(id)
        self._check(request.scope, "request", id)
        return request

    async def store_of(self, request_id: str) -> ClarificationStore:
        """The store, limited to the scope of this request, on which to settle it."""
        return self._store.scoped((await self.request(request_id)).scope)

    async def settle(
        self, request: Request, verb: Verb, payload: Json, seen: int | None, key: str | None = None
    ) -> Request:
        """Settle a request from this view, which the person read at the revision `seen`.

        Without one, they are only known to have seen the arguments that the request opened with,
        or those that they have already voted for.
        """
        if seen is None:
            voted = any(vote.by == self.person.name for vote in request.votes)
            seen = request.revision if voted else 1
        store = self._store.scoped(request.scope)
        return await settle_as_seen(
            store, request.id, verb, payload, by=self.person, seen=seen, key=key
        )

    async def cancel(self, request: Request) -> Request:
        return await self._store.scoped(request.scope).cancel(request.id, by=self.person)

    async def run(self, id: str) -> tuple[Run, RunInfo]:
        run = await self._store.get_run(id)
        info = await run.info()
        self._check(info.scope, "run", id)
        return run, info

    async def requests(self, only: RequestFilter, limit: int, after: str | None) -> list[Request]:
        if after:
            await self.request(after)
        only = replace(only, among=self.scopes)
        return await self._list(lambda tx: request_lists.page(tx, None, only, limit, after))

    async def runs(self, only: Filter, limit: int, after: str | None) -> list[RunInfo]:
        for id in filter(None, (after, only.parent)):
            await self.run(id)
        only = replace(only, among=self.scopes)
        return await self._list(lambda tx: run_lists.page(tx, None, only, limit, after))

    async def requests_of(self, run: RunInfo, ids: Sequence[str]) -> dict[str, Request]:
        def read(tx: Tx) -> dict[str, Request]:
            return {id: rows.request_view(rows.request(tx, run.scope, id)) for id in ids}

        return await self._store._backend.read(read)

    async def tasks(self, requests: Sequence[Request]) -> dict[str, str]:
        """By request id, the title of its root run. An `ask` or a `store.call` has none."""

        def read(tx: Tx) -> dict[str, str]:
            found = {}
            for request in requests:
                with suppress(NotFound):  # it was pruned or erased after it was listed
                    if request.root_run_id and request.agent_path != (CALL_PRESET.id,):
                        root = rows.run(tx, request.scope, request.root_run_id, salvage=True)
                        found[request.id] = root.title
            return found

        return await self._store._backend.read(read)

    async def attachment(self, run_id: str, digest: str) -> Attachment:
        """One of the attachments of this run's tree."""
        _, run = await self.run(run_id)
        read = self._store._backend.read
        if found := await read(lambda tx: attachments.find(tx, run.root_run_id, digest)):
            return found
        raise NotFound(f"Run {run_id} has no such attachment. Its events give their digests.")

    async def turns(self, run: RunInfo) -> list[RunInfo]:
        """Every run of this one's conversation, in order."""
        if run.conversation is None:
            return []
        store = self._store.scoped(run.scope)
        return await store.list_runs(conversation=run.conversation, limit=2**31 - 1)

    async def changes(self, run: RunInfo, seq: int, within: float) -> bool:
        """Wait up to `within` seconds for an event after `seq`, and return whether one came."""
        watcher = self._store._backend.watcher
        with watcher.watching(Watch(run.root_run_id, seq)) as watch, anyio.move_on_after(within):
            await watch.signal.wait()
        return watch.changed

    async def grants(self) -> list[Grant]:
        scopes: Sequence[str | None] = [None] if self.scopes is None else self.scopes
        found = await self._list(lambda tx: [g for s in scopes for g in grants.standing(tx, s)])
        return sorted(found, key=lambda grant: (grant.created_at, grant.id))

    async def revoke(self, id: str) -> Grant:
        if all(grant.id != id for grant in await self.grants()):
            raise rows.not_found("grant", id)
        return await self._store.revoke(id, by=self.person)

    async def _list(self, read: Callable[[Tx], list[T]]) -> list[T]:
        found, self.skipped = await self._store._read(lambda tx: (read(tx), tx.skipped))
        return found

    def _sees(self, scope: str) -> bool:
        return self.scopes is None or scope in self.scopes

    def _check(self, scope: str, what: str, id: str) -> None:
        if not self._sees(scope):
            raise rows.not_found(what, id)
