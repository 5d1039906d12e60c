"""Workers in other processes, on SQLite: memory, time to react, and time to take over."""

import asyncio
import math
import random
import time
from collections.abc import Iterator
from statistics import median

from common import IN_FLIGHT, USER_MESSAGE, check
from peer_purra import ANSWER, OUTPUT, make_agent, pause
from plan import Plan
from report import Row, measured, ms
from worker_process import PATIENCE, WorkerProcess

from purra_interaction import Agent, SqliteClarification, UserInputRequired


async def left_to_a_worker(agent: Agent) -> UserInputRequired:
    run = await agent.submit(USER_MESSAGE)
    try:
        await run.wait(PATIENCE)
    except UserInputRequired as waiting:
        return waiting
    raise AssertionError("the run did not pause")


async def see_it_end(agent: Agent, waiting: UserInputRequired) -> None:
    run = await agent.store.get_run(waiting.run_id)
    check((await run.wait(PATIENCE)).output == OUTPUT, "the model missed the answer")


async def feed(agent: Agent, cycles: int) -> None:
    todo = iter(range(cycles))

    async def client() -> None:
        for _ in todo:
            waiting = await left_to_a_worker(agent)
            await agent.store.answer(waiting.request_id, answers=ANSWER)
            await see_it_end(agent, waiting)

    await asyncio.gather(*(client() for _ in range(IN_FLIGHT)))


def memory(plan: Plan) -> Iterator[Row]:
    db, few, many = plan.new_database(), plan.sizes.worker_cycles, 10 * plan.sizes.worker_cycles

    async def after(cycles: int, worker: WorkerProcess) -> float:
        async with SqliteClarification(db) as store:
            await feed(make_agent(store), cycles)
        return worker.status().rss_mb

    with WorkerProcess(db) as worker:
        early, late = asyncio.run(after(few, worker)), asyncio.run(after(many - few, worker))
    work = f"A worker's memory after {many:,} cycles, against {few:,}"
    yield measured(work, late / early, "×", f"{late:.1f} MB against {early:.1f} MB")


def reaction(plan: Plan) -> Iterator[Row]:
    db, chance = plan.new_database(), random.Random(0)

    async def sample() -> list[float]:
        times = []
        async with SqliteClarification(db) as store:
            agent = make_agent(store)
            backlog = [await pause(agent) for _ in range(plan.sizes.answers)]
            with WorkerProcess(db, "announce") as worker:
                for waiting in backlog:
                    # Or the answers would fall into step with the worker's polling.
                    await asyncio.sleep(chance.uniform(0, 0.1))
                    began = time.monotonic()
                    await store.answer(waiting.request_id, answers=ANSWER)
                    times.append(worker.hear() - began)
                    await see_it_end(agent, waiting)
        return sorted(times)

    times = asyncio.run(sample())
    work = "From calling `answer` to the model call in another process"
    yield measured(f"{work}: median", median(times) * 1000, " ms", f"{len(times)} answers")
    yield Row(f"{work}: 99th percentile", ms(times[math.ceil(0.99 * len(times)) - 1]))


def takeover(plan: Plan) -> Iterator[Row]:
    chance = random.Random(0)

    async def sample() -> float:
        db = plan.new_database()
        async with SqliteClarification(db) as store:
            agent = make_agent(store)
            waiting = await pause(agent)
            await store.answer(waiting.request_id, answers=ANSWER)
            with WorkerProcess(db, "hang") as doomed:
                doomed.hear()
                with WorkerProcess(db, "announce") as heir:
                    await asyncio.sleep(chance.uniform(0.2, 1))  # out of step with its polling
                    began = time.monotonic()
                    doomed.process.kill()
                    elapsed = heir.hear() - began
                    check(elapsed > 0, "the run was taken from a living worker")
                    await see_it_end(agent, waiting)
        return elapsed

    times = [asyncio.run(sample()) for _ in range(plan.sizes.turns)]
    work = "From `kill -9` to the model call in another worker, on SQLite"
    yield Row(work, ms(median(times)), detail=f"longest of {len(times)}: {ms(max(times))}")
