"""What a late turn of a compacted conversation costs, against an early one.

Two conversations are grown to their lengths, and then take turns, so that both see the same
database and the same noise. The mean is taken, because only some turns write a summary.
"""

import asyncio
import sys
import time
from collections.abc import Iterator
from statistics import mean

import anyio
from common import USER_MESSAGE, check
from plan import HERE, Plan, Sizes
from report import Row, measured, ms

from purra_interaction import Agent, Compaction, Preset, RunResult, Worker, open_store
from purra_interaction.testing import FunctionModel

COMPACTION = Compaction(at_tokens=1_000, keep_tokens=250)  # a summary about every seven turns


async def reply(request: object) -> str:
    return "a" * 200


async def turn(agent: Agent, conversation: str, by_worker: bool = False) -> RunResult:
    if by_worker:
        return await (await agent.submit(USER_MESSAGE, conversation=conversation)).wait()
    return await agent.run(USER_MESSAGE, conversation=conversation)


async def compare(agent: Agent, samples: int, by_worker: bool) -> tuple[float, float]:
    times: dict[str, list[float]] = {"short": [], "long": []}
    for _ in range(samples):
        for conversation, found in times.items():
            began = time.perf_counter()
            await turn(agent, conversation, by_worker)
            found.append(time.perf_counter() - began)
    return mean(times["short"]), mean(times["long"])


async def rows(name: str, location: str, sizes: Sizes) -> list[Row]:
    early, late, samples = sizes.early_turn, sizes.late_turn, sizes.turn_samples
    async with open_store(location) as store:
        model, preset = FunctionModel(reply), Preset("chat", "1")
        agent = Agent(model, preset, store=store, compaction=COMPACTION)
        for conversation, length in (("short", early), ("long", late)):
            for _ in range(length - samples):
                await turn(agent, conversation)
        found = {"agent.run": await compare(agent, samples, by_worker=False)}
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(Worker(agent).run)
            found["a worker"] = await compare(agent, samples, by_worker=True)
            tasks.cancel_scope.cancel()
    async with open_store(location) as store:
        agent = Agent(model, preset, store=store, compaction=COMPACTION)
        await turn(agent, "short")  # opens its connections
        began = time.perf_counter()
        result = await turn(agent, "long")
        cold = time.perf_counter() - began
    check(len(result.messages) == 2 * (late + samples + 1), "history was lost")
    work = f"Turn {late:,} of a compacted conversation"
    return [
        *(
            measured(
                f"{work} against turn {early:,}, {name}, through {way}",
                long / short,
                "\N{MULTIPLICATION SIGN}",
                f"{ms(long)} against {ms(short)}",
            )
            for way, (short, long) in found.items()
        ),
        Row(f"{work}, {name}, as a store's first result of it", ms(cold), "reads every turn"),
    ]


def conversations(plan: Plan) -> Iterator[Row]:
    sys.path.append(str(HERE.parent))
    from tests.support.postgres_server import MISSING, Cluster, find_programs

    yield from asyncio.run(rows("SQLite", str(plan.new_database()), plan.sizes))
    if not find_programs():
        yield Row("A compacted conversation on PostgreSQL", "skipped", detail=MISSING)
        return
    with Cluster() as cluster:
        yield from asyncio.run(rows("PostgreSQL", cluster.url, plan.sizes))
