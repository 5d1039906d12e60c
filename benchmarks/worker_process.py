"""A worker in a process of its own, and the handle by which a measurement drives it.

It prints one line of JSON when it is ready, and one for each thing that it is asked. Times are by
`time.monotonic`, which all of a machine's processes share.
"""

import asyncio
import json
import select
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from common import check, process_status
from peer_purra import make_agent, model

from purra_interaction import ModelRequest, Reply, Worker, open_store

PATIENCE = 120  # seconds
AFTER_THE_ANSWER = 5  # messages: the prompt, a tool round, the question and its answer

# serve: work until killed. announce: also say when the model is called with an answer.
# hang: announce, and never reply to that call. drain: work until idle, once for each line of input.
Mode = Literal["serve", "announce", "hang", "drain"]


class Status(NamedTuple):
    at: float
    cpu: float
    rss_mb: float
    threads: int


class WorkerProcess:
    def __init__(self, db: Path | str, mode: Mode = "serve") -> None:
        command = [sys.executable, __file__, str(db), mode]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0)

    def __enter__(self) -> Self:
        try:
            self.hear()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self.process:
            self.process.kill()

    def hear(self) -> Any:
        ready, _, _ = select.select([self.process.stdout], [], [], PATIENCE)
        line = self.process.stdout.readline() if ready else b""
        check(bool(line), "the worker died or hung")
        return json.loads(line)

    def status(self) -> Status:
        self.process.send_signal(signal.SIGUSR1)
        return Status(*self.hear())

    def begin_to_drain(self) -> None:
        self.process.stdin.write(b"\n")


def say(value: object) -> None:
    print(json.dumps(value), flush=True)


def say_status() -> None:
    rss_mb = process_status("VmRSS") * 1024 / 1e6
    say(Status(time.monotonic(), time.process_time(), rss_mb, process_status("Threads")))


async def work(db: str, mode: str) -> None:
    async def announcing(request: ModelRequest) -> Reply:
        if len(request.messages) == AFTER_THE_ANSWER:
            say(time.monotonic())
            if mode == "hang":
                await asyncio.Event().wait()
        return await model(request)

    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, say_status)
    async with open_store(db) as store:
        worker = Worker(make_agent(store, announcing if mode in ("announce", "hang") else model))
        say("ready")
        if mode != "drain":
            await worker.run()
        while await asyncio.to_thread(sys.stdin.readline):
            await worker.run_until_idle()
            say("idle")


if __name__ == "__main__":
    asyncio.run(work(*sys.argv[1:]))
