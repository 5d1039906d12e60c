"""What waiting and working cost, counted rather than timed."""

import gc
import re
import sqlite3
import sys
import threading
from collections import Counter
from contextlib import closing
from functools import partial

import anyio
import pytest

from purra_interaction import (
    ALL_SCOPES,
    Budgets,
    ModelRequest,
    Question,
    Reply,
    ToolCall,
    Worker,
    tool,
)
from purra_interaction.admin.inspect import resolve
from purra_interaction.domain.journal.fold import Tree
from purra_interaction.runtime import watcher
from purra_interaction.testing import FunctionModel
from tests.support import Script, ask, call, make_agent, paused, resumed

pytestmark = pytest.mark.anyio


def trees_in_memory():
    gc.collect()
    return sum(isinstance(thing, Tree) for thing in gc.get_objects())


async def test_a_waiting_run_holds_nothing(store):
    agent = make_agent(store, Script(ask()))
    tasks, trees = len(anyio.get_running_tasks()), trees_in_memory()
    threads = threading.active_count()
    for _ in range(30):
        await paused(agent.run("Go"))
    assert len(anyio.get_running_tasks()) == tasks
    assert trees_in_memory() <= trees + 1  # the event loop may still refer to the last
    assert threading.active_count() <= threads + 10  # the store's own, however many runs wait
    held = "SELECT count(*) FROM purra_runs WHERE owner IS NOT NULL OR runnable_at IS NOT NULL"
    assert await store._backend.read(lambda tx: tx.cursor.execute(held).fetchall()) == [(0,)]


async def test_a_model_call_lets_go_of_its_copy_of_the_history_at_once(store):
    """Left to the collector, a long run's copies would pile up."""

    async def model(request):
        return Reply(calls=[call("work")]) if len(request.messages) < 40 else "Done"

    gc.collect()
    gc.disable()
    try:
        before = sum(isinstance(thing, ModelRequest) for thing in gc.get_objects())
        await make_agent(store, FunctionModel(model), work).run("Go")
        assert sum(isinstance(thing, ModelRequest) for thing in gc.get_objects()) <= before + 1
    finally:
        gc.enable()


@tool
async def work() -> str:
    """Do some work."""
    return "r" * 1024


@pytest.fixture
def statements(monkeypatch):
    """All the SQL that SQLite runs from now on, with its values."""
    seen, connect = [], sqlite3.connect

    def traced(*args, **options):
        connection = connect(*args, **options)
        connection.set_trace_callback(seen.append)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    return seen


async def cycle(store, agent):
    pause = await paused(agent.run("Go"))
    await store.answer(pause.request_id, answers={"env": "staging"})
    assert (await resumed(store, agent, pause.request_id)).output == "Done"


def stored_bytes(db):
    with closing(sqlite3.connect(db)) as connection:
        size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return connection.execute(size).fetchone()[0]


@pytest.mark.on("sqlite")
async def test_a_cycle_takes_nine_commits_and_one_read(statements, store, monkeypatch):
    monkeypatch.setattr(watcher.Watcher, "_look", lambda *_: None)  # it goes by the wall clock
    agent = make_agent(store, Script(call("work"), ask(), call("work"), "Done"), work)
    await cycle(store, agent)
    statements.clear()
    await cycle(store, agent)
    assert (statements.count("COMMIT"), statements.count("BEGIN")) == (
        9,
        1,
    )  # the read is to resume
    verbs = [sql.split()[0] for sql in statements]
    assert verbs.count("SELECT") <= 24 and verbs.count("UPDATE") <= 12
    assert verbs.count("INSERT") <= 16 and "SAVEPOINT" not in verbs


@pytest.mark.on("sqlite")
async def test_a_cycle_stores_under_6000_bytes(db, store):
    agent = make_agent(store, Script(call("work"), ask(), call("work"), "Done"), work)
    await cycle(store, agent)
    before = stored_bytes(db)
    for _ in range(100):
        await cycle(store, agent)
    assert 2048 < (stored_bytes(db) - before) / 100 < 6000


@pytest.mark.on("sqlite")
async def test_a_round_stores_little_beyond_its_result_and_reads_no_history(db, statements, store):
    agent = make_agent(store, Script(*[call("work")] * 200, "Done"), work)
    run = await agent.submit("Go", budgets=Budgets(max_model_calls=None))
    before = stored_bytes(db)
    await run.result()
    assert 1024 < (stored_bytes(db) - before) / 200 < 1600
    assert not [sql for sql in statements if "FROM purra_journal" in sql]


@pytest.mark.on("sqlite")
async def test_a_late_round_calls_no_more_functions_than_an_early_one(store):
    calls = Counter()  # on the event loop, by round

    async def model(request):
        round = len(request.messages) // 2
        sys.setprofile(lambda *event: calls.update([round]))
        return Reply(calls=[ToolCall("work")]) if round < 200 else "Done"

    agent = make_agent(store, FunctionModel(model), work)
    try:
        await agent.run("Go", budgets=Budgets(max_model_calls=None))
    finally:
        sys.setprofile(None)

    early, late = (min(calls[n] for n in range(first, first + 20)) for first in (10, 180))
    assert 0 < late < early * 1.2


