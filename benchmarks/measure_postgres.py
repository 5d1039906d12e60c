"""How fast worker processes empty a queue on PostgreSQL, with the server's default durability.

Only the workers are timed, so that the one process that submits and answers is not the limit.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import median

from common import USER_MESSAGE, check
from peer_purra import ANSWER, make_agent
from plan import Plan
from postgres_server import Server, needs_postgres
from report import Row
from worker_process import WorkerProcess

from purra_interaction import Agent, open_store

WORKERS = (1, 2, 4)


def drain(workers: list[WorkerProcess]) -> float:
    began = time.perf_counter()
    for worker in workers:
        worker.begin_to_drain()
    for worker in workers:
        worker.hear()
    return time.perf_counter() - began


async def rate(agent: Agent, workers: list[WorkerProcess], cycles: int) -> float:
    store = agent.store
    await asyncio.gather(*(agent.submit(USER_MESSAGE) for _ in range(cycles)))
    elapsed = drain(workers)
    waiting = await store.list_pending(limit=cycles)
    check(len(waiting) == cycles, "not every run paused")
    await asyncio.gather(*(store.answer(request.id, answers=ANSWER) for request in waiting))
    elapsed += drain(workers)
    last = await store.list_runs(newest_first=True, limit=cycles)
    check(all(run.status == "completed" for run in last), "not every run completed")
    return cycles / elapsed


async def rates(plan: Plan, url: str) -> dict[int, float]:
    cycles = plan.sizes.postgres_cycles
    found: dict[int, list[float]] = {count: [] for count in WORKERS}
    async with open_store(url) as store:
        agent = make_agent(store)
        with ExitStack() as stack:
            pool = [stack.enter_context(WorkerProcess(url, "drain")) for _ in range(max(WORKERS))]
            await rate(agent, pool, cycles)  # opens their connections
            for _ in range(plan.sizes.turns):
                for count in WORKERS:
                    found[count].append(await rate(agent, pool[:count], cycles))
    return {count: median(some) for count, some in found.items()}


@needs_postgres("PostgreSQL throughput")
def postgres(plan: Plan, server: Server) -> Iterator[Row]:
    for count, figure in asyncio.run(rates(plan, server.new_database())).items():
        work = f"PostgreSQL, {count} worker process{'es' * (count > 1)}"
        detail = f"PostgreSQL {server.version}, on the same cores"
        yield Row(work, f"{figure:,.0f} cycles/s", detail)
