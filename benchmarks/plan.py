"""How big a run is, and where it happens."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Sizes:
    """The defaults are for a full run, in about 15 minutes on two cores."""

    turns: int = 3  # of each short measurement; the median is reported
    cycles: int = 50  # for a peer
    in_flight_cycles: int = 128  # for a peer
    our_multiple: int = 8  # we do this many times a peer's cycles, to be timed for about as long
    rounds: int = 1_000  # also measured at ten times this
    few_waiting: int = 1_000
    many_waiting: int = 100_000
    samples: int = 100  # of each operation beside the waiting runs
    scans: int = 15  # of each operation that goes through them all
    idle_seconds: float = 5
    worker_cycles: int = 2_000  # also measured at ten times this
    answers: int = 200
    foreign_runs: int = 50_000  # ready, of a preset that the worker lacks
    ready_runs: int = 5_000  # of a stale revision, or of a large scope
    claimed_runs: int = 200  # timed beside those, at each start of a worker
    early_turn: int = 100  # of a conversation
    late_turn: int = 1_000
    turn_samples: int = (
        42  # timed just before each of those through agent.run, and after by a worker
    )
    postgres_cycles: int = 200
    delayed_cycles: int = 8  # for a peer, one at a time, with a delay on the way to PostgreSQL


QUICK = Sizes(
    turns=1,
    cycles=5,
    in_flight_cycles=16,
    our_multiple=4,
    rounds=20,
    few_waiting=100,
    many_waiting=1_000,
    samples=5,
    scans=2,
    idle_seconds=0.5,
    worker_cycles=10,
    answers=10,
    foreign_runs=500,
    ready_runs=200,
    claimed_runs=3,
    early_turn=10,
    late_turn=20,
    turn_samples=3,
    postgres_cycles=16,
    delayed_cycles=2,
)


@dataclass(frozen=True)
class Plan:
    sizes: Sizes
    scratch: Path
    peers: Path  # the peers' virtual environment

    def new_database(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch)) / "bench.db"

    @property
    def peers_python(self) -> Path:
        return self.peers / "bin/python"

    def script(
        self,
        name: str,
        *arguments: object,
        timeout: float = 600,
        folder: Path = HERE,
        env: Mapping[str, str] | None = None,
    ) -> Any:
        """Run one of a folder's scripts in its library's environment, and read its JSON."""
        python = sys.executable if name.endswith(("purra", "floor")) else self.peers_python
        command = [str(word) for word in (python, folder / f"{name}.py", *arguments)]
        env = {**os.environ, **(env or {})}
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, env=env)
        if done.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
        return json.loads(done.stdout)


@contextmanager
def serving(name: str, *arguments: object) -> Iterator[int]:
    """Run one of this folder's servers. It prints its port, and ends when its input closes."""
    command = [str(word) for word in (sys.executable, HERE / f"{name}.py", *arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        yield int(server.stdout.readline())
