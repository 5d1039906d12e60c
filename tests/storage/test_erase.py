"""Erasure leaves nothing of one customer, and all of the others."""

import random
import re
import sqlite3
from contextlib import closing

import pytest

from purra_interaction import (
    ALL_SCOPES,
    Conflict,
    IdempotencyConflict,
    InvalidArgument,
    NotAllowed,
    NotFound,
    Person,
    Preset,
    Question,
    RunFailed,
    StorageError,
)
from purra_interaction.admin import upkeep
from purra_interaction.admin.upkeep import check
from purra_interaction.storage.engine.sqlite import file
from tests.support import Script, ask, call, make_agent, paused
from tests.support.customers import agent_for, bytes_of, first_turn, holds, serve
from tests.support.workers import stored, working

pytestmark = pytest.mark.anyio

GONE, KEPT = "customer-gone", "customer-kept"
OTHER = Preset("other", "1")
THEIRS = {"customer": GONE}


async def everything_of(store, name):
    labels = {"customer": name}
    runs = await store.list_runs(labels=labels)
    events = [await (await store.get_run(run.id)).events() for run in runs]
    return runs, events, await store.list_requests(labels=labels), await store.audit(labels=labels)


async def test_nothing_of_a_customer_is_left_while_a_worker_stays_open(store, reopen, db):
    ledger, told = [], []
    async with working(make_agent(reopen(), Script(), preset=OTHER), notify=told.append):
        await serve(store, KEPT, ledger)
        ids = await serve(store, GONE, ledger)
        others = await everything_of(store, KEPT)
        assert await holds(store, db, GONE)
        assert sorted(await store.erase(labels=THEIRS, dry_run=True)) == sorted(ids)
        assert len(await store.list_runs(labels=THEIRS)) == 3

        assert sorted(await store.erase(labels=THEIRS, by="privacy")) == sorted(ids)
        assert not await holds(store, db, GONE)
        assert await holds(store, db, KEPT)
    assert await everything_of(store, KEPT) == others and all(others)
    assert await check(store) == []


async def test_an_erased_key_starts_nothing_and_confirms_no_guess(store):
    ledger = []
    first, *_ = await serve(store, GONE, ledger)
    agent = agent_for(store, GONE, ledger)
    with pytest.raises(IdempotencyConflict):
        await agent.submit("A guess", key=f"mail from {GONE}")
    await store.erase(labels=THEIRS)
    again = await first_turn(agent, GONE)
    assert again.id == first == (await agent.submit("A guess", key=f"mail from {GONE}")).id
    with pytest.raises(NotFound, match="erased"):
        await again.result()
    with pytest.raises(NotFound):
        await store.ask(Question("why", "Why?"), key=GONE)
    assert await store.list_runs() == [] == await store.list_requests() and len(ledger) == 1


async def test_the_audit_keeps_ids_tools_and_who_decided(store):
    ids = await serve(store, GONE, [])
    before = await store.audit()
    await store.erase(labels=THEIRS, by="privacy")
    *kept, a, b, c, d = await store.audit()
    facts = {"id", "at", "type", "by", "run_id", "request_id", "tool", "outcome"}
    assert [r.model_dump(include=facts) for r in kept] == [
        r.model_dump(include=facts) for r in before
    ]
    assert all(record.erased for record in kept)
    assert {(r.type, r.by, r.run_id or r.request_id) for r in (a, b, c, d)} == {
        ("erasure", "privacy", id) for id in ids
    }
    assert await store.erase(run=ids[0]) == [] and len(await store.audit()) == len(before) + 4


@pytest.mark.on("sqlite")
async def test_no_copy_is_left_where_sqlite_has_moved_a_row(store, db):
    """Random labels split and merge index pages, which `secure_delete` does not wholly clear."""
    chance, agent = random.Random(1), make_agent(store, Script("Done"))
    for n in range(300):
        fate = "gone" if n % 3 else "kept"
        labels = {f"{chance.random()}-{fate}": "x" * chance.randrange(1, 200) for _ in range(19)}
        await (await agent.submit("Go", labels={"fate": fate, **labels})).cancel()
    assert len(await store.erase(labels={"fate": "gone"})) == 200
    assert set(re.findall(rb"[0-9]-(gone|kept)", bytes_of(db))) == {b"kept"}


