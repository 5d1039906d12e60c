"""The store: where runs and requests are kept, found and settled."""

import copy
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self, TypeVar

from purra_interaction.api.run import Run, spec_of
from purra_interaction.base import limits
from purra_interaction.base.jsontext import Json
from purra_interaction.base.times import SECOND, Duration, seconds, span
from purra_interaction.concurrency.sync import Blocking, blocking
from purra_interaction.domain.questions.question import Ask, Question
from purra_interaction.domain.rules.settle import Settlement
from purra_interaction.domain.types.audit import AuditRecord
from purra_interaction.domain.types.budgets import Extension
from purra_interaction.domain.types.notifications import Delivery, DeliveryState
from purra_interaction.domain.types.people import (
    ALL_SCOPES,
    AllScopes,
    By,
    Person,
    name_of,
    person_of,
)
from purra_interaction.domain.types.requests import Grant, Outcome, Remember, Request, Risk
from purra_interaction.domain.types.runs import CallResult, RunInfo
from purra_interaction.domain.types.states import (
    RUN,
    RequestKind,
    RequestState,
    RunStatus,
)
from purra_interaction.domain.types.stats import Stats
from purra_interaction.domain.types.views import to_json
from purra_interaction.errors import InvalidArgument, WrongRequestKind
from purra_interaction.runtime import direct_call, retention, settling
from purra_interaction.runtime.agents.compatibility import check_can_continue
from purra_interaction.runtime.agents.submission import submission
from purra_interaction.runtime.agents.tree_agents import TreeAgents
from purra_interaction.runtime.backend import Backend
from purra_interaction.runtime.follow.waiting import submit_and_start
from purra_interaction.runtime.tools.builtin import ask_user
from purra_interaction.runtime.tools.tool import Tool
from purra_interaction.storage.engine.database import Database, Operation
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.operations import asks, leases, settle
from purra_interaction.storage.records import (
    audit,
    deliveries,
    grants,
    outbox,
    request_lists,
    rows,
    run_lists,
    stats,
)
from purra_interaction.storage.records.matching import Match
from purra_interaction.storage.records.request_lists import RequestFilter
from purra_interaction.storage.upkeep.erase import Target

if TYPE_CHECKING:
    from purra_interaction.api.agent import Agent


T = TypeVar("T")


