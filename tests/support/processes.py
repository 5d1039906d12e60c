"""Child processes, forked from a warm server."""

import gc
import multiprocessing
import os
import signal
import time
import traceback
from contextlib import suppress

PATIENCE = 60  # seconds; only a failing test waits this long

# Forked from a clean server that has done the imports, which would cost each child a second.
processes = multiprocessing.get_context("forkserver")
_preloaded = []


def preload(*modules):
    """Have the server import these too. Call it on import, before the first child starts."""
    _preloaded.extend(modules)
    processes.set_forkserver_preload(_preloaded)


preload(__name__, "tests.support", "purra_interaction.storage.engine.postgres.database")


class Child:
    """Runs `function(line, *args)` in a process. `line` is a pipe to the test."""

    def __init__(self, function, *args):
        self.line, theirs = processes.Pipe()
        self.process = processes.Process(target=_main, args=(function, theirs, args))
        self.process.start()
        theirs.close()

    def hear(self):
        """The next thing that the child sends. The last is what its function returns."""
        assert self.line.poll(PATIENCE), "the child hangs"
        heard = self.line.recv()
        if isinstance(heard, ChildProcessError):
            raise heard
        return heard

    def thaw(self):
        """Wake it until it speaks, as a SIGCONT that comes before its SIGSTOP is lost."""
        with suppress(ProcessLookupError):
            until(lambda: os.kill(self.process.pid, signal.SIGCONT) or self.line.poll())

    def kill(self):
        self.process.kill()
        self.process.join()


def _main(function, line, args):
    gc.freeze()  # or its collector would copy the pages that it shares with the server
    try:
        line.send(function(line, *args))
    except BaseException:
        line.send(ChildProcessError(traceback.format_exc()))


def start_together(children):
    """Release children that are in `await_start`."""
    for child in children:
        assert child.hear() == "ready"
    for child in children:
        child.line.send("go")


def await_start(line):
    line.send("ready")
    line.recv()


def until(condition):
    end = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.005)
