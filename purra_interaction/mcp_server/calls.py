"""Making clients' calls through `store.call`, and waiting for them.

A call executes in a task of its own, never in that of the client's request. Otherwise a client that
timed out would interrupt the tool, and leave a person to find out whether it had its effect.
"""

import copy
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import anyio
import anyio.abc

from purra_interaction.api.run import Run
from purra_interaction.api.store import ClarificationStore
from purra_interaction.base import limits
from purra_interaction.base.jsontext import Json
from purra_interaction.base.times import span
from purra_interaction.concurrency.tasks import background
from purra_interaction.domain.types.approvals import Approval
from purra_interaction.domain.types.runs import CallResult
from purra_interaction.errors import Conflict, NotFound, RunError, UserInputRequired
from purra_interaction.mcp_server import records
from purra_interaction.mcp_server.records import ClientCall
from purra_interaction.runtime.follow.waiting import wait_for_people
from purra_interaction.runtime.tools.tool import ActingTool, Tool

Progress = CallResult | UserInputRequired | RunError | None  # None while it is executing

_LEAST_WAIT = 1.0  # seconds for a tool to finish, even if the client is not to wait for people


@dataclass(frozen=True, slots=True)
class Settings:
    """Durations are in seconds."""

    requester: str
    wait: float
    join_for: float
    deps: Any = None
    expires_in: float | None = None


@dataclass(slots=True)
class _Execution:
    ended: anyio.Event = field(default_factory=anyio.Event)
    outcome: CallResult | Exception | None = None


class Calls:
    def __init__(
        self, store: ClarificationStore, tools: Mapping[str, Tool], settings: Settings
    ) -> None:
        self.tools, self.settings = tools, settings
        self._store, self._scope, self._backend = store, store._one_scope(), store._backend
        self._executions: dict[str, _Execution] = {}
        self._waits: set[anyio.CancelScope] = set()
        self._tasks: anyio.abc.TaskGroup | None = None  # None unless calls may start

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Calls that are still executing when the block ends are interrupted."""
        async with background() as self._tasks:
            yield

    async def drain(self, grace: float) -> None:
        """Start no more calls, end the waits for people, and let running calls finish."""
        self._tasks = None
        for wait in self._waits:
            wait.cancel()
        with anyio.move_on_after(grace):
            for execution in list(self._executions.values()):
                await execution.ended.wait()

    async def join(self, tool: str, arguments: Json) -> tuple[ClientCall, datetime | None]:
        """The call that this one repeats, or else a new one, and when it ended if it has."""
        call = ClientCall(self.settings.requester, tool, limits.check_json("arguments", arguments))
        window = span("join_for", self.settings.join_for)
        return await self._backend.read(lambda tx: records.join(tx, self._scope, call, window))

    async def find(self, id: str) -> ClientCall:
        requester = self.settings.requester
        return await self._backend.read(lambda tx: records.find(tx, self._scope, requester, id))

    async def run_of(self, call: ClientCall) -> Run:
        run_id = await self._backend.read(lambda tx: records.run_id_of(tx, self._scope, call.id))
        return await self._store.get_run(run_id)

    async def ended_at(self, call: ClientCall) -> datetime | None:
        with suppress(NotFound):
            return (await (await self.run_of(call)).info()).ended_at
        return None

    async def advance(self, call: ClientCall, wait: float) -> Progress:
        """Take the call as far as it goes in `wait` seconds. It is stored when this returns."""
        deadline = anyio.current_time() + wait
        while True:
            execution = self._execution_of(call)
            with anyio.move_on_after(max(deadline - anyio.current_time(), _LEAST_WAIT)):
                await execution.ended.wait()
            match outcome := execution.outcome:
                case None:
                    with suppress(NotFound):  # the database is slow, and has yet to store it
                        await self.run_of(call)
                        return None
                case UserInputRequired():
                    if not await self._is_settled_by(deadline, outcome.run_id):
                        return outcome
                case CallResult() | RunError():
                    return outcome
                case _:
                    raise outcome

    async def _is_settled_by(self, deadline: float, run_id: str) -> bool:
        if self._tasks is None or anyio.current_time() >= deadline:
            return False
        with anyio.CancelScope(deadline=deadline) as wait:
            self._waits.add(wait)
            try:
                await wait_for_people(self._backend, self._scope, run_id)
            finally:
                self._waits.remove(wait)
        return not wait.cancel_called

    def _execution_of(self, call: ClientCall) -> _Execution:
        if call.id not in self._executions:
            if self._tasks is None:
                raise Conflict("The server is stopping. Send the same call again once it is back.")
            tool = self._tool_for(call)
            self._executions[call.id] = execution = _Execution()
            self._tasks.start_soon(self._execute, call, tool, execution)
        return self._executions[call.id]

    def _tool_for(self, call: ClientCall) -> Tool:
        if call.tool not in self.tools:
            raise NotFound(f"This server no longer has the tool {call.tool}.")
        tool = self.tools[call.tool]
        return tool if call.number == 1 else _without_grants(tool)

    async def _execute(self, call: ClientCall, tool: Tool, execution: _Execution) -> None:
        try:
            execution.outcome = await self._store.call(
                tool,
                call.arguments,
                key=call.id,
                deps=self.settings.deps,
                requested_by=call.requester,
                expires_in=self.settings.expires_in,
            )
        except Exception as error:
            execution.outcome = error
        finally:
            del self._executions[call.id]
            execution.ended.set()


def _without_grants(tool: Tool) -> Tool:
    """A call identical to an earlier one may be a late retry, so a person must approve it anew.

    A grant never stands in for a rule, so the tool's own policy is given as one.
    """
    if not (isinstance(tool, ActingTool) and tool.policy.grantable):
        return tool
    needs = tool.policy.needs_approval
    verdict = needs if isinstance(needs, Approval) else True
    strict = copy.copy(tool)
    strict.policy = replace(tool.policy, needs_approval=lambda arguments: verdict)
    return strict
