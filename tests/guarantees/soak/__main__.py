"""Run workers and answerers on one database under random signals and faults, then audit it.

The seed fixes the answers and the dice behind the signals, not what the OS schedules between them.
"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

import anyio

from purra_interaction import Worker
from tests.guarantees.soak import actors
from tests.guarantees.soak.audit import Audit
from tests.guarantees.soak.chaos import Crew
from tests.guarantees.soak.world import World

_STUCK_AFTER = 30  # seconds with no signal sent and no run completed


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def parse(argv):
    parser = argparse.ArgumentParser(prog="python -m tests.guarantees.soak", description=__doc__)
    parser.add_argument("--db", help="a path or URL; the soak adds scopes (default: a new file)")
    for name, default in {"workers": 4, "answerers": 2, "runs": 500, "kills": 500}.items():
        parser.add_argument(f"--{name}", type=positive, default=default, help=f"default: {default}")
    parser.add_argument(
        "--faults",
        type=int,
        help="stalled writers, and full disks (SQLite) or lost connections (PostgreSQL); "
        "default: one for every 25 kills",
    )
    parser.add_argument("--seed", type=int, default=1, help="default: 1")
    options = parser.parse_args(argv)
    if options.faults is None:
        options.faults = options.kills // 25
    return options


async def warm_up(world):
    """One undisturbed run, so that each fork starts with its imports done and its SQL compiled."""
    async with world.open() as store:
        await world.agent.submit("0", key="0", store=store)
        for _ in range(3):
            await Worker(world.agent, store).run_until_idle()
            for request in await store.list_pending("waiting"):
                await actors.settle(world, store, request, "answerer")
        await store.list_runs("failed")


def await_completion(store, crew, runs):
    completed, stuck_at = 0, time.monotonic() + _STUCK_AFTER
    while completed < runs and time.monotonic() < stuck_at:
        crew.dispel_doubt()
        time.sleep(0.2)
        if (count := len(store.sync.list_runs("completed", limit=runs))) > completed:
            completed, stuck_at = count, time.monotonic() + _STUCK_AFTER


def main(argv=None):
    options, folder = parse(argv), Path(tempfile.mkdtemp(prefix="purra-soak-"))
    db = options.db or str(folder / "soak.db")
    anyio.run(warm_up, World(db, f"{folder.name}-warm-up", folder / "warm-up", options.seed))
    world = World(db, folder.name, folder / "records", options.seed)
    print(
        f"{options.runs} runs, {options.workers} workers, {options.answerers} answerers, "
        f"{options.kills} kills, {options.faults} faults, seed {options.seed}",
        flush=True,
    )

    began, crew = time.monotonic(), Crew(world, options.workers, options.answerers)
    store = world.open()
    with store.sync:
        try:
            crew.torment(store, options.kills, options.faults, options.runs)
            calmed = time.monotonic()
            await_completion(store, crew, options.runs)
        finally:
            crew.disband()
        times = {
            "seconds of signals": calmed - began,
            "seconds to finish": time.monotonic() - calmed,
        }
        audit = Audit(world, store, crew.absences)
        anyio.run(audit.everything, options.runs)

    violations = crew.violations + audit.violations
    figures = {**crew.figures, **audit.figures, **times, "violations": len(violations)}
    for name, figure in figures.items():
        print(f"{name:32}{round(figure, 1):>8}")
    if violations:
        print(*violations, f"The records and the logs are in {folder}", sep="\n", file=sys.stderr)
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
