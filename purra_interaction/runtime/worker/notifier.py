"""A worker's other loop: empty the outbox, with a task for each receiver that has something due."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio
import anyio.abc
import anyio.lowlevel

from purra_interaction.base.log import log
from purra_interaction.base.times import SECOND
from purra_interaction.concurrency.interruptions import pass_on_interruption
from purra_interaction.concurrency.tasks import background, call
from purra_interaction.domain.types.notifications import Notification, Receiver, back_off, pause
from purra_interaction.errors import NotFound, StorageError, UnreadableData
from purra_interaction.runtime.backend import Backend
from purra_interaction.runtime.watcher import Watch
from purra_interaction.storage.records import deliveries, outbox
from purra_interaction.storage.records.deliveries import Attempt, Failure
from purra_interaction.storage.records.rows import Scope

TIMEOUT = 15.0  # seconds for one attempt
LEASE = 30 * SECOND  # longer than any attempt, so it needs no heartbeat
REST = 1.0  # seconds between attempts while a receiver or the storage is down
LOOK_EVERY = 10  # ticks. A commit wakes the loop at once: this is for back-offs and leases that end
_DOWN = 3  # failures in a row after which a receiver counts as down


class Undelivered(Exception):
    """A failure whose message holds no secret, and so may be stored.

    Args:
        retry_after: How many seconds the receiver asked to be sent nothing.
        gone: The receiver asked to be sent nothing more.
    """

    def __init__(
        self, reason: str, *, retry_after: float | None = None, gone: bool = False
    ) -> None:
        super().__init__(reason)
        self.failure = Failure(reason, pause(retry_after or 0), gone)


class ReceiverSender:
    """Sends one receiver its notifications, one at a time."""

    def __init__(self, backend: Backend, scope: Scope, name: str, receiver: Receiver) -> None:
        self.backend, self.name, self.receiver = backend, name, receiver
        self.id = outbox.receiver_id(scope, name)
        self.busy = False
        self.failures = 0  # in a row
        self.fault = ""  # the last storage error logged, so that an outage is logged once

    @property
    def down(self) -> bool:
        return self.failures >= _DOWN

    async def run(self, changed: Callable[[], None]) -> None:
        """Go on until nothing is due."""
        try:
            while await self.deliver_next():
                if self.down:
                    changed()
                    await anyio.sleep(REST)
            self.fault = ""
        except StorageError as error:
            if self.fault != str(error):
                log.warning("Notifications for %s are held up: %s", self.name, error)
            self.fault = str(error)
            await anyio.sleep(REST)
        finally:
            self.busy = False
            changed()

    async def deliver_next(self) -> bool:
        await anyio.lowlevel.checkpoint()
        with anyio.CancelScope(shield=True):
            attempt = await self.backend.write(
                lambda tx: deliveries.claim(tx, self.id, self.receiver.types, LEASE)
            )
        if attempt is None:
            return False
        outcome = partial(deliveries.release, attempt=attempt)  # used if we are cancelled
        try:
            failure = await self.send(attempt)
            outcome = partial(deliveries.record, attempt=attempt, failure=failure)
        finally:
            with anyio.CancelScope(shield=True):
                await self.backend.write(outcome)
        return True

    async def send(self, attempt: Attempt) -> Failure | None:
        """What went wrong, if anything."""
        try:
            notification = await self.backend.read(
                partial(deliveries.notification, attempt=attempt)
            )
        except NotFound:
            return None  # pruned since the claim
        except UnreadableData as error:
            # This says nothing of the receiver's health.
            return self.failed(attempt, Failure(str(error)))
        if notification is None:
            return None
        failure = await self.call_receiver(attempt, notification)
        self.failures = self.failures + 1 if failure else 0
        return failure

    async def call_receiver(self, attempt: Attempt, notification: Notification) -> Failure | None:
        try:
            with anyio.move_on_after(TIMEOUT):
                await call(self.receiver.function, notification)
                return None
        except Undelivered as error:
            return self.failed(attempt, error.failure)
        except BaseException as error:
            await pass_on_interruption(error)
            # Only the type is stored: an HTTP client's message often quotes a secret URL.
            return self.failed(attempt, Failure(f"It raised {type(error).__name__}."), error)
        return self.failed(attempt, Failure(f"It did not answer within {TIMEOUT:g} s."))

    def failed(
        self, attempt: Attempt, failure: Failure, error: BaseException | None = None
    ) -> Failure:
        what = f"Could not deliver {attempt.id} to {self.name}. {failure.reason}"
        if failure.gone:
            log.error("%s Nothing more is sent to it until `purra notifications retry`", what)
        elif wait := back_off(attempt.attempts):
            wait = max(wait, failure.pause)
            log.warning("%s Trying again in %d s", what, wait // SECOND, exc_info=error)
        else:
            log.error("%s It was the last attempt: see `purra notifications`", what, exc_info=error)
        return failure


class Notifier:
    def __init__(
        self,
        backend: Backend,
        scope: Scope,
        senders: list[ReceiverSender],
        tasks: anyio.abc.TaskGroup,
        changed: Callable[[], None],
    ) -> None:
        self.backend, self.scope, self.senders = backend, scope, senders
        self.tasks, self.changed = tasks, changed
        self.watch = Watch()

    async def run(self) -> None:
        with self.backend.watcher.watching(self.watch):
            while True:
                await self.caught_up()
                self.watch.ticks = LOOK_EVERY
                await self.watch.signal.wait()

    async def caught_up(self) -> bool:
        """Start on what is due. True if every receiver has nothing due, or is down."""
        free = {s.id: s.receiver.types for s in self.senders if not s.busy}
        with suppress(StorageError):  # the dispatcher reads too, and logs it
            due = await self.backend.read_after_timers(
                self.scope, partial(deliveries.with_work, wanted=free)
            )
            for sender in self.senders:
                if sender.id in due and not sender.busy:
                    sender.busy = True
                    self.tasks.start_soon(sender.run, self.changed)
            return all(s.down or (s.id in free and not s.busy) for s in self.senders)
        return False


@asynccontextmanager
async def notifying(
    backend: Backend, scope: Scope, receivers: Mapping[str, Receiver], changed: Callable[[], None]
) -> AsyncIterator[Notifier]:
    """Deliver until the block ends. `changed` is called when `caught_up` may have become true."""
    with backend.executing():
        for name, receiver in receivers.items():
            await backend.write(
                partial(outbox.register, scope=scope, name=name, types=receiver.types)
            )
        log.info("Notifying %s", ", ".join(receivers))
        senders = [
            ReceiverSender(backend, scope, name, receiver) for name, receiver in receivers.items()
        ]
        async with background() as tasks:
            notifier = Notifier(backend, scope, senders, tasks, changed)
            tasks.start_soon(notifier.run)
            yield notifier
