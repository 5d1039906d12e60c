"""Timing set-ups in turns, so that a change in the machine's speed falls on them all."""

from collections.abc import Callable, Iterable, Mapping
from statistics import median
from typing import Any

from common import check
from plan import Plan
from report import Row, measured

US, FLOOR = "purra", "bare sqlite3"

SetUp = tuple[str, str]  # a script and its variant
Report = dict[str, Any]
Reports = dict[str, list[Report]]


def timed(plan: Plan, set_up: SetUp, scenario: str, n: int, *more: object, **how: Any) -> Report:
    """One turn, in a new process. `more` is for the script, and `how` for `Plan.script`."""
    script, variant = set_up
    options = ("--variant", variant, "--scenario", scenario, "--n", n, "--dir", plan.scratch)
    report = plan.script(script, *options, *more, **how)
    if "--postgres" not in more:
        durability = report["journal_mode"], report["synchronous"]
        check(durability == ("wal", "full"), f"{script} ran with {durability}")
    return report


def medians(reports: Reports, field: str) -> dict[str, float]:
    return {name: median(one[field] for one in some) for name, some in reports.items() if some}


def listed(figures: Mapping[str, float], style: str) -> str:
    return ", ".join(f"{name} {figure:{style}}" for name, figure in figures.items())


def rivals(reports: Reports) -> list[str]:
    """The fastest first."""
    rates = medians(reports, "cycles_per_s")
    return sorted(rates.keys() - {US, FLOOR}, key=rates.__getitem__, reverse=True)


def race(
    plan: Plan, names: Iterable[str], turn: Callable[[str], Report], finalists: int = 1
) -> Reports:
    """All take a first turn. The others are for us and the `finalists` fastest rivals so far."""
    reports = {name: [turn(name)] for name in names}
    for _ in range(plan.sizes.turns - 1):
        for name in (US, *rivals(reports)[:finalists]):
            reports[name].append(turn(name))
    return reports


def speed(work: str, reports: Reports, unit: str = "cycles/s") -> Row:
    rates = medians(reports, "cycles_per_s")
    style = ",.0f" if min(rates.values()) >= 20 else ",.1f"
    lead = rates[US] / rates[rivals(reports)[0]]
    return measured(work, lead, "×", f"{unit}: {listed(rates, style)}")
