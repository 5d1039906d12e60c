"""One record for each vote, decision, grant, gated call, move and erasure."""

from datetime import timedelta

import pytest

from purra_interaction import (
    ALL_SCOPES,
    Approval,
    Budgets,
    InvalidArgument,
    Person,
    Preset,
    Question,
    tool,
)
from tests.support import Script, ask, call, make_agent, paused, resumed
from tests.support.customers import serve
from tests.support.gated import approved_and_resumed, pay, payer
from tests.support.workers import Gate, stored, working

pytestmark = pytest.mark.anyio


def brief(records):
    return [(r.type, r.by, r.tool, r.outcome) for r in records]


async def test_it_says_who_what_why_and_what_came_of_it(store):
    first, _, direct, asked = await serve(store, "ada", [])
    records = await store.audit()
    assert brief(records) == [
        ("decision", "support", None, "answered"),
        ("call", "u-2", "refund", "done"),
        ("vote", "u-1", "refund", "approved"),
        ("decision", "u-2", "refund", "approved"),
        ("call", "u-1", "close", "denied"),
        ("decision", "u-1", "close", "denied"),
        ("decision", "support", None, "answered"),
    ]
    answer, refund, vote, _, _, denial, last = records
    assert [r.run_id for r in records] == [first] * 4 + [direct] * 2 + [None]
    assert answer.details == {"answers": {"env": "Yes, ada"}} and last.request_id == asked
    assert refund.arguments == vote.arguments == {"order": "other order of ada"}
    assert refund.details["voters"] == ["u-1", "u-2"] and refund.reason == "For ada"
    assert "Refunded other order" in refund.details["result"]
    assert denial.reason == "ada owes us" and denial.labels == {"customer": "ada"}


async def test_a_call_that_is_asked_again_does_not_keep_its_earlier_voters(store, clock):
    gated = payer([], needs_approval=Approval(count=2, valid_for=60))
    agent = make_agent(store, Script(pay()), gated)
    first = (await paused(agent.run("Go"))).request_id
    for by in ("ana", "ben"):
        await store.approve(first, by=by)
    clock.advance(61)
    again = (await paused(resumed(store, agent, first))).request_id
    [record] = [r for r in await store.audit() if r.type == "call"]
    assert (record.request_id, record.details.get("voters")) == (again, None)


async def test_a_denial_is_recorded_with_the_edit_that_the_person_saw(store):
    gated = payer([], needs_approval=lambda arguments: Approval(count=2))
    pause = await paused(make_agent(store, Script(pay("a"), "Done"), gated).run("Go"))
    await store.approve(pause.request_id, arguments={"to": "b"}, by=Person("u-1"))
    await store.approve(pause.request_id, arguments={"to": "a"}, by=Person("u-2"))
    await store.approve(pause.request_id, arguments={"to": "c"}, by=Person("u-3"))
    await store.deny(pause.request_id, by=Person("u-4"))
    said = [(r.outcome, r.arguments["to"], r.details) for r in (await store.audit())[1:]]
    assert said == [
        ("approved", "b", {"edited": True}),
        ("approved", "a", {}),
        ("approved", "c", {"edited": True}),
        ("denied", "c", {"edited": True}),
    ]


async def test_a_grant_the_calls_it_allows_and_its_revocation(store):
    agent = make_agent(
        store, Script(pay(), pay("b"), "Done"), payer([], risk="medium", needs_approval=True)
    )
    await approved_and_resumed(store, agent, remember="always", by="u-1")
    [grant] = await store.grants()
    await store.revoke(grant.id, by="u-2")
    records = await store.audit()
    assert brief(records) == [
        ("call", "u-1", "pay", "done"),
        ("decision", "u-1", "pay", "approved"),
        ("grant", "u-1", "pay", "granted"),
        ("call", None, "pay", "done"),
        ("revocation", "u-2", "pay", "revoked"),
    ]
    assert records[3].details["allowed_by"] == records[4].details["grant"] == grant.id


async def test_a_call_has_one_record_that_follows_it(store):
    gate = Gate(risk="high")
    agent = make_agent(store, Script(call("hold"), "Done"), gate.tool)

    async def outcomes():
        return [r.outcome for r in await store.audit() if r.type == "call"]

    pause = await paused(agent.run("Go"))
    assert await outcomes() == ["pending"]
    await store.approve(pause.request_id)
    run = await store.get_run(pause.run_id, agent)
    async with working(agent):
        await gate.holds()
        assert await outcomes() == ["started"]
        await run.stop()
    assert await outcomes() == ["uncertain"]
    [doubt] = await store.list_pending("waiting")
    await store.reconcile(doubt.id, outcome="fail", by="u-1")
    await (await run.proceed()).result()
    assert await outcomes() == ["error"]
    assert brief(await store.audit())[-1] == ("decision", "u-1", "hold", "fail")


