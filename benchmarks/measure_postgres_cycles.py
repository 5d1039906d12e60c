"""The cycle on PostgreSQL: against the peers, in round trips, and in what it costs the server."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import replace
from statistics import median
from typing import Any

import psycopg
from common import IN_FLIGHT, WARM_UP
from peer_purra import cycle, make_agent
from plan import Plan, serving
from postgres_server import Server, needs_postgres
from race import US, Report, race, speed, timed
from report import Row, measured, ms

from purra_interaction import open_store

DELAY = 0.001  # seconds, each way
SEQUENTIAL = {  # each peer's fastest variant
    US: ("peer_purra", "default"),
    "DBOS": ("peer_dbos", "split"),
    "LangGraph": ("peer_langgraph", "sync-delta"),
}
SET_UPS = {
    "cycle": SEQUENTIAL,
    "concurrent": SEQUENTIAL | {"LangGraph": ("peer_langgraph", "async-delta")},
}


def races(plan: Plan, server: Server, where: str, port: int, cycles: int) -> Iterator[Row]:
    def row(work: str, scenario: str, n: int) -> Row:
        def turn(name: str) -> Report:
            size = n * plan.sizes.our_multiple // 2 if name == US else n
            url = server.new_database(port)
            return timed(plan, SET_UPS[scenario][name], scenario, size, "--postgres", url)

        return speed(f"{where}, {work}, against the faster peer", race(plan, SEQUENTIAL, turn))

    yield row("sequential", "cycle", cycles)
    yield row(f"{IN_FLIGHT} in flight", "concurrent", plan.sizes.in_flight_cycles)


@needs_postgres("PostgreSQL, against the peers")
def against_peers(plan: Plan, server: Server) -> Iterator[Row]:
    yield from races(plan, server, "PostgreSQL", server.port, plan.sizes.cycles)


def ping(url: str) -> float:
    times = []
    with psycopg.connect(url, autocommit=True) as connection:
        for _ in range(50):
            began = time.perf_counter()
            connection.execute("SELECT 1")
            times.append(time.perf_counter() - began)
    return median(times)


@needs_postgres("PostgreSQL with a delay, against the peers")
def delayed(plan: Plan, server: Server) -> Iterator[Row]:
    plan = replace(plan, sizes=replace(plan.sizes, turns=min(plan.sizes.turns, 2)))  # they are slow
    where = f"PostgreSQL {DELAY * 1000:g} ms away"
    with serving("slow_relay", server.port, DELAY) as port:
        near, far = ping(server.new_database()), ping(server.new_database(port))
        yield Row(f"{where}: `SELECT 1`", ms(far), f"without the delay: {ms(near)}")
        yield from races(plan, server, where, port, plan.sizes.delayed_cycles)


@needs_postgres("PostgreSQL, round trips a cycle")
def round_trips(plan: Plan, server: Server) -> Iterator[Row]:
    from tests.storage.postgres.proxy import Proxy

    async def count(proxy: Proxy) -> float:
        async with open_store(server.new_database(proxy.port)) as store:
            agent = make_agent(store)
            for _ in range(WARM_UP):
                await cycle(agent)
            proxy.replies.clear()
            for _ in range(plan.sizes.cycles):
                await cycle(agent)
            return len(proxy.replies) / plan.sizes.cycles

    with Proxy(server.port) as proxy:
        trips = asyncio.run(count(proxy))
    yield measured("PostgreSQL, round trips a cycle", trips, "", "on all of its connections")


@needs_postgres("PostgreSQL, the server's work for a cycle")
def server_work(plan: Plan, server: Server) -> Iterator[Row]:
    """One cycle at a time, so that no commit is shared, as when many workers each do a little."""
    url, cycles = server.new_database(), plan.sizes.postgres_cycles

    async def spent(observer: psycopg.Connection[Any]) -> list[float]:
        def so_far() -> tuple[float, float, float]:
            [(log_bytes,)] = observer.execute("SELECT pg_current_wal_lsn() - '0/0'")
            return server.cpu(), float(log_bytes), time.process_time()

        async with open_store(url) as store:
            agent = make_agent(store)
            for _ in range(cycles // 4):  # until the server has settled on its plans
                await cycle(agent)
            before = so_far()
            for _ in range(cycles):
                await cycle(agent)
            return [(end - start) / cycles for start, end in zip(before, so_far(), strict=True)]

    with psycopg.connect(url, autocommit=True) as observer:
        cpu, log_bytes, client_cpu = asyncio.run(spent(observer))
    detail = f"and {log_bytes:,.0f} bytes of its log; the client's CPU: {ms(client_cpu)}"
    yield Row("PostgreSQL, the server's CPU for a cycle", ms(cpu), detail)
