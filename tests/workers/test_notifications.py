"""What receivers are told, and what becomes of a delivery that fails."""

import asyncio
import threading
from datetime import timedelta

import anyio
import pytest

from purra_interaction import (
    ALL_SCOPES,
    Budgets,
    InvalidArgument,
    NotFound,
    RunFailed,
    Worker,
    open_store,
)
from purra_interaction.admin import upkeep
from purra_interaction.runtime.worker import notifier
from tests.support import ON_BOTH_LOOPS, Script, ask, make_agent, paused
from tests.support.receiving import DAY, WHERE, Ear
from tests.support.workers import eventually, stored, work_off, working

pytestmark = ON_BOTH_LOOPS


@pytest.fixture
def ear():
    return Ear()


@pytest.fixture
def deliver(store, ear):
    return lambda store=store, notify=ear: work_off([], store, notify=notify)


async def hang(notification):
    await anyio.sleep_forever()


async def failed_run(store):
    run = await make_agent(store, Script("Hi")).submit("Go", budgets=Budgets(max_model_calls=0))
    with pytest.raises(RunFailed):
        await run.result()
    return run


# What is told


async def test_a_runs_request_is_told_of_as_it_opens_and_is_settled(store, ear, clock):
    agent = make_agent(store, Script(ask(), "Done"))
    run = await agent.submit("Go")
    async with working(agent, notify=[ear]):
        await eventually(lambda: ear)
        [request] = await store.list_pending()
        assert (ear[0].request, ear[0].at, ear[0].scope) == (request, clock(), "default")
        for _ in range(2):
            await store.answer(request.id, answers={"env": "staging"})
        await eventually(lambda: ear[1:])
    await work_off(agent, notify=[ear])
    assert [told.id for told in ear] == [f"{request.id}_opened", f"{request.id}_settled"]
    assert ear[1].request.answers == {"env": "staging"}
    assert (await run.info()).status == "completed"
    assert await store.list_deliveries() == []


async def test_what_other_processes_commit_waits_for_a_worker(store, reopen, clock, ear, deliver):
    await deliver()
    other = reopen()
    asked = await other.ask(WHERE, checkpoint={"card": "private"})
    await other.deny(asked.id)
    await other.ask(WHERE, expires_in=5)
    await paused(make_agent(other, Script(ask()), request_timeout=9).run("Go"))
    run = await failed_run(other)
    clock.advance(10)

    await deliver()
    assert [kind.partition(".")[2] for kind in ear.types] == [
        *("opened", "settled", "opened", "opened", "failed", "expired", "expired")
    ]
    assert ear[0].request.state == "ready" and ear[4].run == await run.info()
    assert "private" not in repr(ear)


async def test_each_failure_of_a_run_has_its_own_id(store, ear, deliver, clock):
    await deliver()
    run = await failed_run(store)
    await run.proceed(Budgets(max_model_calls=1, deadline=5))
    clock.advance(6)
    await deliver()
    assert ear.types == ["run.failed"] * 2 and ear[0].id != ear[1].id


async def test_a_new_receiver_is_told_once_of_what_already_waits(store, ear, deliver):
    waiting = [await store.ask(WHERE) for _ in range(3)]
    await store.deny(waiting.pop(1).id)
    await failed_run(store)
    assert await stored(store, "SELECT * FROM purra_deliveries") == []
    await deliver()
    await deliver()
    assert [told.request for told in ear] == waiting


async def test_until_idle_executes_a_run_that_a_receiver_has_made_ready(store):
    def answer(told):
        if told.type == "request.opened":
            store.sync.answer(told.request.id, answers={"env": "staging"})

    agent = make_agent(store, Script(ask(), ask(), "Done"))
    run = await agent.submit("Go")
    await work_off(agent, notify=answer)
    assert (await run.info()).status == "completed" and await store.list_deliveries() == []


async def test_workers_that_share_a_receiver_send_each_notification_once(store, reopen, ear):
    asked = [(await store.ask(WHERE)).id for _ in range(12)]
    async with anyio.create_task_group() as tasks:
        for _ in range(3):
            tasks.start_soon(Worker([], reopen(), notify=ear).run_until_idle)
    assert sorted(told.request.id for told in ear) == sorted(asked)


async def test_a_receiver_hears_only_of_its_workers_scope(reopen, deliver):
    everyone = reopen(scope=ALL_SCOPES)
    a, b = everyone.scoped("a"), everyone.scoped('b"\x00')
    ears = {a: Ear(), b: Ear(), everyone: Ear()}
    await a.ask(WHERE)
    for store, ear in ears.items():
        await deliver(store, ear)
    await b.ask(WHERE)
    await failed_run(b)
    for store, ear in ears.items():
        ear.fault = OSError()
        await deliver(store, ear)
    assert [[told.scope for told in ear] for ear in ears.values()] == [
        ["a"],
        [b.scope] * 2,
        ["a", b.scope, b.scope],
    ]
    assert (await a.list_deliveries(), await a.retry_deliveries()) == ([], 0)
    assert [owed.receiver_scope for owed in await b.list_deliveries()] == [b.scope] * 2
    await a.forget_receiver("ear")
    await everyone.forget_receiver("ear")
    assert await everyone.list_deliveries() == await b.list_deliveries() != []


# Receivers that fail


