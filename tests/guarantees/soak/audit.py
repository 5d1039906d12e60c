"""Comparing the database with what the processes recorded outside it."""

import math
from collections import Counter
from itertools import pairwise

from purra_interaction.admin import upkeep
from tests.guarantees.soak.actors import DIED_TOO_OFTEN
from tests.guarantees.soak.world import LEASE
from tests.support import assert_valid_history, results_in


class Audit:
    def __init__(self, world, store, absences):
        self.world, self.store, self.absences = world, store, absences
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
        log = [line for path in self.world.logs.iterdir() for line in path.read_text().splitlines()]
        self.violations += [line for line in log if line.startswith("ERROR")]

    async def faults(self, info):
        def records(what):
            return self.world.records(int(info.title), what)

        run = await self.store.get_run(info.id)
        result, events = await run.wait(), await run.events()
        opened = [event for event in events if event.type == "request_opened"]
        requests = {event.request_id: await self.store.get(event.request_id) for event in opened}
        doubts = [event for event in opened if event.kind == "reconcile"]
        needless = [e for e in doubts if self.is_needless(e, events, records("began to pay"))]
        self.count(events, requests.values(), records, needless)

        for event in needless:
            yield f"{event.request_id} was needless: its worker lived, and was not frozen"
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

    def is_needless(self, doubt, events, payments):
        """Whether the attempt's worker was neither killed nor frozen before the request opened."""
        starts = [event for event in events if event.type == "tool_started"]
        began = max(e.at.timestamp() for e in starts if e.seq < doubt.seq)
        retried = min((e.at.timestamp() for e in starts if e.seq > doubt.seq), default=math.inf)
        payers = [payment["pid"] for payment in payments if began <= payment["at"] < retried]
        # A freeze just before the attempt can leave its lease nearly spent.
        since, until = began - LEASE, doubt.at.timestamp()
        if payers:
            absences = [span for pid in payers for span in self.absences[pid]]
        else:  # the tool never began, so its worker is unknown: any signal of that time may be why
            absences = [
                (start, start if end == math.inf else end)
                for spans in self.absences.values()
                for start, end in spans
            ]
        return not any(start <= until and since <= end for start, end in absences)

    def count(self, events, requests, records, needless):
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
                "  needless": len(needless),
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
