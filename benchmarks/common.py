"""The workload, scenarios and command line shared by every peer benchmark.

One cycle: user message, `rounds` tool rounds, a question (durable pause), the
answer, one more tool round, final text. The model is scripted and instant.
"""

import argparse
import asyncio
import json
import os
import sqlite3
import statistics
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Literal, ParamSpec, TypeVar

# The peers read these on first use: no tracing, banners or update checks.
os.environ.update(
    LANGSMITH_TRACING="false",
    LANGSMITH_TRACING_V2="false",
    LANGCHAIN_TRACING_V2="false",
    OPENAI_AGENTS_DISABLE_TRACING="true",
    PYDANTIC_AI_NO_BANNER="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
    DBOS__CLOUD="false",
    DO_NOT_TRACK="1",
)

USER_MESSAGE = "u" * 200
TOOL_RESULT = "r" * 1024
QUESTION = "Shall I go ahead?"
MODEL, API_KEY = "bench", "unused"  # for openai_server.py
TOOLS = [  # as OpenAI's API takes them, for the peers that do not make them from functions
    {
        "type": "function",
        "function": {"name": name, "parameters": {"type": "object", "properties": properties}},
    }
    for name, properties in (("work", {}), ("ask", {"question": {"type": "string"}}))
]
IN_FLIGHT = 64
WARM_UP = 10  # cycles
PAGE = 50
IDLE_SECONDS = 2.0

P = ParamSpec("P")
T = TypeVar("T")
Move = Literal["work", "ask", "final"]
Report = dict[str, object]
Pragmas = tuple[str, int] | None  # SQLite's journal_mode and synchronous; None on PostgreSQL


def check(condition: bool, message: str) -> None:
    """Like `assert`, but survives `python -O`."""
    if not condition:
        raise AssertionError(message)


class Script:
    """The scripted model and the no-op tool, with call counts."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.served = False  # whether the model is in a server, where its calls are not counted
        self.reset(1)

    def reset(self, rounds: int) -> None:
        self.rounds = rounds
        self.model_calls = 0
        self.tool_calls = 0

    def model(self, results: Sequence[str]) -> tuple[Move, str]:
        """Choose the next move from the tool results the peer showed the model."""
        with self._lock:
            self.model_calls += 1
        if len(results) == self.rounds:
            return "ask", QUESTION
        if len(results) < self.rounds + 2:
            return "work", ""
        check(results.count(TOOL_RESULT) == self.rounds + 1, "history was lost")
        return "final", f"done:{results[self.rounds]}"

    def tool(self) -> str:
        with self._lock:
            self.tool_calls += 1
        return TOOL_RESULT

    def verify(self, paused: int, finished: int) -> None:
        model = paused * (self.rounds + 1) + finished * 2
        tool = paused * self.rounds + finished
        check(
            self.served or self.model_calls == model, f"model calls {self.model_calls} != {model}"
        )
        check(self.tool_calls == tool, f"tool calls {self.tool_calls} != {tool}")


SCRIPT = Script()


class Peer(ABC):
    """One library under test, storing everything in the file `db`, or where --postgres says."""

    def __init__(self, db: Path, options: argparse.Namespace) -> None:
        self.db = db
        self.options = options
        self._threads = ThreadPoolExecutor(IN_FLIGHT)

    async def blocking(self, fn: Callable[P, T], *a: P.args, **kw: P.kwargs) -> T:
        """Call a synchronous API: inline, or on a thread if runs must overlap."""
        if self.options.scenario != "concurrent":
            return fn(*a, **kw)
        return await asyncio.wrap_future(self._threads.submit(fn, *a, **kw))

    @abstractmethod
    async def open(self) -> Pragmas:
        """Set up; return the settings of the peer's own connection."""

    @abstractmethod
    async def start(self, run_id: str) -> str:
        """Run until durably paused; return the question."""

    @abstractmethod
    async def resume(self, run_id: str, answer: str) -> str:
        """Deliver the answer and run to the end; return the final text."""

    @abstractmethod
    async def pending(self, limit: int) -> list[tuple[str, str]]:
        """Return (run id, question) for the oldest paused runs."""

    async def call_each(self, keys: list[str]) -> list[object]:
        """Call the tool durably, with no model, once for each key in turn."""
        raise NotImplementedError

    @abstractmethod
    async def close(self) -> None:
        """Release the database."""


