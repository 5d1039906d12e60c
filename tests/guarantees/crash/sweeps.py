"""Harm a story at its first point, then at its second, and so on until it ends unharmed."""

import gc
import itertools
import os
import signal
from contextlib import contextmanager
from multiprocessing import get_context
from unittest.mock import patch

import anyio

from purra_interaction.base.times import moment
from purra_interaction.runtime import watcher
from purra_interaction.runtime.executor import runner
from purra_interaction.runtime.follow import waiting
from tests.guarantees.crash import backend
from tests.guarantees.crash.checks import Ending, check_ending, check_stored
from tests.guarantees.crash.person import Person
from tests.guarantees.crash.stories import STORIES
from tests.support.processes import PATIENCE, Child, preload

preload(__name__)

RUNNER_TRIES = len(runner._RETRY_PAUSES) + 1


_unharmed = {}


def unharmed(name, new_world):
    """The story's ending when nothing goes wrong, and the points that it passes."""
    key = name, new_world.kind
    if key not in _unharmed:
        points = []
        ending = anyio.run(_tell, name, new_world(), points.append)
        check_ending(STORIES[name], ending, ending)
        _unharmed[key] = ending, points
    return _unharmed[key]


def kills(name, new_world, nursery, after=None):
    """The checked ending after a kill at each point.

    With `after`, a first process is killed at that point, and the sweep is of its successor.
    """

    def harmed(n):
        world = new_world()
        if after:
            assert nursery.killed(name, world, after)
        return anyio.run(_tell, name, world) if nursery.killed(name, world, n) else None

    return _sweep(name, new_world, harmed)


def failing_writes(name, new_world, side, length=1, error=backend.write_error):
    """The checked ending after `length` commits in a row fail on this side, from each commit on."""

    def harmed(n):
        world, commits = new_world(), itertools.count(1)

        def point(passed):
            if passed == "after commit":
                world.note("committed")
            if passed == f"{side} commit" and n <= next(commits) < n + length:
                world.note("harm", point=passed)
                raise error(world.db)

        ending = anyio.run(_tell, name, world, point)
        return ending if ending.harm else None

    return _sweep(name, new_world, harmed)


def _sweep(name, new_world, harmed):
    expected, _ = unharmed(name, new_world)
    endings = []
    while True:
        n = len(endings) + 1
        try:
            if (ending := harmed(n)) is None:
                return endings
            check_ending(STORIES[name], ending, expected)
        except Exception as error:
            error.add_note(f"The story {name} was harmed at point {n}.")
            raise
        endings.append(ending)


class Nursery:
    """Forks victims from a process that has told a story, which builds what is built lazily.

    `tell(name, world, point)` tells the story of that name. By default, it is one of `STORIES`.
    """

    def __init__(self, world, first="payment", tell=None):
        self._child = Child(_breed, tell or _tell, first, world)
        assert self._child.hear() == "ready"

    def killed(self, name, world, at):
        """Tell the story in a process that dies at a point, by name or number, if it gets there."""
        self._child.line.send((name, world, at))
        status = self._child.hear()
        assert status in (0, -signal.SIGKILL), "the victim failed: see its traceback"
        world.outwait_lease()
        return status != 0

    def close(self):
        self._child.kill()


def _breed(line, tell, first, world):
    anyio.run(tell, first, world)
    gc.freeze()  # or each victim's collector would copy the pages that it shares
    line.send("ready")
    while True:
        victim = get_context("fork").Process(target=_live, args=(tell, *line.recv()))
        victim.start()
        victim.join()
        line.send(victim.exitcode)


def _live(tell, name, world, at):
    numbers = itertools.count(1)

    def point(passed):
        if at in (next(numbers), passed):
            world.note("harm", point=passed)
            os.kill(os.getpid(), signal.SIGKILL)

    anyio.run(tell, name, world, point)


async def _tell(name, world, point=lambda passed: None):
    """Take the story from wherever it stands to its end, in a fresh store."""
    story = STORIES[name]
    with (
        _no_waiting(story),
        _skipping_to_retries(world.clock),
        backend.around_commits(world.db, point),
        anyio.fail_after(PATIENCE),
    ):
        async with world.open() as store:
            before = await check_stored(world, store) if world.facts("harm") else []
            person = Person(story, world, store, point)
            result = await person.see_it_through()
            events = await check_stored(world, store)
            assert events[: len(before)] == before, "history was rewritten"
            assert await store.list_pending() == []
            return Ending(world, await person.cast.run.info(), events, result)


@contextmanager
def _no_waiting(story):
    """Retries, and the tick on which streamed text is stored, go by real time."""
    pauses, tick = (0,) * (RUNNER_TRIES - 1), 0.01 if story.streams else watcher.TICK
    with (
        patch.object(runner, "_RETRY_PAUSES", pauses),
        patch.object(watcher, "TICK", tick),
        backend.alone(),
    ):
        yield


def _skipping_to_retries(clock):
    """Move the clock when a caller begins to wait for a parked run.

    A task that polled for that would race to store the timer, and vary the number of commits.
    """
    follow = waiting._follow

    async def skip(backend, snapshot, *args, **kwargs):
        if (retry_at := moment(snapshot.tree.retry_at)) and retry_at > clock():
            clock.advance(retry_at - clock())
        await follow(backend, snapshot, *args, **kwargs)

    return patch.object(waiting, "_follow", skip)