async def everyday(store, operator, name):
    """What workers and people do all day."""
    agent = make_agent(store, Script(call("work"), ask(), "Done", "Again"), work)
    worker = Worker(agent, operator, notify={"nobody": lambda notification: None})
    labels = {"name": name, "shop": "de"}
    alone = await store.ask(Question("a", "A?"), key=name, expires_in=60)
    run = await agent.submit(
        "Go", key=name, conversation=name, budgets=Budgets(deadline=60), labels=labels
    )
    await worker.run_until_idle()
    await operator.list_pending(limit=2)
    assert await operator.list_requests(labels=labels) and await operator.list_runs(labels=labels)
    for find in (operator.list_requests, operator.list_runs):
        assert len(await find(labels={"shop": "de", "name": name})) == 1  # the common one first
        assert await find(labels={"shop": "de"}, limit=2)
    [asked] = await operator.list_pending("waiting", "question", after=alone.id)
    found = await anyio.to_thread.run_sync(resolve, operator, asked.id[:12], "request")
    await operator.answer(found, answers={"env": "x"})
    await operator.list_runs(runnable=True)
    await worker.run_until_idle()
    await agent.run("More", conversation=name)
    await operator.list_runs(newest_first=True, after=run.id, limit=2)
    await store.list_runs(conversation=name)
    await operator.list_runs(parent=run.id)
    await (await agent.submit("Never mind")).cancel()
    await operator.cancel(alone.id)
    await run.events()
    [decision] = await operator.audit(limit=1)
    await operator.audit(after=decision.id, since=decision.at)


@pytest.mark.on("sqlite")
@pytest.mark.parametrize("scope", ["default", ALL_SCOPES])
async def test_no_everyday_statement_scans_or_sorts_a_table(db, statements, reopen, scope):
    await everyday(reopen(), reopen(scope=scope), "first")
    asked = {sql for sql in statements if re.match("SELECT|INSERT|UPDATE|DELETE", sql)}
    asked = {sql for sql in asked if "INTO purra_salts" not in sql}  # once, and it stops at one row
    with closing(sqlite3.connect(db)) as connection:
        plans = {
            (step, sql)
            for sql in asked
            for *_, step in connection.execute(f"EXPLAIN QUERY PLAN {sql}")
        }
    assert len(plans) > 50
    small = r"SCAN (sqlite_master|purra_alembic_version|purra_receivers|(\d+ )?CONSTANT ROW)"
    slow = {(step, sql) for step, sql in plans if re.match(f"(?!{small})SCAN|.*TEMP B-TREE", step)}
    assert slow == set()


@pytest.mark.on("sqlite")
@pytest.mark.parametrize("scope", ["default", ALL_SCOPES])
async def test_stats_reads_no_row_of_a_waiting_run_or_request(db, statements, reopen, scope):
    await make_agent(reopen(), Script()).submit("Go")
    store = reopen(scope=scope)
    await store.list_runs()
    statements.clear()
    await store.stats()
    with closing(sqlite3.connect(db)) as connection:
        steps = {
            step
            for sql in statements
            if re.match("SELECT .*purra_(runs|requests)", sql, re.DOTALL)
            for *_, step in connection.execute(f"EXPLAIN QUERY PLAN {sql}")
        }
    assert not [step for step in steps if re.match("SCAN purra_r|.*TEMP B-TREE", step)]
    used = set(re.findall(r"INDEX (purra_r\w+ \(.*\))", "\n".join(steps)))
    few_rows = re.compile(r"\w+_(due|queue|runnable|blocked|id) ")
    assert {index for index in used if not few_rows.match(index)} == (
        {"purra_requests_waiting (kind=?)", "purra_runs_by_status (status=?)"}
        if scope is ALL_SCOPES
        else {
            "purra_requests_waiting (kind=? AND scope=?)",
            "purra_runs_by_scope (scope=? AND status=?)",
        }
    )


@pytest.mark.on("sqlite")
@pytest.mark.parametrize("scope", ["default", ALL_SCOPES])
async def test_no_everyday_query_walks_the_waiting_runs(db, statements, reopen, scope):
    """A plan that uses an index may still walk all of it, so count SQLite's instructions."""
    store, operator = reopen(), reopen(scope=scope)
    agent = make_agent(store, Script(ask()), request_timeout=3600)
    for _ in range(200):
        await paused(agent.run("Go", budgets=Budgets(deadline=3600), labels={"shop": "de"}))
    await everyday(store, operator, "first")  # a new receiver is told of all that waits
    statements.clear()
    await everyday(store, operator, "second")

    hundreds = hundreds_of_steps(db, statements)
    assert hundreds and max(hundreds.values()) <= 5, hundreds.most_common(1)


def hundreds_of_steps(db, statements):
    hundreds = Counter()
    with closing(sqlite3.connect(db)) as connection:
        for sql in {sql for sql in statements if sql.startswith("SELECT")}:
            connection.set_progress_handler(partial(hundreds.update, [sql]), 100)
            connection.execute(sql).fetchall()
    return hundreds


@pytest.mark.on("sqlite")
@pytest.mark.parametrize("scope", ["default", ALL_SCOPES])
async def test_a_page_of_the_audit_trail_walks_no_other_records(
    db, statements, reopen, scope, clock
):
    store, operator = reopen(), reopen(scope=scope)
    for n in range(300):
        clock.advance(1)
        await store.deny((await store.ask(Question("a", "A?"), labels={"n": str(n)})).id)
    records = await operator.audit(limit=300)
    statements.clear()
    assert await operator.audit(after=records[200].id, limit=2) == records[201:203]
    assert await operator.audit(labels={"n": "250"}) == [records[250]]
    assert max(hundreds_of_steps(db, statements).values(), default=0) <= 5
