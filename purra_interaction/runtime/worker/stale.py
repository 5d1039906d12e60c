"""Marking as blocked the ready runs of a revision that a worker lacks.

A worker never claims such a run. It reads the run once, to store the reason, and after that no
worker that lacks the revision reads it again. A deploy can leave thousands, so they are marked a
page at a time, which leaves the worker free for the runs that it can execute.
"""

from collections.abc import Callable
from contextlib import suppress

import anyio

from purra_interaction.base.log import log
from purra_interaction.domain.types.runs import Preset
from purra_interaction.errors import AgentMismatch, Damaged, StorageError
from purra_interaction.runtime.agents.compatibility import check_can_continue
from purra_interaction.runtime.agents.tree_agents import TreeAgents
from purra_interaction.runtime.backend import Backend
from purra_interaction.runtime.worker import skipping
from purra_interaction.storage.operations import claims, leases
from purra_interaction.storage.operations.leases import Snapshot
from purra_interaction.storage.records import queue
from purra_interaction.storage.records.rows import Root

_PAGE = 12  # runs
_PAUSE = 4.0  # seconds before each page, so that an idle worker stays near 1% of a core


class StaleRuns:
    def __init__(
        self, backend: Backend, me: claims.Claimant, agents_for: Callable[[Snapshot], TreeAgents]
    ) -> None:
        self._backend, self._me, self._agents_for = backend, me, agents_for
        self._logged: set[Preset] = set()

    async def keep_marking(self) -> None:
        while True:
            await anyio.sleep(_PAUSE)
            with suppress(StorageError):  # the dispatcher reads too, and logs it
                await self.mark_page()

    async def mark_page(self) -> bool:
        """Whether it marked any."""
        me, backend = self._me, self._backend
        if not me.presets:
            return False
        roots = await backend.read(lambda tx: queue.stale(tx, me.presets, me.scope, _PAGE))
        if not roots:
            return False
        loaded = await self._load(roots)
        errors = {root: self._mismatch(each) for root, each in loaded.items()}
        reasons = {root: skipping.reason(error) for root, error in errors.items()}
        marked = await backend.write(lambda tx: claims.skip_stale(tx, me, reasons))
        for root in marked:
            self._log(root, loaded[root], errors[root])
        return bool(marked)

    async def _load(self, roots: list[Root]) -> dict[Root, Snapshot | Exception]:
        with suppress(Exception):  # if one cannot be read, find out which
            return await self._backend.read(
                lambda tx: {root: leases.snapshot(tx, None, root.id) for root in roots}
            )
        return {root: await self._load_one(root) for root in roots}

    async def _load_one(self, root: Root) -> Snapshot | Exception:
        try:
            return await skipping.load(self._backend, root.id)
        except Exception as error:
            if skipping.will_pass(error):
                raise
            return error

    def _mismatch(self, loaded: Snapshot | Exception) -> Exception:
        if isinstance(loaded, Exception):
            return loaded
        try:
            check_can_continue(self._agents_for(loaded), loaded)
        except Exception as error:
            return error
        return Damaged(skipping.DAMAGED_ROW)  # its journal names another preset than its row

    def _log(self, root: Root, loaded: Snapshot | Exception, error: Exception) -> None:
        if isinstance(loaded, Exception) or not isinstance(error, AgentMismatch):
            skipping.report(root.id, error)
        elif (preset := Preset(*loaded.tree.root.preset)) not in self._logged:
            self._logged.add(preset)
            others = f"Other runs of {preset} are not logged: see `purra runs --blocked`."
            log.error("Skipping run %s. %s %s", root.id, skipping.reason(error), others)
