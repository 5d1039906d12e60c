"""Starting, killing and freezing the soak's processes."""

import itertools
import logging
import math
import multiprocessing
import os
import random
import signal
import threading
import time
from collections import Counter, defaultdict

import anyio

from tests.guarantees.soak import actors
from tests.guarantees.soak.faults import Faults
from tests.guarantees.soak.world import LEASE

_GAP = 0.1  # mean seconds between kills
_FREEZE_CHANCE = 0.15  # at each kill
_FAULT_LEASES = 1.2, 3  # how long a fault of the database lasts, at least and at most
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
        logging.basicConfig(
            filename=self.world.logs / str(os.getpid()),
            format="%(levelname)s %(created).3f %(process)d %(message)s",
            force=True,
        )
        anyio.run(self.actor, self.world, self.name)


def _end_with_parent():
    multiprocessing.parent_process().join()
    os._exit(1)


class Crew:
    def __init__(self, world, workers, answerers):
        self.world, self.random = world, random.Random(world.seed)
        self.figures, self.violations = Counter(), []
        self.absences = defaultdict(list)  # for each worker's pid, from when to when it did not run
        self.workers = [Member(world, actors.work, f"worker {n}") for n in range(workers)]
        self.members = self.workers + [
            Member(world, actors.answer, f"answerer {n}") for n in range(answerers)
        ]

    def torment(self, store, kills, faults, runs):
        """Orders are released in step with the kills, so that the last kill also meets work."""
        kinds = itertools.cycle(Faults(self, store).kinds.items())
        for done in range(kills):
            self.world.released.value = min(runs, runs * (done + 1) // kills + 1)
            self.wait(self.random.expovariate(1 / _GAP))
            victim = self._victim()
            self._replace(victim)
            self.figures["workers killed" if victim.is_worker else "answerers killed"] += 1
            frozen = sum(member.wake_at is not None for member in self.members)
            if self.random.random() < _FREEZE_CHANCE and frozen < len(self.members) // 3:
                self._freeze()
            for _ in range(faults * done // kills, faults * (done + 1) // kills):
                self._inject(*next(kinds))
        self.world.released.value = runs
        while any(member.wake_at for member in self.members):
            self.wait(0.01)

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
        self.wait(self.random.uniform(0, _GAP))
        victim = self._victim()
        if self.random.random() < 0.5:
            payer = self._next_payer(within=3 * _GAP)
            victim = next((w for w in self.workers if w.process.pid == payer), victim)
        self._note_absence(victim, seconds)
        victim.freeze(seconds)
        self.figures["freezes"] += 1
        self.figures["freezes longer than the lease"] += seconds > LEASE

    def _inject(self, name, fault):
        """It begins during a payment, if one comes soon, so that there is a result to lose."""
        self._next_payer(within=10 * _GAP)
        fault(self.random.uniform(*_FAULT_LEASES) * LEASE)
        self.figures[name] += 1
        self.wait(_REPRIEVE)  # a kill now would excuse whatever the fault cost that worker

    def _next_payer(self, within):
        """The id of the next process to begin a payment, or 0 if none does in time."""
        payer, end = self.world.payer, time.monotonic() + within
        payer.value = 0
        while not payer.value and time.monotonic() < end:
            self.wait(0.002)
        return payer.value

    def _note_absence(self, member, seconds):
        if member.is_worker:
            self.absences[member.process.pid].append((time.time(), time.time() + seconds))

    def _victim(self):
        while not (exposed := [m for m in self.members if m.spared_until <= time.monotonic()]):
            self.wait(0.01)
        weights = [_WORKERS_WEIGHT if member.is_worker else 1 for member in exposed]
        return self.random.choices(exposed, weights)[0]

    def _replace(self, member):
        self._kill(member)
        member.start()
        self.world.oldest_worker.value = min(worker.born for worker in self.workers)

    def _kill(self, member):
        self._note_absence(member, math.inf)
        if not member.kill():
            self.violations.append(f"{member.name} ended with status {member.process.exitcode}")

    def wait(self, seconds):
        end = time.monotonic() + seconds
        while (now := time.monotonic()) < end:
            for member in self.members:
                if member.wake_at and member.wake_at <= now:
                    member.wake()
            time.sleep(min(0.01, end - now))