def pragmas(conn: sqlite3.Connection) -> tuple[str, int]:
    return (
        conn.execute("PRAGMA journal_mode").fetchone()[0],
        conn.execute("PRAGMA synchronous").fetchone()[0],
    )


class RowPeer(Peer):
    """For peers with no store of their own: one hand-written row per run."""

    async def open(self) -> tuple[str, int]:
        self.conn = sqlite3.connect(self.db, isolation_level=None)
        self.conn.executescript("""
            PRAGMA journal_mode=WAL;
            PRAGMA synchronous=FULL;
            CREATE TABLE runs (id TEXT PRIMARY KEY, question TEXT, asked REAL, state);
            CREATE INDEX waiting ON runs (asked) WHERE question IS NOT NULL;
        """)
        return pragmas(self.conn)

    def save(self, run_id: str, question: str | None, state: str | bytes) -> None:
        self.conn.execute(
            "INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)",
            (run_id, question, time.time(), state),
        )

    def load(self, run_id: str) -> str:
        query = "SELECT CAST(state AS TEXT) FROM runs WHERE id = ?"
        return str(self.conn.execute(query, (run_id,)).fetchone()[0])

    async def pending(self, limit: int) -> list[tuple[str, str]]:
        return self.conn.execute(
            "SELECT id, question FROM runs WHERE question IS NOT NULL ORDER BY asked LIMIT ?",
            (limit,),
        ).fetchall()

    async def close(self) -> None:
        self.conn.close()


def db_bytes(db: Path) -> int:
    """Size of the database with any write-ahead log folded in."""
    with closing(sqlite3.connect(db, timeout=30)) as conn:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(conn.execute(query).fetchone()[0])