async def test_a_delivery_backs_off_then_fails_and_can_be_retried(store, ear, deliver, clock):
    ear.fault, waits = OSError("https://example.com/secret"), []
    await store.ask(WHERE)
    await deliver()
    while pending := await store.list_deliveries("pending"):
        waits.append(pending[0].next_attempt_at - clock())
        clock.advance(waits[-1] - timedelta(seconds=1))
        await deliver()
        assert len(ear) == len(waits)
        clock.advance(1)
        await deliver()
    assert waits == sorted(set(waits)) and 20 < sum(waits, timedelta()) / timedelta(hours=1) < 24
    [failed] = await store.list_deliveries("failed")
    assert (failed.receiver, failed.attempts, failed.error) == ("ear", 10, "It raised OSError.")

    ear.fault = None
    clock.advance(DAY)
    await deliver()
    assert (await store.retry_deliveries("other"), await store.retry_deliveries("ear")) == (0, 1)
    await deliver()
    assert [told.id for told in ear] == [failed.id] * 11 and await store.list_deliveries() == []


async def test_a_running_worker_tries_again_when_the_back_off_ends(store, ear, clock, monkeypatch):
    monkeypatch.setattr(notifier, "LOOK_EVERY", 1)
    ear.fault = OSError()
    await store.ask(WHERE)
    async with working([], store, notify=ear):
        while not [owed for owed in await store.list_deliveries() if owed.error]:
            await anyio.sleep(0.005)
        clock.advance(5)
        await eventually(lambda: len(ear) == 2)


@pytest.mark.parametrize("fault", [SystemExit(1), asyncio.CancelledError()], ids=repr)
async def test_nothing_that_a_receiver_raises_ends_the_worker(
    store, ear, deliver, fault, anyio_backend
):
    ear.fault = fault
    await store.ask(WHERE)
    await deliver()
    [owed] = await store.list_deliveries()
    assert type(fault).__name__ in owed.error


async def test_hanging_receivers_delay_no_run_receiver_or_stop(store, ear, monkeypatch):
    monkeypatch.setattr(notifier, "TIMEOUT", DAY)
    entered, released = threading.Event(), threading.Event()

    def block(told):
        entered.set()
        released.wait()

    agent = make_agent(store, Script(ask(), "Done"))
    run = await agent.submit("Go")
    try:
        async with working(agent, notify=[hang, block, ear]) as worker:
            await eventually(lambda: ear and entered.is_set())
            await store.answer(ear[0].request.id, answers={"env": "staging"})
            await eventually(lambda: ear[1:])
            assert (await run.wait()).output == "Done"
            await worker.stop(grace=None)
    finally:
        released.set()
    owed = [each for each in await store.list_deliveries() if each.receiver != "ear"]
    assert [(each.attempts, each.next_attempt_at) for each in owed] == [(0, None)] * 4


async def test_until_idle_gives_up_on_a_receiver_that_is_down(store, deliver, monkeypatch):
    monkeypatch.setattr(notifier, "TIMEOUT", 0.01)
    monkeypatch.setattr(notifier, "REST", DAY)
    for _ in range(5):
        await store.ask(WHERE)
    await deliver(notify=hang)
    errors = [owed.error for owed in await store.list_deliveries()]
    assert errors == ["It did not answer within 0.01 s."] * 3 + [None] * 2


async def test_a_damaged_request_does_not_hold_up_the_next(store, ear, deliver):
    await store.ask(WHERE)
    await stored(store, "UPDATE purra_requests SET body = '{'")
    sound = await store.ask(WHERE)
    await deliver()
    assert [told.request for told in ear] == [sound]
    assert "damaged" in (await store.list_deliveries())[0].error


async def test_a_forgotten_receiver_is_owed_nothing(store, deliver):
    await deliver()
    await store.ask(WHERE)
    await store.forget_receiver("ear")
    await store.ask(WHERE)
    assert await stored(store, "SELECT * FROM purra_deliveries") == []
    with pytest.raises(NotFound, match="No receiver 'ear'"):
        await store.forget_receiver("ear")


# Upkeep and bad input


async def test_deliveries_are_copied_backed_up_and_pruned(reopen, fresh_db, ear, deliver, tmp_path):
    store = reopen(scope=ALL_SCOPES)
    await deliver(store)
    await failed_run(store.scoped("a"))
    await store.cancel((await store.scoped("a").ask(WHERE)).id)
    waiting = await store.scoped("a").ask(WHERE)
    owed = await store.list_deliveries()
    await upkeep.backup(store, tmp_path / "backup.db")
    with fresh_db() as elsewhere:
        async with (
            open_store(tmp_path / "backup.db", ALL_SCOPES) as backup,
            open_store(elsewhere, ALL_SCOPES) as copy,
        ):
            await upkeep.copy(backup, copy)
            assert await copy.list_deliveries() == owed and await upkeep.check(copy) == []
            await copy.scoped("a").ask(WHERE)
            await deliver(copy)
            assert len(ear) == 4

    assert await upkeep.prune(store, 0) == 2
    assert [each.request_id for each in await store.list_deliveries()] == [waiting.id]


@pytest.mark.on("sqlite")
@pytest.mark.parametrize(
    ("notify", "cause"),
    [
        ("https://example.com/secret", "not a str"),
        ([lambda told: None, lambda told: None], "Two receivers"),
        ({"": hang}, "name"),
        ([], "at least one agent"),
    ],
)
async def test_bad_receivers_are_refused(store, notify, cause):
    with pytest.raises(InvalidArgument, match=cause) as raised:
        Worker([], store, notify=notify)
    assert "secret" not in str(raised.value)
