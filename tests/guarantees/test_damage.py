"""Damage stays where it is: whatever becomes of one row, every other run goes on."""

import random
import shutil
import sqlite3
from contextlib import closing, suppress

import anyio
import psycopg
import pytest
import sqlalchemy as sa
from starlette.testclient import TestClient

from purra_interaction import (
    ALL_SCOPES,
    Agent,
    Budgets,
    Preset,
    Question,
    Reply,
    ToolCall,
    Worker,
    ask_user,
    open_store,
    tool,
)
from purra_interaction.admin import upkeep
from purra_interaction.cli.app import dispatch
from purra_interaction.errors import NewerData, StorageError
from purra_interaction.storage import tables
from purra_interaction.storage.tables import metadata
from purra_interaction.testing import Clock, FunctionModel
from purra_interaction.web import Person, create_app
from tests.support.workers import stored

pytestmark = pytest.mark.anyio

WHERE = Question("where", "Where?")
COLUMNS = [column for table in metadata.sorted_tables for column in table.c]
TEXT = ["substr({0}, 1, length({0}) - 1)", "'\\'", "NULL"]
NUMBER = ["-1", "2147483647", "9223372036854775807", "-9223372036854775807", "NULL"]
ONLY_SQLITE = ["CAST(x'e368' AS TEXT)", "x'00ff'", "1.5"]


@tool(needs_approval=True)
def pay() -> str:
    """Pay."""
    return "paid"


def reply(request):
    if getattr(request.messages[-1], "text", "") == "ask":
        return Reply(calls=[ToolCall("ask_user", {"questions": [{"id": "q", "prompt": "?"}]})])
    return (
        Reply(calls=[ToolCall("pay", {})])
        if getattr(request.messages[-1], "text", "") == "pay"
        else "done"
    )


def agent_of(store, name):
    return Agent(
        FunctionModel(reply),
        Preset(name, "1"),
        instructions=name,
        tools=[ask_user, pay],
        store=store,
    )


async def populate(store, name):
    """Returns a run that is ready, one that will pass its deadline, and two requests."""
    agent = agent_of(store, name)
    late = await agent.submit("ask", conversation=name, key=name, budgets=Budgets(deadline=60))
    await agent.submit("pay")
    await Worker(agent).run_until_idle()
    *_, approval = await store.list_pending(kind="approval")
    *_, question = await store.list_pending(kind="question")
    await store.approve(approval.id, remember="always", by=name)
    ask = await store.ask(WHERE, expires_in=60)
    return await agent.submit("go", conversation=f"{name} 2"), late, question, ask


async def build(location):
    """The victim's rows come first in every table, and so in every queue."""
    async with open_store(location, clock=Clock(START)) as store:
        await Worker([], store, notify={"old": print}).run_until_idle()
        await Worker([], store, notify={"ear": print}).run_until_idle()
        await populate(store, "victim")
        victims = {t.name: await rows_of(store, t) for t in metadata.sorted_tables}
        return victims, [each.id for each in await populate(store, "sound")]


START = Clock()()


async def rows_of(store, table):
    """A condition that picks each row."""
    key = [column.name for column in table.primary_key]
    found = await stored(store, f"SELECT {', '.join(key)} FROM {table.name} ORDER BY 1")
    if table.name == "purra_receivers":
        return ["name = 'old'"]
    return [" AND ".join(f"{k} = {v!r}" for k, v in zip(key, row, strict=True)) for row in found]


def spoilings(column, victims, db_kind):
    """For each kind of damage, statements that do it to each of the victim's rows."""
    kinds = NUMBER if isinstance(column.type, sa.Integer) else TEXT
    for kind in [*kinds, *ONLY_SQLITE * (db_kind == "sqlite")]:
        change = f"UPDATE {column.table.name} SET {column.name} = {kind.format(column.name)}"
        yield [f"{change} WHERE {row}" for row in victims[column.table.name]]


def admitted(connection, statements):
    """Run those statements that the database admits, and return whether there were any."""
    changed = 0
    for statement in statements:
        with suppress(sqlite3.Error, psycopg.Error):
            changed += connection.execute(statement).rowcount
    return changed > 0