def process_status(field: str) -> int:
    """Read one number from the Linux process status file."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(x.split()[1]) for x in lines if x.startswith(f"{field}:"))


async def pause(peer: Peer, run_id: str) -> float:
    began = time.perf_counter()
    check(await peer.start(run_id) == QUESTION, "the run did not pause")
    return time.perf_counter() - began


async def finish(peer: Peer, run_id: str) -> float:
    began = time.perf_counter()
    text = await peer.resume(run_id, f"yes-{run_id}")
    check(text == f"done:yes-{run_id}", f"the model missed the answer: {text!r}")
    return time.perf_counter() - began


def ms_p50(seconds: Sequence[float]) -> float:
    return round(statistics.median(seconds) * 1000, 3)


def run_ids(n: int) -> list[str]:
    return [f"run-{i:06}" for i in range(n)]


async def cycle(peer: Peer, n: int) -> Report:
    size, cpu, began = db_bytes(peer.db), time.process_time(), time.perf_counter()
    times = [(await pause(peer, r), await finish(peer, r)) for r in run_ids(n)]
    elapsed, cpu = time.perf_counter() - began, time.process_time() - cpu
    SCRIPT.verify(n, n)
    return {
        "cycles_per_s": round(n / elapsed, 1),
        "pause_ms_p50": ms_p50([t[0] for t in times]),
        "resume_ms_p50": ms_p50([t[1] for t in times]),
        "db_bytes_per_run": (db_bytes(peer.db) - size) // n,
        "cpu_ms_per_cycle": round(cpu * 1000 / n, 2),
    }


async def concurrent(peer: Peer, n: int) -> Report:
    todo = iter(run_ids(n))

    async def worker() -> None:
        for run_id in todo:
            await pause(peer, run_id)
            await finish(peer, run_id)

    cpu, began = time.process_time(), time.perf_counter()
    await asyncio.gather(*(worker() for _ in range(IN_FLIGHT)))
    elapsed, cpu = time.perf_counter() - began, time.process_time() - cpu
    SCRIPT.verify(n, n)
    return {"cycles_per_s": round(n / elapsed, 1), "cpu_ms_per_cycle": round(cpu * 1000 / n, 2)}


async def long(peer: Peer, n: int) -> Report:
    SCRIPT.reset(n)
    size = db_bytes(peer.db)
    to_pause = await pause(peer, "long")
    size = db_bytes(peer.db) - size
    to_end = await finish(peer, "long")
    SCRIPT.verify(1, 1)
    return {
        "total_s": round(to_pause, 3),  # start to pause; db_bytes is at the pause too
        "db_bytes": size,
        "resume_ms": ms_p50([to_end]),
    }


async def backlog(peer: Peer, n: int) -> Report:
    ids = run_ids(n)
    rss_before = process_status("VmRSS")
    fill = sum([await pause(peer, r) for r in ids])
    cpu = time.process_time()
    await asyncio.sleep(IDLE_SECONDS)
    cpu = time.process_time() - cpu
    rss, threads = process_status("VmRSS"), process_status("Threads")
    times = []
    for _ in range(3):
        began = time.perf_counter()
        page = await peer.pending(PAGE)
        times.append(time.perf_counter() - began)
        check(page == [(r, QUESTION) for r in ids[:PAGE]], "wrong pending list")
    await finish(peer, ids[0])
    SCRIPT.verify(n, 1)
    return {
        "list_ms": ms_p50(times),
        "rss_mb": round(rss / 1024, 1),
        "rss_growth_mb": round((rss - rss_before) / 1024, 1),
        "threads": threads,
        "idle_cpu_percent": round(100 * cpu / IDLE_SECONDS, 1),
        "fill_s": round(fill, 2),
    }


async def calls(peer: Peer, n: int) -> Report:
    began = time.perf_counter()
    results = await peer.call_each(run_ids(n))
    elapsed = time.perf_counter() - began
    check(results == [TOOL_RESULT] * n and SCRIPT.tool_calls == n, "not every call ran once")
    return {"cycles_per_s": round(n / elapsed, 1)}


SCENARIOS: dict[str, Callable[[Peer, int], Awaitable[Report]]] = {
    fn.__name__: fn for fn in (cycle, concurrent, long, backlog, calls)
}


async def warm_up(peer: Peer) -> None:
    """Fill caches and start threads and connections untimed: a peer does fewer cycles than we
    do, so they would weigh more on its figure."""

    async def once(run_id: str) -> None:
        await pause(peer, run_id)
        await finish(peer, run_id)

    if peer.options.scenario == "concurrent":
        await once("warm-up")
        await asyncio.gather(*(once(f"warm-up-{run_id}") for run_id in run_ids(IN_FLIGHT)))
    elif peer.options.scenario == "calls":
        await peer.call_each([f"warm-up-{key}" for key in run_ids(WARM_UP)])
    else:
        for number in range(WARM_UP):
            await once(f"warm-up-{number}")


async def measure(peer: Peer) -> Report:
    settings = await peer.open()
    try:
        await warm_up(peer)
        SCRIPT.reset(1)
        report = await SCENARIOS[peer.options.scenario](peer, peer.options.n)
    finally:
        await peer.close()
    if settings is None:
        return report
    journal_mode, synchronous = settings
    level = ("off", "normal", "full", "extra")[synchronous]
    return {**report, "journal_mode": journal_mode, "synchronous": level}


def main(
    name: str,
    variants: Mapping[str, Callable[[Path, argparse.Namespace], Peer]],
    parser: argparse.ArgumentParser | None = None,
) -> None:
    """Run one scenario and print one JSON line. The first variant is the default."""
    parser = parser or argparse.ArgumentParser()
    parser.add_argument("--scenario", choices=SCENARIOS, required=True)
    parser.add_argument("--n", type=int, required=True)
    parser.add_argument("--dir", type=Path, required=True, help="scratch directory")
    parser.add_argument("--variant", choices=variants, default=next(iter(variants)))
    parser.add_argument("--postgres", help="an empty database's URL, to use instead of SQLite")
    parser.add_argument("--openai", help="the base URL of openai_server.py, to use as the model")
    options = parser.parse_args()
    SCRIPT.served = bool(options.openai)
    if options.n < 1:
        parser.error("--n must be at least 1")
    options.dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.dir) as scratch:
        peer = variants[options.variant](Path(scratch).resolve() / "bench.db", options)
        report = asyncio.run(measure(peer))
        given = {k: v for k, v in vars(options).items() if k not in ("dir", "postgres")}
        print(json.dumps({"peer": name, **given, **report}), flush=True)
