"""What ready runs cost a worker that cannot execute them, and how long a small scope waits."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from statistics import median

from common import USER_MESSAGE, check
from peer_purra import ANSWER, make_agent
from plan import Plan
from report import Row, measured, ms

from purra_interaction import (
    ALL_SCOPES,
    Agent,
    ModelRequest,
    Preset,
    SqliteClarification,
    UserInputRequired,
    Worker,
)
from purra_interaction.testing import FunctionModel

MINE = Preset("mine", "2")
SLOTS = 16


async def done(request: ModelRequest) -> str:
    return "Done"


async def with_ready_runs(plan: Plan, preset: Preset, count: int) -> Path:
    """A new database. One run is submitted, and the rest are copies of its rows."""
    db = plan.new_database()
    async with SqliteClarification(db) as store:
        await Agent(FunctionModel(done), preset, store=store).submit(USER_MESSAGE)
    copies = f"WITH copies(n) AS (SELECT 2 UNION SELECT n + 1 FROM copies WHERE n < {count})"
    changes = {"purra_runs": {"num": "n", "id": "printf('run_%012d', n)"}}
    changes["purra_journal"] = {"root": "n"}
    with closing(sqlite3.connect(db)) as connection, connection:
        for table, changed in changes.items():
            columns = [column[1] for column in connection.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(changed.get(name, name) for name in columns)
            connection.execute(f"INSERT INTO {table} {copies} SELECT {values} FROM copies, {table}")
    return db


@asynccontextmanager
async def working(worker: Worker) -> AsyncIterator[None]:
    task = asyncio.create_task(worker.run())
    try:
        yield
    finally:
        await worker.stop()
        await task


async def cost_of_a_run(db: Path, runs: int) -> float:
    """Seconds of CPU for each of a new worker's first runs, with its start."""
    async with SqliteClarification(db) as store:
        agent = Agent(FunctionModel(done), MINE, store=store)
        began = time.process_time()
        async with working(Worker(agent)):
            for _ in range(runs):
                await (await agent.submit(USER_MESSAGE)).wait()
        return (time.process_time() - began) / runs


async def idle_share(db: Path, seconds: float) -> float:
    async with (
        SqliteClarification(db) as store,
        working(Worker(Agent(FunctionModel(done), MINE, store=store))),
    ):
        await asyncio.sleep(seconds / 4)
        began = time.process_time()
        await asyncio.sleep(seconds)
        return (time.process_time() - began) / seconds


async def beside_backlogs(plan: Plan) -> list[Row]:
    sizes = plan.sizes
    foreign = f"{sizes.foreign_runs:,} ready runs of another preset"
    stale = f"{sizes.ready_runs:,} ready runs of a stale revision"
    databases = {
        "": plan.new_database(),
        foreign: await with_ready_runs(plan, Preset("other", "1"), sizes.foreign_runs),
        stale: await with_ready_runs(plan, Preset(MINE.id, "1"), sizes.ready_runs),
    }
    # A process compiles each statement once. Leave that out of the figures.
    await cost_of_a_run(databases[""], 2)
    async with SqliteClarification(await with_ready_runs(plan, Preset(MINE.id, "1"), 2)) as store:
        await Worker(Agent(FunctionModel(done), MINE, store=store)).run_until_idle()
    costs: dict[str, list[float]] = {name: [] for name in databases}
    for _ in range(1 + sizes.turns):
        for name, db in databases.items():
            costs[name].append(await cost_of_a_run(db, sizes.claimed_runs))
    rows = []
    for name in (foreign, stale):
        for start, which in (("first start", slice(1)), ("later starts", slice(1, None))):
            beside, alone = median(costs[name][which]), median(costs[""][which])
            work = f"A run beside {name}, at a worker's {start}"
            rows.append(measured(work, beside / alone, "×", f"{ms(beside)} against {ms(alone)}"))
        share = await idle_share(databases[name], sizes.idle_seconds)
        rows.append(Row(f"An idle worker beside {name}: CPU", f"{share:.2%}", "of one core"))
    return rows


async def behind_a_large_scope(plan: Plan) -> Row:
    count, started, ahead = plan.sizes.ready_runs, asyncio.Event(), []
    db = await with_ready_runs(plan, MINE, count)
    in_claims = "SELECT count(*) FROM purra_runs WHERE scope = 'default' AND fence > 0"

    async def large_model(request: ModelRequest) -> str:
        started.set()
        return "Done"

    async with SqliteClarification(db, ALL_SCOPES) as store:
        small = make_agent(store.scoped("small"))
        with suppress(UserInputRequired):
            await small.run(USER_MESSAGE)
        [request] = await store.list_pending()
        run = await store.get_run(request.root_run_id)
        agents = [small, Agent(FunctionModel(large_model), MINE)]
        with closing(sqlite3.connect(db)) as connection:
            async with working(Worker(agents, store, SLOTS)):
                await started.wait()
                await store.answer(request.id, answers=ANSWER)
                ahead += connection.execute(in_claims).fetchone()
                while (await run.info()).status == "ready":
                    pass
                ahead += connection.execute(in_claims).fetchone()
                await run.wait()
    check(ahead[0] < count, "the backlog was gone before the answer")
    work = f"A small scope's answered run, behind {count:,} ready runs of another"
    detail = f"at most {ahead[1] - ahead[0]} others were claimed first, with {SLOTS} slots"
    return measured(work, (ahead[1] - ahead[0]) / SLOTS, " claims a slot", detail)


def claims(plan: Plan) -> Iterator[Row]:
    logging.getLogger("purra_interaction").addHandler(logging.NullHandler())  # of the stale runs
    yield from asyncio.run(beside_backlogs(plan))
    yield asyncio.run(behind_a_large_scope(plan))
