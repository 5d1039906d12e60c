"""A throwaway PostgreSQL server, with its default durability, for the rows that need one."""

import os
import sys
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import psycopg
from machine import output
from plan import HERE, Plan
from report import Row

sys.path.append(str(HERE.parent))  # the tests' own server and proxy are used

Measurement = Callable[[Plan], Iterator[Row]]


class Server:
    def __init__(self, cluster: Any) -> None:
        self.port: int = cluster.port
        self._url: str = cluster.url
        self._numbers = count()
        self._pid = (cluster.folder / "data/postmaster.pid").read_text().split()[0]
        version = output(cluster.programs / "postgres", "--version")
        self.version = version.removeprefix("postgres (PostgreSQL) ")

    def new_database(self, port: int | None = None) -> str:
        """The URL of an empty database. `port` is that of a relay to reach it through."""
        name = f"bench_{next(self._numbers)}"
        with psycopg.connect(self._url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url.replace(f":{self.port}/postgres", f":{port or self.port}/{name}")

    def cpu(self) -> float:
        """Seconds used so far by all of its processes, with those that have ended."""
        children = Path(f"/proc/{self._pid}/task/{self._pid}/children").read_text().split()
        stats = [Path(f"/proc/{pid}/stat").read_text() for pid in (self._pid, *children)]
        ticks = [int(field) for stat in stats for field in stat.rpartition(")")[2].split()[11:15]]
        return sum(ticks) / os.sysconf("SC_CLK_TCK")


def needs_postgres(work: str) -> Callable[[Callable[[Plan, Server], Iterator[Row]]], Measurement]:
    """Give a measurement a server of its own, or report `work` as skipped."""
    from tests.support.postgres_server import MISSING, Cluster, find_programs

    def decorate(measure: Callable[[Plan, Server], Iterator[Row]]) -> Measurement:
        def with_server(plan: Plan) -> Iterator[Row]:
            if not find_programs():
                yield Row(work, "skipped", MISSING)
                return
            with Cluster(max_connections=200) as cluster:  # each worker has a pool of its own
                yield from measure(plan, Server(cluster))

        return with_server

    return decorate
