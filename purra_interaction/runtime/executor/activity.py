"""What model calls and tool calls, the two kinds of activity, have in common."""

from abc import ABC, abstractmethod
from copy import deepcopy
from typing import Any

import anyio

from purra_interaction.concurrency import tasks
from purra_interaction.domain.journal.fold import Draft
from purra_interaction.domain.journal.state import CallNode
from purra_interaction.runtime.agents.spec import AgentSpec
from purra_interaction.runtime.agents.tree_agents import TreeAgents
from purra_interaction.runtime.backend import Backend
from purra_interaction.runtime.tools.context import ToolContext
from purra_interaction.runtime.tracing import Trace
from purra_interaction.runtime.watcher import Watch
from purra_interaction.storage.operations.leases import Snapshot


class ExecutionContext:
    """What the activities of one execution share."""

    def __init__(
        self, backend: Backend, agents: TreeAgents, watch: Watch, snapshot: Snapshot
    ) -> None:
        self.backend, self.agents, self.watch = backend, agents, watch
        self.trace = Trace()
        self.scope, agents.earlier = snapshot.root.scope, snapshot.earlier
        self.context = snapshot.tree.root.begun.context
        self.requested_by = snapshot.tree.root.begun.requested_by
        self.model_error: BaseException | None = None  # the last that a model raised
        agents.definitions = snapshot.definitions
        self._deps: dict[AgentSpec, Any] = {}
        self._making_deps: anyio.Lock | None = None

    async def tool_context(self, call: CallNode) -> ToolContext:
        context, answers, state = deepcopy((self.context, call.answers or {}, call.state))
        deps = await self.deps(self.agents.spec(call.run))
        known = call.run.id, self.scope, call.idempotency_key
        return ToolContext(*known, context, deps, call.outcome, answers, state, self.requested_by)

    async def deps(self, spec: AgentSpec) -> Any:
        if not spec.makes_deps:
            return spec.deps
        self._making_deps = self._making_deps or anyio.Lock()
        async with self._making_deps:
            if spec not in self._deps:
                self._deps[spec] = await tasks.call(spec.deps, self.scope, deepcopy(self.context))
        return self._deps[spec]


class Activity(ABC):
    """One model call or tool call in flight. It keeps its outcome until the journal has it."""

    task: anyio.TaskHandle[None]  # set by the runner when it starts the activity

    def __init__(self, execution: ExecutionContext, start_seq: int) -> None:
        self.execution = execution
        self.start_seq = start_seq
        self.ended = False

    async def run(self) -> None:
        try:
            await self.perform()
        finally:
            self.ended = True
            self.execution.watch.signal.set()

    @abstractmethod
    async def perform(self) -> None:
        """Make the call, and keep its outcome. It raises only when cancelled."""

    @abstractmethod
    def report(self, draft: Draft) -> None:
        """Add what the draft's tree lacks so far. Called again if the draft is not committed."""

    @abstractmethod
    def size(self) -> int:
        """About how many characters its outcome has."""

    @abstractmethod
    def report_too_large(self, draft: Draft) -> None:
        """In place of `report`: add that the call ended, and its outcome could not be stored."""
