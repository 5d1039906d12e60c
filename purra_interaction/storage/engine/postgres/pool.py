"""The connections that a store's readers and writers share.

A thread borrows one for each transaction. A connection is opened only when none is idle, so there
are never more than there are threads. If the server refuses one, the threads take turns with those
that are open.
"""

import threading
import time
from collections import deque

import psycopg

from purra_interaction.storage.engine.postgres.server import PostgresServer
from purra_interaction.storage.engine.postgres.session import Session

_REFUSAL_WAIT = 2.0  # seconds after a refusal in which a busy connection is preferred to a new one


class Pool:
    def __init__(self, server: PostgresServer) -> None:
        self._server = server
        self._changed = threading.Condition()
        self._idle: list[Session] = []
        self._busy = 0  # connections that are borrowed, or being opened
        self._waiting: deque[object] = deque()  # in order of arrival, so that none waits for ever
        self._users = 0
        self._refused_until = 0.0

    @property
    def starved(self) -> bool:
        """Whether it was just refused a connection, and has none."""
        return time.monotonic() < self._refused_until and not self._idle and not self._busy

    def join(self) -> None:
        with self._changed:
            self._users += 1

    def leave(self) -> None:
        """The last user to leave closes the connections."""
        with self._changed:
            self._users -= 1
            if not self._users:
                self.close_idle()

    def borrow(self) -> Session:
        with self._changed:
            if connection := self.borrow_open(self._refused_until - time.monotonic()):
                return connection
            self._busy += 1
        try:
            return Session(self._server.connect())
        except psycopg.OperationalError:
            self._refused_until = time.monotonic() + _REFUSAL_WAIT
            self.give_back(None)
            # The caller retries only once the server was reached. Until then, wait for the outcome
            # of the other threads' attempts, which may include a migration.
            if connection := self.borrow_open(_REFUSAL_WAIT if self._server.reached else None):
                return connection
            raise
        except BaseException:
            self.give_back(None)
            raise

    def borrow_open(self, timeout: float | None) -> Session | None:
        """An idle connection, or a busy one that is given back within the timeout."""
        turn = object()

        def is_served() -> bool:
            return self._waiting.index(turn) < len(self._idle)

        with self._changed:
            self._waiting.append(turn)
            try:
                self._changed.wait_for(lambda: is_served() or not self._count(), timeout)
                if not is_served():
                    return None
                self._busy += 1
                return self._idle.pop()
            finally:
                self._waiting.remove(turn)
                self._changed.notify_all()

    def give_back(self, connection: Session | None) -> None:
        """None if it could not be opened."""
        with self._changed:
            self._busy -= 1
            if connection and connection.closed:
                self.close_idle()  # whatever ended this one has probably ended them too
            elif connection:
                self._idle.append(connection)
            self._changed.notify_all()

    def close_idle(self) -> None:
        with self._changed:
            while self._idle:
                self._idle.pop().close()
            self._changed.notify_all()

    def _count(self) -> int:
        return self._busy + len(self._idle)
