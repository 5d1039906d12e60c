"""The rows that compare us with the peers. Each measurement has a new process and database."""

import subprocess
from collections.abc import Iterator, Mapping
from statistics import median
from typing import Any

from common import IN_FLIGHT, check
from plan import Plan
from report import Row, measured

US, FLOOR = "purra", "bare sqlite3"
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

Reports = dict[str, list[dict[str, Any]]]


def once(plan: Plan, name: str, scenario: str, n: int, timeout: float = 600) -> dict[str, Any]:
    script, variant = SET_UPS[name]
    options = ("--variant", variant, "--scenario", scenario, "--n", n, "--dir", plan.scratch)
    report = plan.script(script, *options, timeout=timeout)
    durability = report["journal_mode"], report["synchronous"]
    check(durability == ("wal", "full"), f"{name} ran with {durability}")
    return report


def medians(reports: Reports, field: str) -> dict[str, float]:
    return {name: median(one[field] for one in some) for name, some in reports.items() if some}


def listed(figures: Mapping[str, float], style: str) -> str:
    return ", ".join(f"{name} {figure:{style}}" for name, figure in figures.items())


def race(plan: Plan, scenario: str, n: int, finalists: int) -> Reports:
    """All take a first turn. The others are for us and the `finalists` fastest peers."""
    reports: Reports = {name: [] for name in SET_UPS}
    names = list(SET_UPS)
    for _ in range(plan.sizes.turns):
        for name in names:
            cycles = n if name in PEERS else n * plan.sizes.our_multiple
            reports[name].append(once(plan, name, scenario, cycles))
        rates = medians(reports, "cycles_per_s")
        names = [US, *sorted(PEERS, key=rates.__getitem__)[-finalists:]]
    return reports


def speed(work: str, reports: Reports) -> Row:
    rates = medians(reports, "cycles_per_s")
    lead = rates[US] / max(rates[name] for name in PEERS)
    return measured(work, lead, "×", f"cycles/s: {listed(rates, ',.0f')}")


def sequential(plan: Plan) -> Iterator[Row]:
    reports = race(plan, "cycle", plan.sizes.cycles, finalists=len(PEERS))
    yield speed("Sequential cycles, against the fastest peer", reports)
    stored = medians(reports, "db_bytes_per_run")
    yield measured("Bytes stored a cycle", round(stored.pop(US)), "", listed(stored, ",.0f"))


def in_flight(plan: Plan) -> Iterator[Row]:
    reports = race(plan, "concurrent", plan.sizes.in_flight_cycles, finalists=2)
    yield speed(f"{IN_FLIGHT} in flight, against the fastest peer", reports)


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
