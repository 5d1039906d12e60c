"""Someone who wants a story finished. They repeat whatever was not acknowledged, and no more."""

from contextlib import suppress

import anyio

from purra_interaction import RunCancelled, RunFailed, StorageError, UserInputRequired
from purra_interaction.concurrency.tasks import background
from tests.guarantees.crash.world import Cast

ANSWERS = {"account": "savings"}
_TRIES = 30  # more than any outage or story needs, so that a run which is stuck fails its test


class Person:
    def __init__(self, story, world, store, point=lambda name: None):
        self.story, self.world, self.store = story, world, store
        self.cast = Cast(world, point)

    async def see_it_through(self):
        """The run's result, or None if it ended without one. It can begin at any stage."""
        story, world = self.story, self.world
        agent = story.agent(self.cast)
        run = self.cast.run = await self.insist(
            lambda: agent.submit("Go", key="story", budgets=story.budgets, store=self.store)
        )
        world.note("submitted", id=run.id, now=world.clock().isoformat())
        acknowledged = {fact.id for fact in world.facts("acknowledged")}
        for sent in world.facts("sent"):
            if sent.id not in acknowledged:
                await self.send(sent.verb, sent.id, **sent.payload)
        async with background() as tasks:
            tasks.start_soon(self.cancel_when_stuck, run)
            with suppress(RunCancelled, RunFailed):
                return await self.attend(run)
        return None

    async def attend(self, run):
        for _ in range(_TRIES):
            try:
                return await self.insist(run.result)
            except UserInputRequired as pause:
                for request in pause.requests:
                    await self.settle(request)
        raise AssertionError("the run asks without end")

    async def cancel_when_stuck(self, run):
        await self.cast.stuck.wait()
        with anyio.CancelScope(shield=True):  # the executor may hear of it before we do
            await self.send("cancel", run.id)

    async def settle(self, request):
        assert request.id not in {fact.id for fact in self.world.facts("acknowledged")}
        if request.kind == "question":
            verb, payload = "answer", {"answers": ANSWERS}
        elif request.kind != "reconcile":
            verb, payload = "approve", {}
        elif receipt := self.world.receipt(request.call.idempotency_key):
            verb, payload = "reconcile", {"outcome": "done", "result": receipt}
        else:
            verb, payload = "reconcile", {"outcome": "retry"}
        await self.send(verb, request.id, **payload | {"key": "form", "revision": request.revision})

    async def send(self, verb, id, **payload):
        self.world.note("sent", verb=verb, id=id, payload=payload)
        if verb == "cancel":
            await self.insist(self.cast.run.cancel)
        else:
            await self.insist(lambda: getattr(self.store, verb)(id, **payload))
        self.world.note("acknowledged", verb=verb, id=id)

    async def insist(self, action):
        for _ in range(_TRIES):
            try:
                return await action()
            except StorageError:
                self.world.note("storage error")
            # An executor that could not even give up its lease keeps it until it lapses.
            if not self.cast.stuck.is_set() and await self.store.list_runs("running", False):
                self.world.note("lease outwaited")
                self.world.outwait_lease()
        raise AssertionError("the storage never came back")
