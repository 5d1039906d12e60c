"""Executing one run until it ends or waits, or until Ctrl-C stops it."""

import sys
from concurrent.futures import wait
from contextlib import redirect_stdout, suppress

from purra_interaction.api.run import Run
from purra_interaction.cli import exits
from purra_interaction.cli.output.live import Live
from purra_interaction.cli.process.loop_thread import LoopThread
from purra_interaction.cli.process.shutdown import leave_now
from purra_interaction.concurrency.shared_loop import LONGEST_SLEEP
from purra_interaction.errors import WaitTimeout

WIND_DOWN_TIME = 2.0  # seconds, for the executor to notice a stop


class Execution:
    def __init__(self, run: Run, live: Live | None) -> None:
        self._run, self._live = run, live
        self._thread = LoopThread("purra-run", self._stream)

    def output(self) -> str:
        """Execute the run, and return or raise as `result` does."""
        with redirect_stdout(sys.stderr):  # keep the app's prints out of the result
            self._thread.start()
            while not wait([self._thread.outcome], LONGEST_SLEEP).done:
                pass
        return self._thread.outcome.result()

    def stop(self, by: str) -> None:
        # Store a stop. Cancelling the task would leave the run ready, and a worker would resume it.
        with redirect_stdout(sys.stderr):
            self._run.sync.stop(by=by)
            if self._thread.is_alive():
                wait([self._thread.outcome], WIND_DOWN_TIME)

    def abandon(self) -> None:
        """End the process if the executor hangs, since closing the store would wait for it."""
        if self._thread.is_alive() and not self._thread.outcome.done():
            leave_now(exits.INTERRUPTED)

    async def _stream(self) -> str:
        past = await self._run.events()
        if self._live:
            for event in past:
                self._live.recall(event)
        seen = past[-1].seq
        while True:
            async with self._run.stream(seen) as events:
                async for event in events:
                    if self._live:
                        self._live.show(event)
                    seen = event.seq
            with suppress(WaitTimeout):  # it was answered as soon as it had paused
                return (await self._run.wait(0)).output
