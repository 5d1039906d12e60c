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

from backlog import SHARED_LABEL, fill, own_label
from common import PAGE, check
from peer_purra import ANSWER, OUTPUT, cycle, make_agent, pause
from plan import Plan
from report import Row, measured, ms
from worker_process import WorkerProcess

from purra_interaction import ALL_SCOPES, SqliteClarification
from purra_interaction.storage.operations import claims, leases

T = TypeVar("T")

AUDIT_PAGE = 100


class Sampler:
    def __init__(self, db: Path, waiting: int, requests: list[str]) -> None:
        self.everything = SqliteClarification(db, ALL_SCOPES)
        self.store = self.everything.scoped("default")
        self.waiting, self.random = waiting, random.Random(0)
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

    async def look_up(self) -> None:
        store, label = self.store, own_label(self.random.randint(1, self.waiting))
        for name, find in (("requests", store.list_requests), ("runs", store.list_runs)):
            [one] = await self.timed(f"Finding one of the {name} by label", find(labels=label))
            check(one.labels == label | SHARED_LABEL, "a copy has the wrong labels")
            both = find(labels=SHARED_LABEL | label)
            found = await self.timed(f"Finding one of the {name} by two labels", both)
            check(found == [one], "two labels found something else")
            shared = find(labels=SHARED_LABEL, limit=PAGE)
            page = await self.timed(f"A page of {name} by a label that all share", shared)
            check(len(page) == PAGE, "the page is short")
        records = await self.timed("A page of `audit`", store.audit(limit=AUDIT_PAGE))
        check(len(records) >= min(AUDIT_PAGE, self.waiting // 2), "the audit lacks votes")

    async def scan(self) -> None:
        """What must go through the whole backlog, and a search that can stop early."""
        for name, store in (("one scope", self.store), ("every scope", self.everything)):
            stats = await self.timed(f"`stats` of {name}", store.stats())
            check(stats.runs["waiting"] == self.waiting, "the count is wrong")
        searching = self.store.list_requests(search="refund 250", limit=PAGE)
        check(len(await self.timed("A search that fills a page", searching)) == PAGE, "too few")
        for name, find in (("requests", self.store.list_requests), ("runs", self.store.list_runs)):
            found = await self.timed(f"A search of {name} that finds none", find(search="absent"))
            check(not found, "the search found something")

    async def claim(self) -> None:
        """A worker's claim, which has no public call of its own."""
        backend = self.store._backend
        worker = claims.Claimant("worker_bench", "default", (self.agent.preset,))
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
            samplers.append(Sampler(db, waiting, chosen))
            await stack.enter_async_context(samplers[-1].everything)
        for _ in range(plan.sizes.samples):
            for sampler in samplers:
                await sampler.sample()
                await sampler.look_up()
        compared = set(samplers[0].times)
        # Afterwards, since these push everything else out of the caches.
        for _ in range(plan.sizes.scans):
            for sampler in samplers:
                await sampler.scan()
    few, many = databases
    rows = []
    for name in samplers[0].times:
        small, large = (median(sampler.times[name]) for sampler in samplers)
        work = f"{name} with {many:,} waiting runs"
        if name in compared:
            both = f"{ms(large)} against {ms(small)}"
            rows.append(measured(f"{work}, against {few:,}", large / small, "×", both))
        else:
            rows.append(Row(work, ms(large), f"with {few:,}: {ms(small)}"))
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
