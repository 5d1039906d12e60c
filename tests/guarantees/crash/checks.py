"""What must hold of any story, whatever happened to it on the way."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime

from purra_interaction import Reply, RunInfo, RunResult
from purra_interaction.admin import upkeep
from purra_interaction.domain.types import events as ev
from tests.guarantees.crash.person import ANSWERS
from tests.guarantees.crash.stories import DEADLINE
from tests.guarantees.crash.world import World
from tests.support import assert_valid_history, results_in


@dataclass
class Ending:
    """How one telling of a story came out."""

    world: World
    info: RunInfo
    events: list[ev.Event]
    result: RunResult | None

    def all(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def harm(self):
        """The point at which it was last harmed."""
        return next((fact.point for fact in reversed(self.world.facts("harm"))), None)

    @property
    def reconciled(self):
        return [e.decision.outcome for e in self.all(ev.RequestSettled) if e.decision.outcome]

    @property
    def attempts(self):
        return Counter(fact.tool for fact in self.world.facts("attempt"))

    @property
    def replies(self):
        """The text of each agent's replies, as someone who follows the events is left with it."""
        texts, replies = defaultdict(str), defaultdict(list)
        summaries = {e.attempt for e in self.all(ev.ModelStarted) if e.summarising}
        for event in self.events:
            if getattr(event, "attempt", None) in summaries:
                continue
            if isinstance(event, ev.TextDelta):
                texts[event.attempt] = ("" if event.restart else texts[event.attempt]) + event.text
            elif isinstance(event, ev.ModelFinished) and not event.discarded:
                replies[event.agent_path].append(texts[event.attempt])
        return replies

    @property
    def plot(self):
        """What happened, less the ids, the retries and the order of what ran side by side."""
        return {
            "runs": Counter(e.agent_path for e in self.all(ev.RunStarted)),
            "replies": self.replies,
            "summaries": len(self.all(ev.HistoryCompacted)),
            "plans": [(e.steps, e.step) for e in self.all(ev.PlanChanged)],
            "results": Counter((e.name, e.content, e.is_error) for e in self.all(ev.ToolFinished)),
            "history": [(r.name, r.content, r.is_error) for r in results_in(self.result.messages)],
            "tool calls": self.info.usage.tool_calls,
            "output": self.result.output,
        }


async def check_stored(world, store):
    """The database is sound, and has all that anyone was told. Returns the events so far."""
    assert await upkeep.check(store) == []
    runs = await store.list_runs()
    assert len(runs) <= 1
    assert {fact.id for fact in world.facts("submitted")} <= {run.id for run in runs}
    events = await (await store.get_run(runs[0].id)).events() if runs else []
    for fact in world.facts("shown"):
        assert fact.event in [event.to_json() for event in events]
    for fact in world.facts("sent"):
        if fact.verb != "cancel":
            await store.get(fact.id)
    for fact in world.facts("acknowledged"):
        if fact.verb == "cancel":
            assert runs[0].status == "cancelled"
        else:
            request = await store.get(fact.id)
            assert request.decision and request.decision.verb == fact.verb, "an answer was lost"
            assert request.answers == (ANSWERS if fact.verb == "answer" else None)
    return events


def check_ending(story, ending, unharmed):
    assert (ending.info.error_code or ending.info.status) == story.ends, ending.info.reason
    _check_effects(story, ending)
    _check_requests(story, ending)
    _check_budgets(story, ending)
    _check_waits(story, ending)
    _check_nothing_follows_an_end(ending)
    if ending.result:
        _check_history(ending)
        assert ending.plot == unharmed.plot


def _check_effects(story, ending):
    ledger, attempts = ending.world.facts("ledger"), ending.world.facts("attempt")
    receipts = Counter(line.receipt for line in ledger)
    assert not receipts - Counter(story.ledger), "an effect was repeated"
    # A model call that is lost still counts, so a story short of budget may end sooner.
    if story.ends != "budget_exceeded" or not ending.harm:
        assert receipts == Counter(story.ledger), "an effect was forgotten"
    keys = {(attempt.receipt, attempt.key) for attempt in attempts}
    assert len(keys) == len(receipts) == len({key for _, key in keys}), "one key for each call"
    assert not ending.attempts - Counter(e.name for e in ending.all(ev.ToolStarted))

    results = {event.content for event in ending.all(ev.ToolFinished)}
    untold = {line.key for line in ledger if line.receipt not in results}
    assert untold == {call.idempotency_key for call in ending.info.uncertain_calls}


def _check_requests(story, ending):
    opened = ending.all(ev.RequestOpened)
    assert [event.kind for event in opened if event.kind != "reconcile"] == story.asks
    settled = Counter(event.request_id for event in ending.all(ev.RequestSettled))
    assert set(settled.values()) <= {1}
    for request in opened:
        if request.kind == "approval":
            [approval] = (
                e for e in ending.all(ev.RequestSettled) if e.request_id == request.request_id
            )
            for start in ending.all(ev.ToolStarted):
                if start.call_id == request.call_id:
                    assert start.seq > approval.seq and start.arguments == request.call.arguments


def _check_budgets(story, ending):
    info, finished = ending.info, ending.all(ev.ModelFinished)
    assert info.created_at <= datetime.fromisoformat(ending.world.facts("submitted")[0].now)
    assert info.deadline == info.created_at + DEADLINE
    assert info.budgets == story.budgets.model_copy(update={"deadline": info.deadline})
    assert info.usage.model_calls <= story.model_calls
    calls = info.usage.model_calls + len(ending.all(ev.ModelDeferred))  # a refused call is free
    assert len(ending.world.facts("model call")) <= calls
    assert calls == len(finished) == len(ending.all(ev.ModelStarted))
    assert info.usage.total_tokens == sum(event.usage.total_tokens for event in finished)


def _check_waits(story, ending):
    assert bool(ending.all(ev.ModelDeferred)) == story.parks
    for deferral in ending.all(ev.ModelDeferred):
        later = (start for start in ending.all(ev.ModelStarted) if start.seq > deferral.seq)
        assert next(later).at >= deferral.retry_at, "a parked run was tried too soon"


def _check_nothing_follows_an_end(ending):
    """A call that has its result, and a run that has ended, never start anything again."""
    over = set()
    for event in ending.events:
        if isinstance(event, ev.ModelStarted | ev.ToolStarted | ev.ToolFinished):
            assert not over & {event.run_id, getattr(event, "call_id", None)}, event
        if isinstance(event, ev.ToolFinished):
            over.add(event.call_id)
        elif isinstance(event, ev.StatusChanged) and event.status in ("completed", "cancelled"):
            over.add(event.run_id)
    started = Counter(event.agent_path[-1] for event in ending.all(ev.ModelStarted))
    assert not Counter(fact.agent for fact in ending.world.facts("model call")) - started


def _check_history(ending):
    messages = ending.result.messages
    assert_valid_history(messages)
    stored = [message.text for message in messages if isinstance(message, Reply)]
    assert ending.replies[ending.events[0].agent_path] == stored
