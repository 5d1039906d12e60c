"""Measure this project and its peers, and print the results as Markdown. Linux only."""

import argparse
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import machine
from measure_backlog import backlog
from measure_claims import claims
from measure_conversations import conversations
from measure_costs import commits, rounds, start_up
from measure_faults import faults
from measure_openai import through_openai
from measure_peers import calls, in_flight, long_run, sequential
from measure_postgres import postgres
from measure_postgres_cycles import against_peers, delayed, round_trips, server_work
from measure_released import against_released
from measure_workers import memory, reaction, takeover
from plan import HERE, QUICK, Plan, Sizes
from report import Row, markdown

MEASUREMENTS: dict[str, Callable[[Plan], Iterator[Row]]] = {
    "sequential": sequential,
    "in-flight": in_flight,
    "openai": through_openai,
    "released": against_released,
    "calls": calls,
    "commits": commits,
    "long-run": long_run,
    "rounds": rounds,
    "conversations": conversations,
    "backlog": backlog,
    "claims": claims,
    "memory": memory,
    "start-up": start_up,
    "reaction": reaction,
    "takeover": takeover,
    "postgres": postgres,
    "postgres-peers": against_peers,
    "postgres-delayed": delayed,
    "round-trips": round_trips,
    "server-work": server_work,
}
NAMES = (*MEASUREMENTS, "faults")
NEED_PEERS = {
    "sequential",
    "in-flight",
    "long-run",
    "openai",
    "calls",
    "postgres-peers",
    "postgres-delayed",
    "faults",
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", action="append", choices=NAMES, help="may be repeated")
    add("--quick", action="store_true", help="tiny sizes, to check the harness")
    add("--waiting", type=int, help="runs in the large backlog; 1000000 needs about 4 GB of disk")
    add("--peers", type=Path, default=HERE.parent / ".venv-peers", help="the peers' environment")
    add("--dir", type=Path, default=HERE.parent, help="for the SQLite files; not a RAM disk")
    options = parser.parse_args()
    options.only = options.only or NAMES
    options.sizes = QUICK if options.quick else Sizes()
    if options.waiting is not None:
        if options.waiting <= options.sizes.few_waiting:
            parser.error(f"--waiting must be above {options.sizes.few_waiting}")
        options.sizes = replace(options.sizes, many_waiting=options.waiting)
    if not options.dir.is_dir():
        parser.error(f"--dir: {options.dir} is not a directory")
    if NEED_PEERS.intersection(options.only) and not (options.peers / "bin/python").exists():
        parser.error(f"there is no environment at {options.peers}. Use `make bench`, or --peers")
    return options


@contextmanager
def step(name: str, failed: list[str]) -> Iterator[None]:
    """Show progress, and keep one failure from costing the other figures."""
    print(f"{name}...", end=" ", file=sys.stderr, flush=True)
    began = time.perf_counter()
    try:
        yield
    except Exception:
        traceback.print_exc()
        failed.append(name)
    print(f"{time.perf_counter() - began:.0f} s", file=sys.stderr)


def main() -> int:
    options = parse()
    rows: list[Row] = []
    failed: list[str] = []
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=options.dir) as scratch:
        plan = Plan(options.sizes, Path(scratch).resolve(), options.peers.absolute())
        parts = [machine.describe(plan)]
        for name, measure in MEASUREMENTS.items():
            if name in options.only:
                with step(name, failed):
                    rows.extend(measure(plan))
        if options.quick:
            parts.append("A quick run: the sizes are too small to judge by.")
        if rows:
            parts.append(markdown(("Work", "Figure", "Detail"), rows))
        if "faults" in options.only:
            with step("faults", failed):
                parts.append(faults(plan))
    if failed:
        parts.append(f"**Failed to run: {', '.join(failed)}.**")
    print("\n\n".join(parts))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