async def check_the_rest_goes_on(location, sound):
    ready, late, question, ask = sound
    clock, told = Clock(START), []

    async def ear(notification):
        told.append(notification.id)

    async with open_store(location, clock=clock) as store:
        assert {question, ask} <= {request.id for request in await store.list_pending()}
        assert {ready, late} <= {run.id for run in await store.list_runs()}
        assert "sound" in [grant.granted_by for grant in await store.grants()]
        assert ask in [delivery.request_id for delivery in await store.list_deliveries()]
        clock.advance(61)
        agents = [agent_of(store, name) for name in ("victim", "sound")]
        with anyio.fail_after(30):
            await Worker(agents, concurrency=1, notify=ear).run_until_idle()
        statuses = {run.id: run.status for run in await store.list_runs()}
        assert (statuses[ready], statuses[late]) == ("completed", "failed")
        assert (await store.get(ask)).state == "expired"
        assert f"{ask}_expired" in told


@pytest.fixture(scope="module")
def built(sqlite_databases):
    with sqlite_databases.fresh() as location:
        yield location, *anyio.run(build, location)


@pytest.mark.on("sqlite")
@pytest.mark.parametrize("table", metadata.sorted_tables, ids=str)
async def test_no_spoiled_column_stops_another_run(built, fresh_db, table, subtests):
    original, victims, sound = built
    for column in table.c:
        every = list(spoilings(column, victims, "sqlite"))
        random.Random(str(column)).shuffle(every)
        with fresh_db() as location:
            shutil.copy(original, location)
            # The victim's rows take turns at the kinds of damage, so one copy meets several.
            with closing(sqlite3.connect(location, isolation_level=None)) as connection:
                for turn, ways in enumerate(zip(*every, strict=True)):
                    first = turn % len(ways)
                    any(admitted(connection, [way]) for way in ways[first:] + ways[:first])
            with subtests.test(column=column.name):
                await check_the_rest_goes_on(location, sound)


@pytest.mark.on("postgres")
async def test_nor_does_a_revision_that_cannot_rise(db):
    victims, sound = await build(db)
    url, _, schema = db.partition("?schema=")
    change = "UPDATE purra_requests SET revision = 2147483647 WHERE "
    with psycopg.connect(url, autocommit=True, options=f"-c search_path={schema}") as connection:
        assert admitted(connection, [change + row for row in victims["purra_requests"]])
    await check_the_rest_goes_on(db, sound)


@pytest.mark.on("postgres")
@pytest.mark.parametrize("seed", range(4))
async def test_nor_do_several_spoiled_columns_on_postgres(db, seed):
    victims, sound = await build(db)
    url, _, schema = db.partition("?schema=")
    chance = random.Random(seed)
    with psycopg.connect(url, autocommit=True, options=f"-c search_path={schema}") as connection:
        for column in COLUMNS[seed::4]:
            admitted(connection, chance.choice(list(spoilings(column, victims, "postgres"))))
    await check_the_rest_goes_on(db, sound)


@pytest.mark.on("sqlite")
async def test_more_damaged_rows_than_any_page_hide_nothing(store, clock, caplog):
    agent = agent_of(store, "a")
    async with anyio.create_task_group() as tasks:
        for _ in range(510):
            tasks.start_soon(lambda: store.ask(WHERE, expires_in=60))
        for _ in range(110):
            tasks.start_soon(lambda: agent.submit("go", budgets=Budgets(deadline=60)))
    await stored(store, "UPDATE purra_requests SET body = x'ff'")
    await stored(
        store,
        "UPDATE purra_runs SET scope = CAST(x'ff' AS TEXT)",
    )
    everywhere = open_store(store._backend.database.location, scope=ALL_SCOPES, clock=clock)
    asks = [await store.ask(WHERE, expires_in=90) for _ in range(3)]
    run = await agent.submit("go")
    async with everywhere:
        assert await everywhere.list_pending(limit=2) == asks[:2]
        assert caplog.text.count("Left out of a list") == 510
        assert await everywhere.list_pending(limit=2, after=asks[1].id) == asks[2:]
        assert [info.id for info in await everywhere.list_runs(limit=1)] == [run.id]
        clock.advance(91)
        await Worker(agent, everywhere).run_until_idle()
        assert (await run.info()).status == "completed"
        assert (await everywhere.get(asks[2].id)).state == "expired"


