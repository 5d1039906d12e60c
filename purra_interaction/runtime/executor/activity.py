"""What the two kinds of outside work, model calls and tool calls, have in common."""

from abc import ABC, abstractmethod
from copy import deepcopy
from typing import Any

import anyio

from purra_interaction.concurrency import tasks
from purra_interaction.domain.journal.fold import Draft
from purra_interaction.domain.journal.state import RunNode
from purra_interaction.domain.types.runs import Definition
from purra_interaction.runtime.agents.spec import Role
from purra_interaction.runtime.agents.tree_agents import Cast
from purra_interaction.runtime.tracing import Trace
from purra_interaction.runtime.watcher import Watch
from purra_interaction.storage.operations.leases import Snapshot


class Stage:
    """What the work of one execution shares."""

    def __init__(self, cast: Cast, watch: Watch, snapshot: Snapshot) -> None:
        self.cast, self.watch = cast, watch
        self.trace = Trace()
        self.scope, self.earlier = snapshot.root.scope, snapshot.earlier
        self.context = snapshot.tree.root.begun.context
        self.model_error: BaseException | None = None  # the last that a model raised
        self._definitions = snapshot.definitions
        self._deps: dict[Role, Any] = {}
        self._making_deps: anyio.Lock | None = None

    def definition(self, run: RunNode) -> Definition:
        today = self.cast.role(run).definition(run.begun.mode)
        return (
            today if today.id == run.begun.definition else self._definitions[run.begun.definition]
        )

    async def deps(self, role: Role) -> Any:
        if not role.makes_deps:
            return role.deps
        self._making_deps = self._making_deps or anyio.Lock()
        async with self._making_deps:
            if role not in self._deps:
                self._deps[role] = await tasks.call(role.deps, self.scope, deepcopy(self.context))
        return self._deps[role]


class Work(ABC):
    """One ticket in flight. It keeps what came of it until the journal has that."""

    task: anyio.TaskHandle[None]  # that runs it, from its launch

    def __init__(self, stage: Stage, ticket: int) -> None:
        self.stage = stage
        self.ticket = ticket
        self.ended = False

    async def run(self) -> None:
        try:
            await self.perform()
        finally:
            self.ended = True
            self.stage.watch.signal.set()

    @abstractmethod
    async def perform(self) -> None:
        """Do the work, and keep its outcome. It raises only when cancelled."""

    @abstractmethod
    def report(self, draft: Draft) -> None:
        """Add what the draft's tree does not have yet. It is asked again if the draft is lost."""
