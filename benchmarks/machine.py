"""The versions and hardware that a run's figures belong to."""

import os
import platform
import sqlite3
import statistics
import subprocess
import time
from importlib.metadata import version
from pathlib import Path

from plan import HERE, Plan
from report import ms

VERSIONS = """
import importlib.metadata, platform, sqlite3, sys
print(*(f"{name} {importlib.metadata.version(name)}" for name in sys.argv[1:]), sep=", ", end="")
print(f"; Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}")
"""


def output(*command: str | Path) -> str:
    try:
        done = subprocess.run(command, cwd=HERE, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
    return done.stdout.strip()


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def flush_time(folder: Path) -> float:
    times = []
    with (folder / "flush").open("wb", buffering=0) as file:
        for _ in range(50):
            file.write(bytes(4096))
            began = time.perf_counter()
            os.fsync(file.fileno())
            times.append(time.perf_counter() - began)
    return statistics.median(times)


def describe(plan: Plan) -> str:
    pins = (HERE / "requirements.txt").read_text().split()
    peers = output(plan.peers_python, "-c", VERSIONS, *(pin.partition("==")[0] for pin in pins))
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    disk = output("df", "--output=fstype", plan.scratch).split()[-1]
    return (
        f"- Machine: {processor()}, {len(os.sched_getaffinity(0))} cores, {memory:.0f} GiB, "
        f"{platform.system()} {platform.release()}; load {os.getloadavg()[0]:.1f} at the start\n"
        f"- Disk: {disk}; appending 4 KiB and flushing takes {ms(flush_time(plan.scratch))}\n"
        f"- purra-interaction {version('purra-interaction')} "
        f"({output('git', 'describe', '--always', '--dirty')}); "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}\n"
        f"- Peers: {peers}"
    )
