"""A transaction that waits for the server only where its operation needs a result.

A first attempt guesses what it would otherwise wait for: that the schema has not changed, what the
time is, and that each statement of `expect_change` changes a row. Every guess goes to the server as
a check that fails the transaction if it is wrong. The operation then runs again with no guesses.

So a write that reads nothing is one message, from BEGIN to COMMIT. The server runs it whole, and a
process that freezes holds no lock.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import psycopg
from psycopg.pq.abc import PGresult

from purra_interaction.base.times import SECOND
from purra_interaction.storage.engine import migrate
from purra_interaction.storage.engine.database import Database
from purra_interaction.storage.engine.postgres.server import DURABLY, NOW, PostgresServer
from purra_interaction.storage.engine.postgres.session import Session
from purra_interaction.storage.engine.query import Tx, Values

CHANNEL = "purra"
_CLOCK_ERROR = SECOND  # the most by which a guess of the server's time may be wrong
_WRONG_GUESS = "purra guessed wrong and will try again, which is harmless"


def _fail_if(condition: str) -> str:
    """SQL cannot raise an error outside a function, but a cast that fails quotes its text."""
    return f"CAST(CASE WHEN {condition} THEN '{_WRONG_GUESS}' END AS integer)"


def is_wrong_guess(error: psycopg.Error) -> bool:
    return isinstance(error, psycopg.errors.InvalidTextRepresentation) and _WRONG_GUESS in str(
        error
    )


# Waits for any migration. It comes before every other lock, and before the snapshot is taken, so
# that the transaction sees the migrated schema.
AWAIT_MIGRATION = f"LOCK TABLE {migrate.VERSION_TABLE} IN ACCESS SHARE MODE"
_RECEIPT = f"""WITH receipt AS (
    INSERT INTO purra_receipts AS old (writer, serial, at) VALUES ($4, $5, {NOW})
    ON CONFLICT (writer) DO UPDATE SET serial = excluded.serial, at = excluded.at
    WHERE old.serial < excluded.serial RETURNING 1
)"""


def _state(is_new: str) -> str:
    """$1 to $3 are the guesses of the time and the version, or null if there are none.

    Checking `is_new` stops a message that the network held up until its writer had given it up.
    """
    check = _fail_if(
        f"""$1::bigint IS NOT NULL AND (abs(now - $1) > {_CLOCK_ERROR} OR NOT is_new
        OR (version_num, oldest_revision) IS DISTINCT FROM ($2::text, $3::text))"""
    )
    return f"""now, version_num, oldest_revision, is_new, {check}
        FROM (SELECT {NOW} AS now, {is_new} AS is_new) AS state
        LEFT JOIN {migrate.VERSION_TABLE} ON true"""


_READ = f"SELECT NULL, {_state('true')}"
_WRITE = f"{_RECEIPT} SELECT {DURABLY}, {_state('EXISTS (SELECT FROM receipt)')}"


class _ReadAhead(BaseException):
    """Stops a function of `read_ahead` at its first statement."""


class PostgresTx(Tx):
    def __init__(
        self,
        database: Database,
        server: PostgresServer,
        session: Session,
        guessing: bool,
        receipt: tuple[str, int] | None = None,
    ) -> None:
        """A write has a `receipt`: its writer's name, and the number of its operation."""
        self._server, self._session = server, session
        version = server.last_version
        self._guessing = guessing and version is not None
        self._reading_ahead = False
        self._ahead: dict[tuple[Any, ...], list[PGresult]] = {}  # each list is empty until sent
        self.is_new = True  # false if the stored receipt had reached this number already
        guesses = (server.own_time(), *version) if version and guessing else (None, None, None)
        mode = "READ COMMITTED" if receipt else "REPEATABLE READ READ ONLY"
        session.begin(mode, server.settings())
        session.hold(AWAIT_MIGRATION)
        session.hold(_WRITE if receipt else _READ, (*guesses, *(receipt or ())), self._note_state)
        if not self._guessing:
            session.send()
        super().__init__(None, database.dialect, server.now(), database.is_dead)

    def _note_state(self, result: PGresult) -> None:
        server = self._server
        _, now, revision, oldest, self.is_new, _ = self._session.rows(result)[0]
        server.outage.end()
        server.set_clock(now, self._session.sent_at)
        version = migrate.Version(revision, oldest)
        migrate.refuse_incompatible(version, server.name)
        server.last_version = version

    @property
    def cursor(self) -> Any:
        self._ahead.clear()
        self._session.send()
        return self._session.connection.cursor()

    def read_ahead(self, *reads: Callable[[], object]) -> None:
        nested, self._reading_ahead = self._reading_ahead, True
        try:
            for read in reads:
                with suppress(_ReadAhead):
                    read()
        finally:
            self._reading_ahead = nested

    def rows(self, sql: str, values: Values) -> Iterable[Sequence[Any]]:
        key = sql, *values
        if (results := self._ahead.pop(key, None)) is None:
            results = []
            # This one may write, or take a lock that the results so far were read without.
            if not self._reading_ahead or any(self._ahead.values()):
                self._ahead.clear()
            self._session.hold(sql, values, results.append)
        if self._reading_ahead:
            self._ahead[key] = results
            raise _ReadAhead
        if not results:
            self._session.send()
        return self._session.rows(results[0])

    def count(self, sql: str, values: Values) -> int:
        self._ahead.clear()
        return self._session.execute(sql, values).command_tuples or 0

    def run(self, sql: str, values: Values) -> None:
        self._write(sql, values)

    def run_many(self, sql: str, rows: list[Values]) -> None:
        for values in rows:
            self._write(sql, values)

    def expect_change(self, sql: str, values: Values) -> bool:
        if not self._guessing:
            return super().expect_change(sql, values)
        self._write(_expecting_change(sql), values)
        return True

    def wake_on_change(self, sql: str, values: Values) -> None:
        notifying = _notifying_on_change(sql, len(values))
        self._write(notifying, (*values, self._server.payload()), self._note_change)

    def _write(
        self, sql: str, values: Values, on_result: Callable[[PGresult], None] | None = None
    ) -> None:
        self._ahead.clear()
        self._session.hold(sql, values, on_result)

    def _note_change(self, result: PGresult) -> None:
        self.woke |= result.ntuples > 0


@cache
def _expecting_change(sql: str) -> str:
    return f"WITH changed AS ({sql} RETURNING 1) SELECT {_fail_if('count(*) = 0')} FROM changed"


@cache
def _notifying_on_change(sql: str, parameters: int) -> str:
    notify = f"pg_notify('{CHANNEL}', ${parameters + 1})"
    return f"WITH changed AS ({sql} RETURNING 1) SELECT {notify} FROM changed"
