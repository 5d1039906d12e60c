"""Runs each step of a program in a process of its own, with a fault if one is asked for."""

import importlib
import multiprocessing
import os
import signal
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from purra_interaction import SqliteClarification
from purra_interaction.runtime.executor import takeover
from tests.support.processes import PATIENCE

FORK = multiprocessing.get_context("fork")
KILLED, MODEL_FAILED = "(killed)", "(the model failed)"


class Call(NamedTuple):
    id: str
    name: str
    arguments: dict


class ModelDown(Exception):
    pass


@dataclass
class World:
    """All that is outside a program: the store, the bank and the model."""

    folder: Path
    orders: tuple
    fault: str | None
    store: SqliteClarification = None

    def pay(self, order, euros):
        with (self.folder / "ledger").open("a") as ledger:
            ledger.write(f"{order}\n")
        if self.fault == KILLED:
            os.kill(os.getpid(), signal.SIGKILL)
        return f"paid {order}"

    def reply(self, results):
        """Given the text of each tool result so far, the next call or the last words.

        Every call has the same id, as with some providers.
        """
        if results and self.fault == MODEL_FAILED:
            raise ModelDown
        if len(results) < len(self.orders):
            return Call("call_0", "refund", {"order": self.orders[len(results)], "euros": 250})
        return ", ".join(results)


def serve(line, name):
    """Import the program once, as that is slow, and fork for each step."""
    program = importlib.import_module(f"tests.frameworks.programs.{name}")
    takeover._GRACE = 0
    while True:
        step, world, count = line.recv()
        line.send(_at_once(getattr(program, step), world, count))


def _at_once(step, world, count):
    barrier, pipes = FORK.Barrier(count), [FORK.Pipe() for _ in range(count)]
    children = [FORK.Process(target=_act, args=(step, world, barrier, end)) for _, end in pipes]
    for child in children:
        child.start()
    for child in children:
        child.join()
    return [
        ours.recv() if ours.poll() else KILLED if child.exitcode == -signal.SIGKILL else "(hung)"
        for child, (ours, _) in zip(children, pipes, strict=True)
    ]


def _act(step, world, barrier, line):
    signal.alarm(PATIENCE)
    lease = {"lease": 0.5} if world.fault == KILLED else {}
    world.store = SqliteClarification(world.folder / "purra.db", **lease)
    call = world.store.call

    async def call_together(*args, **kwargs):
        """So that every process has loaded the paused state before any goes on."""
        world.store.call = call
        barrier.wait(PATIENCE)
        return await call(*args, **kwargs)

    world.store.call = call_together
    try:
        line.send(step(world))
    except ModelDown:
        line.send(MODEL_FAILED)
    except BaseException:
        line.send(traceback.format_exc())
    os._exit(0)
