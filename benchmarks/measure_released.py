"""Today's code against the first release, which is timed by its own benchmark script."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from common import IN_FLIGHT, check
from measure_peers import SET_UPS
from plan import HERE, Plan
from race import US, Report, race, speed, timed
from report import Row

COMMIT = "ae13bf366ac96169ee35100208c12db8aced0c15"
RELEASED = "0.1.0"


def unpack(folder: Path) -> bool:
    """False if there is no git, or it lacks the commit, as a shallow clone does."""
    command = ["git", "archive", COMMIT]
    try:
        archive = subprocess.run(command, cwd=HERE.parent, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return False
    folder.mkdir()
    subprocess.run(["tar", "-x"], cwd=folder, input=archive, check=True)
    return True


def against_released(plan: Plan) -> Iterator[Row]:
    folder = plan.scratch / "released"
    if not unpack(folder):
        reason = f"it needs a git clone that holds {COMMIT[:7]}. Try `git fetch --unshallow`"
        yield Row(f"Against {RELEASED}", "skipped", reason)
        return
    theirs = {"folder": folder / "benchmarks", "env": {"PYTHONPATH": str(folder)}}
    where = [sys.executable, "-c", "import purra_interaction as p; print(p.__file__)"]
    found = subprocess.check_output(where, cwd=theirs["folder"], env=theirs["env"], text=True)
    check(found.startswith(str(folder)), f"the release's script would import {found}")

    def row(work: str, scenario: str, n: int) -> Row:
        def turn(name: str) -> Report:
            return timed(plan, SET_UPS[US], scenario, n, **({} if name == US else theirs))

        return speed(f"{work}, against {RELEASED}", race(plan, (US, RELEASED), turn))

    multiple = plan.sizes.our_multiple // 2
    yield row("Sequential cycles", "cycle", plan.sizes.cycles * multiple)
    yield row(f"{IN_FLIGHT} in flight", "concurrent", plan.sizes.in_flight_cycles * multiple)
