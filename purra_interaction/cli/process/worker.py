"""A worker as a process: its store, its signals and its log."""

import logging
import math
import signal
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, redirect_stdout, suppress
from queue import Empty, SimpleQueue
from typing import Literal, Protocol

from purra_interaction.admin.inspect import identity_of, name_of
from purra_interaction.api.agent import Agent
from purra_interaction.api.store import ClarificationStore
from purra_interaction.api.worker import Worker
from purra_interaction.base.log import log
from purra_interaction.base.times import seconds
from purra_interaction.cli import exits
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.output.terminal import tell
from purra_interaction.cli.process.loop_thread import LoopThread
from purra_interaction.cli.process.shutdown import leave_now
from purra_interaction.concurrency.shared_loop import LONGEST_SLEEP
from purra_interaction.concurrency.tasks import background
from purra_interaction.concurrency.wakeups import finished
from purra_interaction.domain.types.people import ALL_SCOPES
from purra_interaction.errors import InvalidArgument
from purra_interaction.presentation import parsing

Ending = Literal["idle", "drained", "handed_back"]

CONCURRENCY, GRACE = 16, "30s"
HAND_BACK_TIME = 5.0  # seconds, to store that the leases are released


def open_for(cli: Invocation, agents: list[Agent], create: bool = True) -> ClarificationStore:
    """The store that a worker for these agents serves."""
    own = {identity_of(agent.store): agent.store for agent in agents if agent.store}
    if len(own) > 1 and cli.location is None:
        raise InvalidArgument(
            f"The agents use different databases ({', '.join(own)}). "
            "Start a worker for each, or name one with --db."
        )
    return cli.open(create=create, like=next(iter(own.values()), None), scope=ALL_SCOPES)


def grace_of(typed: str) -> float:
    return seconds("--grace", parsing.seconds("--grace", typed)) or 0


class Service(Protocol):
    """A `Worker`, or another thing that executes calls and is stopped as one is."""

    async def run(self) -> None: ...

    async def stop(self, grace: float, /) -> None: ...


class WorkerProcess:
    """Runs a worker until it is idle, or until a signal stops it."""

    def __init__(self, worker: Service, until_idle: bool, grace: float) -> None:
        self._worker, self._until_idle, self._grace = worker, until_idle, grace
        self._drain: Future[None] = Future()
        self._quit: Future[None] = Future()
        self._thread = LoopThread("purra-worker", self._run)
        self._wakeups: SimpleQueue[object] = SimpleQueue()  # safe to fill from a signal handler

    def work(self, store: ClarificationStore) -> Ending:
        with logging_to_stderr(), redirect_stdout(sys.stderr):
            return self._work(store)

    def _work(self, store: ClarificationStore) -> Ending:
        scope = "every scope" if store.scope is ALL_SCOPES else f"the scope {store.scope}"
        with self._catching_signals():
            log.info("Using %s of %s", scope, name_of(store))
            self._thread.outcome.add_done_callback(self._wakeups.put)
            self._thread.start()
            if self._ends(math.inf):
                return "idle"
            log.info("Calls have %g s to finish. Signal again to stop at once", self._grace)
            self._drain.set_result(None)
            if self._ends(self._grace + HAND_BACK_TIME):
                return "drained"
            log.info("Handing the runs back now")
            self._quit.set_result(None)
            deadline = time.monotonic() + HAND_BACK_TIME
            while (left := deadline - time.monotonic()) > 0:
                if self._ends(left):
                    return "handed_back"
        log.error("A tool or the storage hangs. The next worker recovers as after a crash")
        return leave_now(exits.FAILED)

    def _ends(self, within: float) -> bool:
        """Wait for the worker to end, a signal or the timeout, and return whether it ended.

        If the worker raised an error, this raises it.
        """
        deadline = time.monotonic() + within
        while (left := deadline - time.monotonic()) > 0:
            with suppress(Empty):
                self._wakeups.get(timeout=min(left, LONGEST_SLEEP))
                break
        return self._thread.outcome.done() and self._thread.outcome.result() is None

    async def _run(self) -> None:
        async def drain() -> None:
            await finished(self._drain)
            await self._worker.stop(self._grace)

        async def hand_back() -> None:
            await finished(self._quit)
            tasks.cancel_scope.cancel()

        async with background() as tasks:
            tasks.start_soon(drain)
            tasks.start_soon(hand_back)
            if self._until_idle and isinstance(self._worker, Worker):
                await self._worker.run_until_idle()
            else:
                await self._worker.run()

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        before = {
            number: signal.signal(number, lambda number, _: self._wakeups.put(number))
            for number in (signal.SIGTERM, signal.SIGINT)
        }
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        # Later lines are indented, so that a tool's error cannot pass for another record.
        text = self.format(record).replace("\n", "\n    ")
        with suppress(OSError):  # a full disk under the log must not fail a run
            tell(f"{at} {record.levelname:<7} {text}")


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    """Send the library's log to stderr only. The app's root handler would repeat it unescaped."""
    handler, level, propagate = _Stderr(), log.level, log.propagate
    others, log.handlers = log.handlers, [handler]
    log.setLevel(level or logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.handlers = others
        log.setLevel(level)
        log.propagate = propagate
