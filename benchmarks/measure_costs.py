"""What one process of ours spends: commits, time a round, and time to start."""

import asyncio
import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median
from unittest import mock

from common import USER_MESSAGE, check
from peer_purra import UNLIMITED, USAGE, cycle, make_agent, pause
from plan import Plan
from report import Row, measured, ms

from purra_interaction import ModelRequest, Reply, SqliteClarification, ToolCall
from purra_interaction.storage.engine.sqlite import connections


def commits(plan: Plan) -> Iterator[Row]:
    async def count() -> float:
        async with SqliteClarification(plan.new_database()) as store:
            agent = make_agent(store)
            await cycle(agent)
            with mock.patch.object(connections, "commit", wraps=connections.commit) as commit:
                for _ in range(plan.sizes.cycles):
                    await cycle(agent)
        check(commit.called, "commits no longer pass through connections.commit")
        return commit.call_count / plan.sizes.cycles

    yield measured("Commits a cycle", asyncio.run(count()), "")


async def time_a_round(plan: Plan, rounds: int) -> float:
    async def model(request: ModelRequest) -> Reply:
        if len(request.messages) > 2 * rounds:
            return Reply("done", usage=USAGE)
        return Reply(calls=[ToolCall("work")], usage=USAGE)

    async with SqliteClarification(plan.new_database()) as store:
        agent = make_agent(store, model)
        began = time.perf_counter()
        result = await agent.run(USER_MESSAGE, budgets=UNLIMITED)
        elapsed = time.perf_counter() - began
    check(result.usage.tool_calls == rounds, "the run skipped rounds")
    return elapsed / rounds


def rounds(plan: Plan) -> Iterator[Row]:
    few, many = plan.sizes.rounds, 10 * plan.sizes.rounds
    before = [asyncio.run(time_a_round(plan, few)) for _ in range(plan.sizes.turns - 1)]
    long = asyncio.run(time_a_round(plan, many))
    short = median([*before, asyncio.run(time_a_round(plan, few))])
    work = f"Cost a round at {many:,} rounds, against {few:,}"
    yield measured(work, long / short, "×", f"{ms(long)} against {ms(short)}")


def time_python(*arguments: str) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - began


def start_up(plan: Plan) -> Iterator[Row]:
    db, waiting = plan.new_database(), 10

    async def fill() -> None:
        async with SqliteClarification(db) as store:
            for _ in range(waiting):
                await pause(make_agent(store))

    asyncio.run(fill())
    listing = ("-m", "purra_interaction", "list", "--db", str(db))
    importing = ("-c", "import sqlalchemy, pydantic, typer")
    pairs = [(time_python(*listing), time_python(*importing)) for _ in range(plan.sizes.turns + 1)]
    ours, bare = map(median, zip(*pairs[1:], strict=True))  # the first pair warms the caches
    work = "`purra list`, against importing sqlalchemy, pydantic and typer"
    detail = f"{ours:.2f} s against {bare:.2f} s, listing {waiting} requests"
    yield measured(work, ours / bare, "×", detail)
