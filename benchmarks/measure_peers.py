"""The rows that compare us with the peers. Each measurement has a new process and database."""

import subprocess
from collections.abc import Iterator

from common import IN_FLIGHT
from plan import Plan
from race import FLOOR, US, Report, Reports, listed, medians, race, speed, timed
from report import Row, measured

SET_UPS = {  # the script and its variant; several where no one of them is always the best
    US: ("peer_purra", "default"),
    "DBOS": ("peer_dbos", "split"),
    "LangGraph": ("peer_langgraph", "sync"),
    "LangGraph delta": ("peer_langgraph", "sync-delta"),
    "LangGraph async delta": ("peer_langgraph", "async-delta"),
    "pydantic-ai": ("peer_pydantic_ai", "default"),
    "openai-agents": ("peer_openai_agents", "default"),
    FLOOR: ("peer_floor", "default"),
}
PEERS = [name for name in SET_UPS if name not in (US, FLOOR)]
START_UP = 6  # seconds that a peer is allowed for its imports and warm-up


def once(plan: Plan, name: str, scenario: str, n: int, timeout: float = 600) -> Report:
    return timed(plan, SET_UPS[name], scenario, n, timeout=timeout)


def race_all(plan: Plan, scenario: str, n: int, finalists: int) -> Reports:
    def turn(name: str) -> Report:
        return once(plan, name, scenario, n if name in PEERS else n * plan.sizes.our_multiple)

    return race(plan, SET_UPS, turn, finalists)


def sequential(plan: Plan) -> Iterator[Row]:
    reports = race_all(plan, "cycle", plan.sizes.cycles, finalists=3)
    yield speed("Sequential cycles, against the fastest peer", reports)
    stored = medians(reports, "db_bytes_per_run")
    yield measured("Bytes stored a cycle", round(stored.pop(US)), "", listed(stored, ",.0f"))


def in_flight(plan: Plan) -> Iterator[Row]:
    reports = race_all(plan, "concurrent", plan.sizes.in_flight_cycles, finalists=2)
    yield speed(f"{IN_FLIGHT} in flight, against the fastest peer", reports)


def calls(plan: Plan) -> Iterator[Row]:
    def turn(name: str) -> Report:
        return once(plan, name, "calls", plan.sizes.cycles * plan.sizes.our_multiple)

    work = "`store.call`, ungated, against a DBOS workflow of one step"
    yield speed(work, race(plan, (US, "DBOS"), turn), "calls/s")


def long_run(plan: Plan) -> Iterator[Row]:
    rounds = plan.sizes.rounds
    reports: Reports = {name: [] for name in SET_UPS}
    reports[FLOOR].append(once(plan, FLOOR, "long", rounds))
    best, stopped = None, ""
    for turn, name in enumerate(PEERS):
        if turn < plan.sizes.turns:
            reports[US].append(once(plan, US, "long", rounds))
        # A peer that has fallen far behind the best so far cannot change the figure.
        limit = 600 if best is None else 1.5 * best + START_UP
        try:
            reports[name].append(report := once(plan, name, "long", rounds, limit))
            best = min(best or report["total_s"], report["total_s"])
        except subprocess.TimeoutExpired:
            stopped += f", {name} stopped after {limit:.0f}"
    times = medians(reports, "total_s")
    work = f"One run of {rounds:,} rounds"
    detail = f"seconds: {listed(times, '.2f')}{stopped}"
    yield measured(f"{work}: speed, against the fastest peer", best / times[US], "×", detail)
    stored = {name: size / 1e6 for name, size in medians(reports, "db_bytes").items()}
    yield measured(f"{work}: stored", stored.pop(US), " MB", listed(stored, ".2f"))