@pytest.mark.on("sqlite")
async def test_a_long_read_is_reported_and_erasing_again_completes(store, db, monkeypatch):
    await serve(store, GONE, [])
    monkeypatch.setattr(file, "LOCK_WAIT", 0.2)
    with closing(sqlite3.connect(db, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM purra_runs").fetchall()
        with pytest.raises(StorageError, match="erase again"):
            await store.erase(labels=THEIRS)
        assert await holds(store, db, GONE)
    assert await store.erase(labels=THEIRS) == []
    assert not await holds(store, db, GONE)


@pytest.mark.parametrize("live", ["ready", "waiting", "stopped", "question"])
async def test_one_that_has_not_ended_stops_the_whole_erasure(store, live):
    ended = await make_agent(store, Script("Done")).run("Go", labels=THEIRS)
    if live == "question":
        id = (await store.ask(Question("why", "Why?"), labels=THEIRS)).id
    else:
        id = (run := await make_agent(store, Script(ask())).submit("Go", labels=THEIRS)).id
        await {"ready": run.info, "waiting": lambda: paused(run.result()), "stopped": run.stop}[
            live
        ]()
    for dry_run in (True, False):
        with pytest.raises(Conflict, match=id):
            await store.erase(labels=THEIRS, dry_run=dry_run)
    assert await store.erase(run=ended.run_id) == [ended.run_id]


async def test_a_run_that_goes_on_after_it_was_listed_is_not_erased(store):
    def fail(request):
        raise RuntimeError

    run = await make_agent(store, Script(fail)).submit("Go", labels=THEIRS)
    with pytest.raises(RunFailed):
        await run.result()
    listed = await store.erase(labels=THEIRS, dry_run=True)
    await run.proceed()
    with pytest.raises(Conflict, match="went on"):
        await upkeep.erase(store, listed, "privacy")
    assert (await run.info()).status == "ready"


async def test_a_turn_goes_only_with_the_later_ones(store):
    agent = make_agent(store, Script("One", "Two", "Three"))
    one, two, three = [(await agent.run("Go", conversation="c")).run_id for _ in range(3)]
    with pytest.raises(Conflict, match="conversation 'c'"):
        await store.erase(run=two)
    assert await store.erase(run=three) == [three]
    assert await store.erase(conversation="c", labels={"no": "such"}) == []
    assert await store.erase(conversation="c") == [two, one]
    assert (await agent.run("Go", conversation="c")).output == "One"


async def test_a_tree_goes_whole_and_shared_instructions_stay(store):
    child = make_agent(None, Script("Found"), preset=OTHER).as_tool("search", "Searches")
    agent = make_agent(store, Script(call("search", task="it"), "Done"), child)
    erased, kept = (await agent.run("Go")).run_id, (await agent.run("Go")).run_id
    [under] = await store.list_runs(parent=erased)
    with pytest.raises(InvalidArgument, match=erased):
        await store.erase(run=under.id)
    await store.erase(run=erased)
    assert len(await stored(store, "SELECT id FROM purra_runs")) == 2 and await check(store) == []
    assert (await (await store.get_run(kept)).result()).output == "Done"


async def test_it_keeps_to_one_scope_and_needs_a_filter(reopen):
    everything = reopen(scope=ALL_SCOPES)
    ours, theirs = everything.scoped("ours"), everything.scoped("theirs")
    ids = [
        (await make_agent(store, Script("Done")).run("Go", labels=THEIRS, conversation="c")).run_id
        for store in (ours, theirs)
    ]
    for nothing in ({}, {"labels": {}}, {"conversation": ""}):
        with pytest.raises(InvalidArgument):
            await ours.erase(**nothing)
    with pytest.raises(InvalidArgument, match="one scope at a time"):
        await everything.erase(labels=THEIRS)
    with pytest.raises(NotFound):
        await ours.erase(run=ids[1])
    with pytest.raises(NotAllowed):
        await ours.erase(labels=THEIRS, by=Person("viewer", read_only=True))
    assert await ours.erase(conversation="c") == ids[:1]
    with pytest.raises(NotFound):
        await theirs.erase(run=ids[0])
    assert [run.id for run in await everything.list_runs()] == ids[1:]


async def test_keys_without_their_salt_are_damage_and_not_free(store):
    agent = make_agent(store, Script("Done"))
    await agent.run("Go", key="once")
    await stored(store, "DELETE FROM purra_salts")
    with pytest.raises(StorageError, match="salt"):
        await agent.submit("Go", key="once")
