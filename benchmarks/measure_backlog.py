"""What waiting runs cost everything else. The two databases take turns, sample by sample."""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Awaitable, Iterator
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from statistics import median
from typing import TypeVar

from backlog import fill
from common import PAGE, check
from peer_purra import ANSWER, OUTPUT, cycle, make_agent, pause
from plan import Plan
from report import Row, measured, ms
from worker_process import WorkerProcess

from purra_interaction import SqliteClarification
from purra_interaction.storage.operations import claims, leases

T = TypeVar("T")


class Sampler:
    def __init__(self, db: Path, requests: list[str]) -> None:
        self.store = SqliteClarification(db)
        self.agent = make_agent(self.store)
        self.requests = requests
        self.times: dict[str, list[float]] = defaultdict(list)

    async def timed(self, name: str, operation: Awaitable[T]) -> T:
        began = time.perf_counter()
        result = await operation
        self.times[name].append(time.perf_counter() - began)
        return result

    async def sample(self) -> None:
        """Time each operation once. Finishing a copied run also proves that the copy is sound."""
        store, request = self.store, self.requests.pop()
        page = await self.timed("`list_pending`", store.list_pending(limit=PAGE))
        check(len(page) == PAGE, "the page is short")
        await self.timed("`answer`", store.answer(request, answers=ANSWER))
        await self.claim()
        run = await store.resume(self.agent, request)
        check((await run.result()).output == OUTPUT, "a copied run went wrong")
        await self.timed("A whole cycle", cycle(self.agent))
        await pause(self.agent)  # in place of the one that has finished

    async def claim(self) -> None:
        """A worker's claim, which has no public call of its own."""
        backend = self.store._backend
        worker = claims.Claimant("worker_bench", "default", (self.agent.preset.id,))
        owner = backend.database.new_owner()
        claiming = backend.write(
            lambda tx: claims.claim(tx, worker, frozenset(), 16, owner, backend.lease)
        )
        [lease] = await self.timed("A claim", claiming)
        await backend.write(partial(leases.release, lease=lease))


async def operations(plan: Plan, databases: dict[int, Path]) -> list[Row]:
    samplers = []
    async with AsyncExitStack() as stack:
        for waiting, db in databases.items():
            chosen = random.Random(0).sample(await fill(db, waiting), plan.sizes.samples)
            samplers.append(Sampler(db, chosen))
            await stack.enter_async_context(samplers[-1].store)
        for _ in range(plan.sizes.samples):
            for sampler in samplers:
                await sampler.sample()
    few, many = databases
    rows = []
    for name in samplers[0].times:
        small, large = (median(sampler.times[name]) for sampler in samplers)
        work = f"{name} with {many:,} waiting runs, against {few:,}"
        rows.append(measured(work, large / small, "×", f"{ms(large)} against {ms(small)}"))
    return rows


def idle(plan: Plan, databases: dict[int, Path]) -> Iterator[Row]:
    few, many = databases
    with WorkerProcess(databases[few]) as beside_few, WorkerProcess(databases[many]) as beside_many:
        time.sleep(plan.sizes.idle_seconds / 5)  # for its first look to end
        before = beside_many.status()
        time.sleep(plan.sizes.idle_seconds)
        large, small = beside_many.status(), beside_few.status()
    work = f"An idle worker beside {many:,} waiting runs"
    cpu = 100 * (large.cpu - before.cpu) / (large.at - before.at)
    yield Row(f"{work}: CPU", f"{cpu:.2f}%", "of one core")
    yield Row(
        f"{work}: threads and memory",
        f"{large.threads} threads, {large.rss_mb:.1f} MB",
        f"beside {few:,}: {small.threads} threads, {small.rss_mb:.1f} MB",
    )


def backlog(plan: Plan) -> Iterator[Row]:
    databases = {n: plan.new_database() for n in (plan.sizes.few_waiting, plan.sizes.many_waiting)}
    yield from asyncio.run(operations(plan, databases))
    yield from idle(plan, databases)
