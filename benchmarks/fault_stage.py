"""Three faults, and what a library must provide to be put through them.

Every step runs in a process of its own, forked from one that has only imported the library.
"""

import json
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from common import check

PATIENCE = 60  # seconds for one step
PAYMENT_TAKES = 0.5  # seconds, so that two resumes overlap
FORK = multiprocessing.get_context("fork")


class Seen(NamedTuple):
    """Where a step left the run."""

    state: str  # "waiting", "done" or "refused"
    text: str  # what it waits for, its output, or the error
    ticket: str = ""  # the library's name for what waits


class Call(NamedTuple):
    name: str  # "pay", which needs approval, or "ask"
    id: str


def script(story: str, results: Sequence[str]) -> Call | str:
    """The model. Its story is "pay" (one payment) or "ask" (two questions in turn)."""
    if len(results) < (1 if story == "pay" else 2):
        return Call(story, f"call-{uuid.uuid4().hex}")
    return ", ".join(results)


class Bank:
    """The world outside the library: a line in the ledger for each payment."""

    ledger = Path()
    fatal = False

    def pay(self, key: str) -> str:
        """`key` is what the library offers a receiver for dropping repeats. This one drops none."""
        with self.ledger.open("a") as file:
            file.write(f"{key}\n")
        return self.linger()

    def linger(self) -> str:
        if self.fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(PAYMENT_TAKES)
        return "paid"


BANK = Bank()


class Subject(ABC):
    """One set-up of one library, with one run, stored under `folder`."""

    name: ClassVar[str]

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @abstractmethod
    def open(self, process: int) -> None:
        """Start up. Processes that live at the same time have different numbers."""

    @abstractmethod
    def start(self, story: str) -> Seen:
        """Run to the first pause."""

    @abstractmethod
    def deliver(self, waiting: Seen, answer: str) -> Seen:
        """Answer or approve what was seen waiting, and go on."""

    def recover(self, waiting: Seen) -> Seen:
        """Go on after a crash."""
        return self.deliver(waiting, "yes")

    def payments(self) -> list[str]:
        return BANK.ledger.read_text().splitlines()


class SavedByHand(Subject):
    """For libraries with no store: the application saves the state at each pause."""

    claims = False  # whether the application also lets each pause be resumed only once

    def open(self, process: int) -> None:
        self.file = self.folder / "state.json"

    def save(self, state: str) -> None:
        draft = self.folder / f"draft-{os.getpid()}"
        draft.write_text(state)
        draft.replace(self.file)

    def load(self, waiting: Seen) -> str:
        if self.claims:
            try:
                (self.folder / waiting.ticket).touch(exist_ok=False)
            except FileExistsError:
                raise AlreadyClaimed from None
        return self.file.read_text()


class AlreadyClaimed(Exception):
    pass


def at_once(subject: Subject, step: Callable[[], Seen], processes: int) -> list[Seen | None]:
    """Take the step in new processes, all at the same moment. None stands for a SIGKILL."""
    barrier = FORK.Barrier(processes)
    reports = [subject.folder / f"seen-{uuid.uuid4().hex}" for _ in range(processes)]

    def act(number: int) -> None:
        signal.alarm(PATIENCE)
        subject.open(number)
        barrier.wait()
        try:
            seen = step()
        except Exception as error:
            print(f"{subject.name}: {error!r}", file=sys.stderr, flush=True)
            seen = Seen("refused", type(error).__name__)
        reports[number].write_text(json.dumps(seen))
        os._exit(0)  # a workflow that still waits would block a normal exit

    children = [FORK.Process(target=act, args=[number]) for number in range(processes)]
    for child in children:
        child.start()
    for child in children:
        child.join()
        check(child.exitcode in (0, -signal.SIGKILL), f"{subject.name}: exit {child.exitcode}")
    return [Seen(*json.loads(file.read_text())) if file.exists() else None for file in reports]


def alone(subject: Subject, step: Callable[[], Seen]) -> Seen:
    [seen] = at_once(subject, step, 1)
    assert seen, f"{subject.name} was killed"
    return seen


def begin(subject: Subject, story: str) -> Seen:
    waiting = alone(subject, lambda: subject.start(story))
    check(waiting.state == "waiting", f"{subject.name} did not pause: {waiting}")
    check(not subject.payments(), f"{subject.name} paid before it was approved")
    return waiting


def paid(subject: Subject) -> str:
    keys = subject.payments()
    if len(keys) == 1:
        return "paid once"
    return f"**paid {len(keys)} times**" + (" (same key)" if len(set(keys)) == 1 else "")


def told(seen: Seen) -> str:
    words = {"done": "finished", "waiting": "waits ({})", "refused": "refused ({})"}
    return words[seen.state].format(seen.text)


def killed(subject: Subject) -> str:
    waiting = begin(subject, "pay")

    def approve_and_die() -> Seen:
        BANK.fatal = True
        return subject.deliver(waiting, "yes")

    check(at_once(subject, approve_and_die, 1) == [None], f"{subject.name} was not killed")
    seen = alone(subject, lambda: subject.recover(waiting))
    return f"{paid(subject)}; {told(seen)}"


def resumed_twice(subject: Subject) -> str:
    waiting = begin(subject, "pay")
    both = at_once(subject, lambda: subject.deliver(waiting, "yes"), 2)
    one, other = sorted(told(seen) for seen in both if seen)
    return f"{paid(subject)}; " + (f"both {one}" if one == other else f"one {one}, one {other}")


def answered_twice(subject: Subject) -> str:
    first = begin(subject, "ask")
    second = alone(subject, lambda: subject.deliver(first, "A"))
    check(second.state == "waiting", f"{subject.name} did not ask again: {second}")
    repeat = alone(subject, lambda: subject.deliver(first, "A"))
    end = repeat if repeat.state == "done" else alone(subject, lambda: subject.deliver(second, "B"))
    if end[:2] == ("done", "A, B"):
        return f"repeat {told(repeat) if repeat.state == 'refused' else 'had no effect'}"
    check(end[:2] == ("done", "A, A"), f"{subject.name} ended as {end}")
    return "**repeat answered the second question**"


def main(*subjects: type[Subject]) -> None:
    """Print a JSON list with a row for each subject. The one argument is a scratch directory."""
    rows = []
    for subject in subjects:
        row = [subject.name]
        for fault in (killed, resumed_twice, answered_twice):
            with tempfile.TemporaryDirectory(dir=sys.argv[1]) as scratch:
                folder = Path(scratch).resolve()
                BANK.ledger = folder / "ledger"
                BANK.ledger.touch()
                row.append(fault(subject(folder)))
        rows.append(row)
    print(json.dumps(rows))