async def paused(store):
    agent = agent_of(store, "a")
    run = await agent.submit("ask", conversation="chat")
    await Worker(agent).run_until_idle()
    [request] = await store.list_pending()
    return agent, run, request


@pytest.mark.parametrize("by_request", [False, True])
@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE purra_journal SET body = '{'",
        "UPDATE purra_runs SET summary = '{', seq = 2000000000",
        "UPDATE purra_runs SET fence = -1, title = '\\'",
        "UPDATE purra_requests SET body = '{', created_at = 9223372036854775807",
    ],
)
async def test_a_damaged_run_is_named_cancelled_and_pruned(store, clock, damage, by_request):
    agent, run, request = await paused(store)
    await stored(store, damage)
    assert run.id in "".join(await upkeep.check(store))

    await (store.cancel(request.id) if by_request else run.cancel())
    assert (await (await store.get_run(run.id)).cancel()).status == "cancelled"
    assert (await store.cancel(request.id)).state == "cancelled"
    assert await store.list_pending() == []

    following = await agent.submit("go", conversation="chat")
    await Worker(agent).run_until_idle()
    assert (await following.info()).status == "completed"
    clock.advance(2)
    assert await upkeep.prune(store, 1) == 2
    assert await upkeep.check(store) == []


async def test_a_newer_releases_run_is_left_out_but_never_cancelled(store):
    _, run, request = await paused(store)
    for table in ("purra_journal", "purra_requests"):
        await stored(store, f"""UPDATE {table} SET body = '{{"later":1}}'""")
    assert await store.list_pending() == []
    for cancel in (run.cancel, lambda: store.cancel(request.id)):
        with pytest.raises(NewerData):
            await cancel()
    assert (await run.info()).status == "waiting"


@pytest.mark.on("sqlite")
async def test_damage_is_not_copied_as_if_it_were_data(reopen, fresh_db):
    store = reopen(scope=ALL_SCOPES)
    await store.scoped("a").ask(WHERE, key="k")
    await stored(store, "UPDATE purra_keys SET digest = x'ff'")
    assert "purra_keys" in "".join(await upkeep.check(store))
    with fresh_db() as location, pytest.raises(StorageError, match="purra_keys is damaged"):
        async with open_store(location) as target:
            await upkeep.copy(store, target)


@pytest.mark.on("sqlite")
def test_the_command_and_the_inbox_name_what_they_leave_out(db, store, capsys):
    damaged, sound = store.sync.ask(WHERE), store.sync.ask(WHERE)
    anyio.run(stored, store, "UPDATE purra_requests SET body = x'ff' WHERE num = 1")

    assert dispatch(["list", "--json", "--db", db]) == 0
    out, err = capsys.readouterr()
    assert (sound.id in out, damaged.id in out, err.count(damaged.id)) == (True, False, 1)

    for scope, named in (("default", True), ("other", False)):
        person = Person("Ann", [scope])
        app = create_app(store, authenticate=lambda _, p=person: p, allowed_hosts=["testserver"])
        assert (f"{damaged.id} is damaged" in TestClient(app).get("/").text) == named

    assert dispatch(["cancel", damaged.id, "--db", db]) == 0
    assert store.sync.get(damaged.id).state == "cancelled"


async def test_damage_found_partway_through_a_cancel_leaves_the_journal_as_it_was(store):
    def write(sql):
        return store._backend.write(lambda tx: tx.cursor.execute(sql) and None)

    def journal():
        return store._backend.read(
            lambda tx: tx.cursor.execute(f"SELECT * FROM {entries}").fetchall()
        )

    entries, requests = tables.journal, tables.requests
    agent = agent_of(store, "a")
    run = await agent.submit("pay")
    await Worker(agent).run_until_idle()
    await write(f"UPDATE {requests} SET id = 'req_other'")  # not the id in the journal
    before = await journal()
    assert (await run.cancel()).status == "cancelled"
    assert await journal() == before