class ClarificationStore:
    """Runs and requests in one scope. It works from any thread or event loop, and after `fork`.

    The four settling calls share one rule. Repeating a call with the same `key` and payload
    returns the request as it now stands. With no `key`, the payload is its own key. A `revision`
    that is given must be the current one. `by` is a `Person`, or a name, which has no roles. A
    request's `approval` says who may, and anyone else gets `NotAllowed`. A call that is refused
    changes nothing.

    Attributes:
        tool: `ask_user`, for an agent's `tools`. It is bound to no store or scope.
    """

    tool: Tool = ask_user

    def __init__(self, database: Database, scope: str | AllScopes, lease: Duration) -> None:
        self._scope = _scope(scope)
        if span("lease", lease) < SECOND // 2:
            raise InvalidArgument(f"`lease` must be at least half a second, not {lease!r}.")
        self._backend = Backend(database, span("lease", lease))
        self._is_view = False

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._backend.database.name}, scope {self.scope!r}>"

    @property
    def scope(self) -> str | AllScopes:
        """The scope that it reads and writes."""
        return ALL_SCOPES if self._scope is None else self._scope

    @property
    def sync(self) -> "SyncStore":
        """The same methods, blocking."""
        return SyncStore(self)

    def scoped(self, name: str) -> Self:
        """A view of one scope on the same connections. It cannot widen or close this store.

        A store on `ALL_SCOPES` gives any scope; any other store gives only its own.
        """
        scope = _scope(name)
        if self._scope not in (None, scope):
            raise InvalidArgument(
                f"This store is limited to the scope {self._scope!r}, so it cannot reach {name!r}. "
                "Open it with scope=ALL_SCOPES."
            )
        view = copy.copy(self)
        view._scope, view._is_view = scope, True
        return view

    async def aclose(self) -> None:
        """Wait for the runs that this store is executing, then close it."""
        if not self._is_view:
            await self._backend.close()

    async def __aenter__(self) -> Self:
        await self._backend.read(lambda tx: None)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    # Requests

    async def get(self, id: str) -> Request:
        """The request, in any state."""
        return await self._read(
            lambda tx: rows.request_now(tx, rows.request(tx, self._scope, id)), id
        )

    async def list_pending(
        self,
        state: RequestState | None = None,
        kind: RequestKind | None = None,
        limit: int = 100,
        after: str | None = None,
        *,
        decidable_by: Person | str | None = None,
        risk: Risk | None = None,
        labels: Mapping[str, str] | None = None,
        search: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> list[Request]:
        """Requests not yet resumed, expired or cancelled, oldest first.

        `after` is the last id of the page before. No transcript is read. `decidable_by` keeps those
        that wait, and that this person may decide and has not yet voted on. The other filters are
        those of `list_requests`.
        """
        person = decidable_by if isinstance(decidable_by, Person) else person_of(decidable_by)
        only = RequestFilter.of(state, kind, risk, Match.of(labels, search, since, until), person)
        return await self._requests(only, limit, after)

    async def list_requests(
        self,
        *,
        state: RequestState | None = None,
        kind: RequestKind | None = None,
        risk: Risk | None = None,
        labels: Mapping[str, str] | None = None,
        search: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 100,
        after: str | None = None,
    ) -> list[Request]:
        """Requests in any state, oldest first. `after` is the last id of the page before.

        Args:
            labels: It must have all of these.
            search: Words that must all occur, in any case, in its run's title, its questions, its
                summary, or its call's name and arguments.
            since: It was opened at or after this aware datetime.
            until: It was opened before this one.
        """
        match = Match.of(labels, search, since, until)
        only = RequestFilter.of(state, kind, risk, match, pending=False)
        return await self._requests(only, limit, after)

    @staticmethod
    def public_view(request: Request) -> Json:
        """The request as a JSON-safe dict. It holds no checkpoint, key or tool state."""
        view: Json = to_json(request)
        return view

    async def ask(
        self,
        questions: Question | Sequence[Question | Mapping[str, object]],
        *,
        key: str | None = None,
        checkpoint: object = None,
        expires_in: Duration | None = None,
        to: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Request:
        """Put questions in the inbox with no run behind them. `ClarificationWorkflow` goes on.

        Args:
            key: Unique in the scope. The same key, questions and checkpoint return the same
                request, as it now stands.
            checkpoint: The application's own JSON. Only `submit` is ever shown it.
            expires_in: How long the request waits. By default, for ever.
            to: The role whose holders alone may answer.
            labels: Up to 20 pairs of strings to find it by, such as `{"order": "A7"}`.
        """
        scope, wait = self._one_scope(), span("expires_in", expires_in)
        asked = [question.to_json() for question in Ask(questions, to=to).questions]
        kept = limits.check_json("checkpoint", checkpoint)
        if key is not None:
            key = limits.check_name("key", key)
        pairs = limits.check_labels(labels)
        return await self._backend.write(
            lambda tx: asks.ask(tx, scope, asked, kept, key, wait, to, pairs)
        )

    async def answer(
        self,
        id: str,
        *,
        answers: Mapping[str, object],
        revision: int | None = None,
        key: str | None = None,
        by: By = None,
    ) -> Request:
        """Settle a question, with typed values or with strings as people type them.

        Args:
            answers: By question id.

        Raises:
            InvalidAnswer: It names every faulty question. The request still waits.
        """
        return await self._settle(
            id, Settlement("answer", {"answers": answers}, key, revision, person_of(by))
        )

    async def approve(
        self,
        id: str,
        *,
        revision: int | None = None,
        key: str | None = None,
        remember: Remember | None = None,
        arguments: Mapping[str, object] | None = None,
        extend: Extension | None = None,
        by: By = None,
    ) -> Request:
        """Allow a call, or extend a budget.

        Args:
            remember: `"run"` also allows this run's later calls; `"always"` makes a grant.
            arguments: Those to change. The others stay as they were shown.
            extend: The amount to add to the budget. By default, as much again.
        """
        payload = {"remember": remember, "arguments": arguments, "extend": extend}
        return await self._settle(id, Settlement("approve", payload, key, revision, person_of(by)))

    async def deny(
        self,
        id: str,
        *,
        revision: int | None = None,
        key: str | None = None,
        reason: str | None = None,
        by: By = None,
    ) -> Request:
        """Refuse a call or an extension, or decline a question. The model is told the reason."""
        return await self._settle(
            id, Settlement("deny", {"reason": reason}, key, revision, person_of(by))
        )

    async def reconcile(
        self,
        id: str,
        *,
        outcome: Outcome,
        revision: int | None = None,
        key: str | None = None,
        result: object = None,
        by: By = None,
    ) -> Request:
        """Say that a call which was cut short is `"done"`, should `"retry"`, or is to `"fail"`.

        `result`, text or JSON, is what the model is told.
        """
        payload = {"outcome": outcome, "result": result}
        return await self._settle(
            id, Settlement("reconcile", payload, key, revision, person_of(by))
        )

    async def cancel(self, id: str, *, by: By = None) -> Request:
        """Cancel a pending request and its whole run tree. Harmless to repeat."""
        person = person_of(by)
        return await self._backend.write(lambda tx: settle.cancel(tx, self._scope, id, person))

    # One call

    async def call(
        self,
        tool: Tool,
        arguments: Mapping[str, object],
        *,
        key: str,
        wait: Duration | None = None,
        context: Any = None,
        deps: Any = None,
        requested_by: Person | str | None = None,
        labels: Mapping[str, str] | None = None,
        expires_in: Duration | None = None,
    ) -> CallResult:
        """Call a tool once for a key, with no model. It is gated and reconciled as any call is.

        Every repeat with that key returns the same result, from any process, and runs nothing.
        Callers that race share one execution. Workers never execute it.

        Args:
            key: Unique among the calls of the scope.
            wait: How long to wait for people before raising. By default, not at all.
            context: JSON that is stored with the first call, and that the tool gets as
                `ctx.context`.
            deps: What the tool gets as `ctx.deps`: a value, or a function of the scope and context.
            requested_by: Whom it is for. An `Approval` can keep them from approving it.
            labels: Up to 20 pairs of strings to find it by, such as `{"order": "A7"}`.
            expires_in: How long the requests that this caller opens wait. By default, for ever.

        Raises:
            UserInputRequired: A person is needed. Call again, with the same key, once they decide.
            IdempotencyConflict: The key was used with another tool or other arguments.
            RunCancelled: Someone cancelled it.
        """
        scope, waits = self._one_scope(), seconds("wait", wait) or 0
        spec = direct_call.spec_for(tool, deps, span("expires_in", expires_in))
        begun = direct_call.begin(spec, arguments)
        key = limits.check_name("key", key)  # `submission` would accept None, but a call needs one
        new = submission(
            spec, scope, begun, key=key, context=context, requested_by=requested_by, labels=labels
        )
        run_id, snapshot, _ = await submit_and_start(self._backend, spec, new)
        return await direct_call.result_of(self._backend, scope, run_id, spec, snapshot, waits)

    # Runs

    async def resume(self, agent: "Agent", id: str) -> Run:
        """The root run of a request, checked against the agent. Its `result()` executes it.

        Raises:
            AgentMismatch: This agent cannot continue that run. Nothing is used up.
            WrongRequestKind: The request came from `ask`, and has no run.
        """
        spec = spec_of(agent)

        def load(tx: Tx) -> leases.Snapshot:
            root_id = rows.request(tx, self._scope, id).root_id
            if root_id is None:
                raise WrongRequestKind(
                    f"Request {id} has no run. Use ClarificationWorkflow.resume."
                )
            return leases.snapshot(tx, self._scope, root_id)

        snapshot = await self._read(load, id)
        check_can_continue(TreeAgents(spec), snapshot)
        return Run(self._backend, self._scope, snapshot.root.id, spec, snapshot)

    async def get_run(self, run_id: str, agent: "Agent | None" = None) -> Run:
        """A handle on a run. With the root's `agent`, it can execute the run too."""
        await self._backend.read(lambda tx: rows.run(tx, self._scope, run_id, salvage=True))
        return Run(self._backend, self._scope, run_id, None if agent is None else spec_of(agent))

    async def list_runs(
        self,
        status: RunStatus | None = None,
        runnable: bool | None = None,
        *,
        conversation: str | None = None,
        parent: str | None = None,
        blocked: bool | None = None,
        preset: str | None = None,
        labels: Mapping[str, str] | None = None,
        search: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        newest_first: bool = False,
        limit: int = 100,
        after: str | None = None,
    ) -> list[RunInfo]:
        """Root runs, oldest first. `after` is the last id seen.

        Args:
            runnable: True keeps the runs that could be executed now and that nobody holds.
            parent: List this run's children instead.
            blocked: True keeps the runs that no worker can continue, and False the others.
            preset: A preset's id, of any revision.
            search: Words that must all occur in its title. See `list_requests` for the rest.
        """
        limits.check_one_of("status", status, (None, *RUN))
        limits.check_count("limit", limit)
        only = run_lists.Filter(
            status,
            runnable,
            conversation,
            parent,
            newest_first,
            blocked=blocked,
            preset_id=None if preset is None else limits.check_name("preset id", preset),
            match=Match.of(labels, search, since, until),
        )
        return await self._read(lambda tx: run_lists.page(tx, self._scope, only, limit, after))

    async def stats(self) -> Stats:
        """Counts of this scope's requests and runs, and how long the oldest have waited."""
        scopes = None if self._scope is None else [self._scope]
        return await self._read(lambda tx: stats.read(tx, scopes))

    # Grants

    async def grants(self) -> list[Grant]:
        """The standing permissions, oldest first."""
        return await self._backend.read(lambda tx: grants.standing(tx, self._scope))

    async def revoke(self, grant_id: str, *, by: By = None) -> Grant:
        """Remove a grant. Calls that have not started need approval again."""
        name = name_of(by)
        return await self._backend.write(lambda tx: grants.revoke(tx, self._scope, grant_id, name))

    # Audit and retention

    async def audit(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        labels: Mapping[str, str] | None = None,
        limit: int = 100,
        after: str | None = None,
    ) -> list[AuditRecord]:
        """A record of each vote, decision, grant, gated call, move and erasure, oldest first.

        `after` is the last id of the page before. The filters are those of `list_requests`.
        """
        match, limit = Match.of(labels, None, since, until), limits.check_count("limit", limit)
        return await self._read(lambda tx: audit.page(tx, [self._scope], match, limit, after))

    async def erase(
        self,
        *,
        run: str | None = None,
        conversation: str | None = None,
        labels: Mapping[str, str] | None = None,
        by: By = None,
        dry_run: bool = False,
    ) -> list[str]:
        """Remove all content of the trees and questions that match, for good. Returns their ids.

        Their audit records keep only ids, tool names, who decided and when. Their keys still start
        nothing. On SQLite it rewrites the whole file. If it is cut short, call it again.

        Args:
            run: The id of a root run, or of a question from `ask`.
            labels: They must have all of these.
            dry_run: Only return the ids, or raise what would be raised.

        Raises:
            Conflict: One has not ended, or has later turns that do not match. Nothing is erased.
            InvalidArgument: No filter was given, or it matches in more than one scope.
        """
        if conversation is not None:
            conversation = limits.check_name("conversation id", conversation)
        target, name = Target(run, conversation, limits.check_labels(labels)), name_of(by)
        ids = await retention.erasable(self._backend, self._scope, target)
        if not dry_run:
            await retention.erase(self._backend, ids, name)
        return ids

    async def prune(self, older_than: Duration, *, dry_run: bool = False) -> int:
        """Delete the trees and questions that ended at least this long ago. Returns how many.

        With `dry_run` it only counts them.
        """
        if older_than is None:
            raise InvalidArgument("`older_than` must be a timedelta or seconds, not None.")
        age = span("older_than", older_than)
        return await retention.prune(self._backend, self._scope, age, dry_run)

    # Notifications

    async def list_deliveries(
        self, state: DeliveryState | None = None, limit: int = 100
    ) -> list[Delivery]:
        """What the receivers of this scope's workers have not yet accepted, oldest first."""
        limits.check_one_of("state", state, (None, "pending", "failed"))
        limits.check_count("limit", limit)
        return await self._read(lambda tx: deliveries.page(tx, self._scope, state, limit))

    async def retry_deliveries(self, receiver: str | None = None) -> int:
        """Start afresh on each delivery whose last attempt failed, and return how many."""
        if receiver is not None:
            limits.check_name("receiver's name", receiver)
        return await self._backend.write(lambda tx: deliveries.retry(tx, self._scope, receiver))

    async def forget_receiver(self, name: str) -> None:
        """Drop a receiver and its deliveries. On `ALL_SCOPES`, the one that serves every scope."""
        limits.check_name("receiver's name", name)
        await self._backend.write(lambda tx: outbox.forget(tx, self._scope, name))

    # For the rest of the library

    async def _settle(self, id: str, settlement: Settlement) -> Request:
        return await settling.settle(self._backend, self._scope, id, settlement)

    async def _requests(self, only: RequestFilter, limit: int, after: str | None) -> list[Request]:
        limits.check_count("limit", limit)
        return await self._read(lambda tx: request_lists.page(tx, self._scope, only, limit, after))

    async def _read(self, operation: Operation[T], about: str | None = None) -> T:
        return await self._backend.read_after_timers(self._scope, operation, about)

    def _one_scope(self) -> str:
        if self._scope is None:
            raise InvalidArgument("This needs one scope, not ALL_SCOPES. Use store.scoped(name).")
        return self._scope


class SyncStore(Blocking):
    close = aclose = blocking(ClarificationStore.aclose)
    get = blocking(ClarificationStore.get)
    list_pending = blocking(ClarificationStore.list_pending)
    list_requests = blocking(ClarificationStore.list_requests)
    ask = blocking(ClarificationStore.ask)
    answer = blocking(ClarificationStore.answer)
    approve = blocking(ClarificationStore.approve)
    deny = blocking(ClarificationStore.deny)
    reconcile = blocking(ClarificationStore.reconcile)
    cancel = blocking(ClarificationStore.cancel)
    call = blocking(ClarificationStore.call, shared=True)
    resume = blocking(ClarificationStore.resume)
    get_run = blocking(ClarificationStore.get_run)
    list_runs = blocking(ClarificationStore.list_runs)
    stats = blocking(ClarificationStore.stats)
    grants = blocking(ClarificationStore.grants)
    revoke = blocking(ClarificationStore.revoke)
    audit = blocking(ClarificationStore.audit)
    erase = blocking(ClarificationStore.erase)
    prune = blocking(ClarificationStore.prune)
    list_deliveries = blocking(ClarificationStore.list_deliveries)
    retry_deliveries = blocking(ClarificationStore.retry_deliveries)
    forget_receiver = blocking(ClarificationStore.forget_receiver)
    public_view = staticmethod(ClarificationStore.public_view)
    _open = blocking(ClarificationStore.__aenter__)

    def scoped(self, name: str) -> "SyncStore":
        return SyncStore(self._target.scoped(name))

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def checked_store(store: object) -> ClarificationStore:
    if isinstance(store, SyncStore):
        raise InvalidArgument("`store` must be the store itself. Leave out its `.sync`.")
    if not isinstance(store, ClarificationStore):
        # Name only the type, because a URL may hold a password.
        raise InvalidArgument(
            f'`store` must be like open_store("purra.db"), not {type(store).__name__}.'
        )
    return store


def _scope(scope: str | AllScopes) -> str | None:
    if scope is None:
        raise InvalidArgument("The scope cannot be None. Name one, or pass ALL_SCOPES on purpose.")
    return None if scope is ALL_SCOPES else limits.check_name("scope", scope)
