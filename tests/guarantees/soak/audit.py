"""Comparing the database with what the processes recorded outside it."""

from collections import Counter
from itertools import pairwise

from purra_interaction.admin import upkeep
from tests.guarantees.soak.actors import DIED_TOO_OFTEN
from tests.support import assert_valid_history, results_in


class Audit:
    def __init__(self, world, store):
        self.world, self.store = world, store
        self.figures, self.violations = Counter(), []

    def expect(self, holds, violation):
        if not holds:
            self.violations.append(violation)
        return holds

    async def everything(self, runs):
        infos = await self.store.list_runs(limit=2 * runs)
        orders = sorted(int(info.title) for info in infos)
        self.expect(orders == list(range(runs)), f"{runs} orders did not get one run each")
        for info in infos:
            name = f"order {info.title} ({info.id})"
            if self.expect(info.status == "completed", f"{name} is {info.status}: {info.reason}"):
                self.violations += [f"{name}: {fault}" async for fault in self.faults(info)]
        self.expect(not await self.store.list_pending(), "requests are still pending")
        self.violations += await upkeep.check(self.store)
        log = self.world.log.read_text().splitlines() if self.world.log.exists() else []
        self.violations += [line for line in log if line.startswith("ERROR")]

    async def faults(self, info):
        def records(what):
            return self.world.records(int(info.title), what)

        run = await self.store.get_run(info.id)
        result, events = await run.wait(), await run.events()
        opened = [event for event in events if event.type == "request_opened"]
        requests = {event.request_id: await self.store.get(event.request_id) for event in opened}
        self.count(events, requests.values(), records)

        if any(submitted["run"] != info.id for submitted in records("submitted")):
            yield "its key was acknowledged with another run"
        for settled in records("settled"):
            if not stands(settled, requests.get(settled["request"])):
                yield f"an acknowledged settlement was lost: {settled}"
        asked = [request for request in requests.values() if request.kind != "reconcile"]
        if [request.kind for request in asked] != ["question", "approval"]:
            yield f"it asked for {[request.kind for request in asked]}"
            return

        amount, approved = asked[0].answers["amount"], asked[1].decision.verb == "approve"
        self.figures["payments approved"] += approved
        paid = [payment["amount"] for payment in records("paid")]
        if paid != [amount] * approved:
            yield f"{amount} was {'approved' if approved else 'denied'}, and {paid} was paid"
        if (result.output == f"paid {amount}") != approved:
            yield f"the model was told {result.output!r}"
        reserved = records("reserved")
        if len({r["key"] for r in reserved}) != 1 or any(r["amount"] != amount for r in reserved):
            yield f"the idempotent tool ran as {reserved}"
        if len(records("model call")) > info.usage.model_calls:
            yield "a model call was not counted against the budget"

        try:
            assert_valid_history(result.messages)
            assert [r.name for r in results_in(result.messages)] == ["ask_user", "reserve", "pay"]
        except AssertionError:
            yield f"its history is invalid: {result.messages}"
        finished = set()
        for event in events:
            if event.type in ("tool_started", "tool_finished") and event.call_id in finished:
                yield f"{event.name} went on after it had finished"
            if event.type == "tool_finished":
                finished.add(event.call_id)

    def count(self, events, requests, records):
        moves = [event for event in events if event.type == "status_changed"]
        doubts = [request for request in requests if request.kind == "reconcile"]
        starts = [event.name for event in events if event.type == "tool_started"]
        self.figures.update(
            {
                "runs completed": 1,
                "settlements acknowledged": len({s["request"] for s in records("settled")}),
                "take-overs": sum(a.status == b.status == "running" for a, b in pairwise(moves)),
                "model calls lost": sum(e.type == "model_finished" and e.discarded for e in events),
                "idempotent calls restarted": starts.count("reserve") - 1,
                "reconcile requests": len(doubts),
                "  found paid": sum(r.decision.outcome == "done" for r in doubts),
                "  retried": sum(r.decision.outcome == "retry" for r in doubts),
                "  marked may_be_running": sum(r.call.may_be_running for r in doubts),
                "proceeded after five deaths": sum(DIED_TOO_OFTEN in str(m.reason) for m in moves),
                "payments in the ledger": len(records("paid")),
            }
        )


def stands(settled, request):
    """Whether the request shows the settlement that an answerer was told had been stored."""
    if request is None or request.decision is None:
        return False
    stored = request.settled_by, request.decision.verb, request.answers, request.decision.outcome
    return stored == tuple(map(settled.get, ("by", "verb", "answers", "outcome")))