async def test_an_expiry_a_cancellation_and_a_move_but_no_free_call(store, clock):
    @tool
    def look(): ...

    model = Script([call("look"), pay()], "Done")
    agent = make_agent(store, model, payer([]), look, request_timeout=60)
    expiring = await paused(agent.run("Go"))
    await store.cancel((await paused(agent.run("Go"))).request_id, by="u-1")
    newer = make_agent(store, model, payer([]), look, preset=Preset("assistant", "2"))
    await (await store.get_run(expiring.run_id)).move_to(newer, by="deploy")
    clock.advance(61)
    await resumed(store, newer, expiring.request_id)
    assert brief(await store.audit()) == [
        ("call", None, "pay", "expired"),
        ("call", "u-1", "pay", "cancelled"),
        ("move", "deploy", None, "moved"),
    ]


async def test_a_question_that_is_cancelled_while_it_waits_says_by_whom(store, clock):
    agent, labels = make_agent(store, Script(ask())), {"order": "A7"}
    alone = await store.ask(Question("n", "?"), labels=labels)
    first, second = [await paused(agent.run("Go", labels=labels)) for _ in range(2)]
    overdue = await paused(agent.run("Go", budgets=Budgets(deadline=timedelta(minutes=1))))
    late = await store.get_run(overdue.run_id)
    clock.advance(61)

    await late.cancel(by="u-0")  # the deadline has ended its question
    for _ in range(2):
        await store.cancel(alone.id, by="u-1")
        await store.cancel(first.request_id, by="u-2")
        await (await store.get_run(second.run_id)).cancel(by="u-3")

    records = await store.audit()
    assert brief(records) == [("decision", f"u-{n}", None, "cancelled") for n in (1, 2, 3)]
    assert [r.request_id for r in records] == [alone.id, first.request_id, second.request_id]
    assert [r.labels for r in records] == [labels] * 3


async def test_pages_filters_and_scopes(reopen, clock):
    everything = reopen(scope=ALL_SCOPES)
    for n in range(8):
        store = everything.scoped("ours" if n % 2 else "theirs")
        asked = await store.ask(Question("n", "?"), labels={"all": "1", "third": str(n % 3)})
        await store.answer(asked.id, answers={"n": str(n)})
        await store.answer(asked.id, answers={"n": str(n)})  # a repeat is no decision
        clock.advance(n % 2)

    async def numbers(store, **filters):
        found = []
        while page := await store.audit(limit=3, after=found[-1].id if found else None, **filters):
            found += page
        return [int(record.details["answers"]["n"]) for record in found]

    start = (await everything.audit())[0].at
    times = {"since": start + timedelta(seconds=1), "until": start + timedelta(seconds=3)}
    assert await numbers(everything) == list(range(8))
    assert await numbers(store) == await numbers(store, labels={"all": "1"}) == [1, 3, 5, 7]
    assert await numbers(everything, **times) == [2, 3, 4, 5]
    assert await numbers(everything, labels={"all": "1", "third": "2"}) == [2, 5]
    assert await numbers(store, labels={"third": "2"}, **times) == [5]
    with pytest.raises(InvalidArgument, match="audit record"):
        await store.audit(after=asked.id)


async def test_a_damaged_record_hides_no_other(store):
    await serve(store, "ada", [])
    first, *rest = await store.audit()
    await stored(store, f"UPDATE purra_audit SET facts = '[' WHERE num = {first.id.split('_')[2]}")
    assert await store.audit(limit=2) == rest[:2]


async def test_pruning_takes_a_runs_records_and_keeps_those_of_grants(store, clock):
    agent = make_agent(store, Script(pay(), "Done"), payer([], risk="medium", needs_approval=True))
    await approved_and_resumed(store, agent, remember="always")
    clock.advance(60)
    assert await store.prune(61) == 0 and await store.prune(60, dry_run=True) == 1
    assert len(await store.audit()) == 3
    assert await store.prune(older_than=timedelta(minutes=1)) == 1
    assert [record.type for record in await store.audit()] == ["grant"]
