"""Starting, killing and freezing the soak's processes."""

import logging
import multiprocessing
import os
import random
import signal
import threading
import time
from collections import Counter

import anyio

from tests.guarantees.soak import actors
from tests.guarantees.soak.world import LEASE

_GAP = 0.1  # mean seconds between kills
_FREEZE_CHANCE = 0.15  # at each kill
_REPRIEVE = 0.3  # seconds in which a woken process is spared, to do what harm it can
_WORKERS_WEIGHT = 2  # a worker is this much likelier to be hit than an answerer


class Member:
    """A worker or an answerer, which is forked afresh whenever it is killed."""

    def __init__(self, world, actor, name):
        self.world, self.actor, self.name = world, actor, name
        self.is_worker = actor is actors.work
        self.start()

    def start(self):
        self.born, self.wake_at, self.spared_until = time.time(), None, 0
        self.process = multiprocessing.get_context("fork").Process(target=self._main, daemon=True)
        self.process.start()

    def kill(self):
        """False if it had ended by itself, which it never should."""
        self.process.kill()
        self.process.join()
        return self.process.exitcode == -signal.SIGKILL

    def freeze(self, seconds):
        os.kill(self.process.pid, signal.SIGSTOP)
        self.wake_at = time.monotonic() + seconds
        self.spared_until = self.wake_at + _REPRIEVE

    def wake(self):
        os.kill(self.process.pid, signal.SIGCONT)
        self.wake_at = None

    def _main(self):
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        logging.basicConfig(filename=self.world.log, force=True)
        anyio.run(self.actor, self.world, self.name)


def _end_with_parent():
    multiprocessing.parent_process().join()
    os._exit(1)


class Crew:
    def __init__(self, world, workers, answerers):
        self.world, self.random = world, random.Random(world.seed)
        self.figures, self.violations = Counter(), []
        self.workers = [Member(world, actors.work, f"worker {n}") for n in range(workers)]
        self.members = self.workers + [
            Member(world, actors.answer, f"answerer {n}") for n in range(answerers)
        ]

    def torment(self, kills, runs):
        """Orders are released in step with the kills, so that the last kill also meets work."""
        for done in range(kills):
            self.world.released.value = min(runs, runs * (done + 1) // kills + 1)
            self._wait(self.random.expovariate(1 / _GAP))
            victim = self._victim()
            self._replace(victim)
            self.figures["workers killed" if victim.is_worker else "answerers killed"] += 1
            frozen = sum(member.wake_at is not None for member in self.members)
            if self.random.random() < _FREEZE_CHANCE and frozen < len(self.members) // 3:
                self._freeze()
        self.world.released.value = runs
        while any(member.wake_at for member in self.members):
            self._wait(0.01)

    def dispel_doubt(self):
        """Replace only the workers that an answerer waits for: more could hide a stuck run."""
        for worker in self.workers:
            if worker.born <= self.world.doubted.value:
                self._replace(worker)
                self.figures["workers replaced afterwards"] += 1

    def disband(self):
        for member in self.members:
            self._kill(member)

    def _freeze(self):
        """Half of the freezes are aimed at a payment, where waking up can do the most harm."""
        seconds = self.random.uniform(*self.random.choice([(0, 0.5), (1.1, 2), (1.1, 2)])) * LEASE
        self._wait(self.random.uniform(0, _GAP))
        victim, payer = self._victim(), self.world.payer
        if self.random.random() < 0.5:
            payer.value, end = 0, time.monotonic() + 3 * _GAP
            while not payer.value and time.monotonic() < end:
                self._wait(0.002)
            victim = next((w for w in self.workers if w.process.pid == payer.value), victim)
        victim.freeze(seconds)
        self.figures["freezes"] += 1
        self.figures["freezes longer than the lease"] += seconds > LEASE

    def _victim(self):
        while not (exposed := [m for m in self.members if m.spared_until <= time.monotonic()]):
            self._wait(0.01)
        weights = [_WORKERS_WEIGHT if member.is_worker else 1 for member in exposed]
        return self.random.choices(exposed, weights)[0]

    def _replace(self, member):
        self._kill(member)
        member.start()
        self.world.oldest_worker.value = min(worker.born for worker in self.workers)

    def _kill(self, member):
        if not member.kill():
            self.violations.append(f"{member.name} ended with status {member.process.exitcode}")

    def _wait(self, seconds):
        end = time.monotonic() + seconds
        while (now := time.monotonic()) < end:
            for member in self.members:
                if member.wake_at and member.wake_at <= now:
                    member.wake()
            time.sleep(min(0.01, end - now))
