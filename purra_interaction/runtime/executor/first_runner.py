"""The executor of a run that is not stored yet. Its first commit also submits the run."""

from contextlib import suppress

import anyio

from purra_interaction.concurrency.wakeups import finished
from purra_interaction.domain.journal.fold import Draft
from purra_interaction.errors import PurraError
from purra_interaction.runtime.agents.tree_agents import TreeAgents
from purra_interaction.runtime.backend import Backend
from purra_interaction.runtime.executor.runner import Displaced, Runner
from purra_interaction.storage.engine.database import Operation
from purra_interaction.storage.operations.leases import Lease, Outdated
from purra_interaction.storage.operations.submit import Submission, submit_and_commit, unsaved
from purra_interaction.storage.records.rows import Root


class FirstRunner(Runner):
    def __init__(self, backend: Backend, agents: TreeAgents, new: Submission) -> None:
        self.new, self.snapshot = new, unsaved(new, backend.database.now())
        lease = Lease.on(self.snapshot.root, backend.database.new_owner(), backend.lease, True)
        super().__init__(backend, agents, self.snapshot, lease)
        self.watch.is_stored = False

    @property
    def has_submitted(self) -> bool:
        return self.root.seq > 0

    async def first_step(self) -> None:
        """Try only once: as from `submit`, the caller gets any error in storing the run."""
        if not await self.try_step(self.decide, ()):
            raise Displaced
        self.watch.is_stored = True

    def storing(self, draft: Draft) -> Operation[Root]:
        if self.has_submitted:
            return super().storing(draft)
        granted = self.agents.grants
        return lambda tx: submit_and_commit(tx, self.new, self.lease, draft, granted)

    async def hand_back(self) -> None:
        # The first commit may still be under way, or have been stored though it raised.
        if self.writing and not self.has_submitted:
            with anyio.CancelScope(shield=True):
                with suppress(Outdated, PurraError):
                    await finished(self.writing)
                with suppress(Displaced, PurraError):
                    await self.reload()
        if self.has_submitted:
            await super().hand_back()
