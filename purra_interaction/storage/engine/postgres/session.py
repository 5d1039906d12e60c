"""One connection, which sends the statements of a transaction in as few round trips as it can.

Statements wait in a list until a result is needed, and then go out in one write, in libpq's
pipeline mode. The driver's own pipeline costs more Python than the round trips that it would save.
Values are always sent as parameters, so the server does not log them with a statement that fails.
"""

import select
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import psycopg
from psycopg import errors, pq
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq.abc import PGresult

from purra_interaction.storage.engine.query import Values

# libpq starts to send once it holds 8 KiB. A process that froze at that point would leave the
# server in the middle of a pipeline, where no timeout frees its locks. So no write is larger,
# unless it is one statement.
_WRITE_BYTES = 8000
_FRAMING_BYTES = 64  # of a statement's messages, besides its text and values
_MOST_PREPARED = 200
_FAILED = pq.ExecStatus.FATAL_ERROR
_TEXT, _BINARY = PyFormat.TEXT, PyFormat.BINARY


class _Statement(NamedTuple):
    sql: str
    values: Sequence[Any]  # as the server takes them
    formats: Sequence[int] | None
    on_result: Callable[[PGresult], None] | None


class Session:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection
        # Behind a pooler, each transaction may get another of the server's connections.
        self._is_direct = not is_behind_pooler(connection)
        self._settings: Sequence[str] = ()
        self._prepared: dict[str, bytes] = {}  # the server's name for each statement
        self._held: list[_Statement] = []
        self._adapter = Transformer(connection)
        self.sent_at = 0  # when the last write began, by `time.monotonic_ns`
        # Discard notifications. Behind a pooler, those meant for other clients can arrive here,
        # and the driver would keep them for ever.
        connection.add_notify_handler(lambda notification: None)

    @property
    def closed(self) -> bool:
        return self.connection.closed

    def close(self) -> None:
        self.connection.close()

    def begin(self, mode: str, settings: Sequence[str]) -> None:
        if self._is_direct and settings != self._settings:
            self.connection.execute("".join(f"SET {setting};" for setting in settings))
            self._settings = settings
        self.hold(f"BEGIN ISOLATION LEVEL {mode}")
        if not self._is_direct:
            for setting in settings:
                self.hold(f"SET LOCAL {setting}")

    def rollback(self) -> None:
        self._held.clear()
        if self.connection.pgconn.transaction_status != pq.TransactionStatus.IDLE:
            self.connection.rollback()

    def hold(
        self, sql: str, values: Values = (), on_result: Callable[[PGresult], None] | None = None
    ) -> None:
        """Keep a statement for the next `send`."""
        formats = None
        if values:
            wanted = [_TEXT] * len(values)
            if bytes in map(type, values):  # as text, an attachment would be twice as large
                wanted = [_BINARY if type(value) is bytes else _TEXT for value in values]
            values, formats = self._adapter.dump_sequence(values, wanted), self._adapter.formats
        self._held.append(_Statement(sql, values, formats, on_result))

    def execute(self, sql: str, values: Values = ()) -> PGresult:
        """Send what is held, and this statement."""
        results: list[PGresult] = []
        self.hold(sql, values, results.append)
        self.send()
        return results[0]

    def rows(self, result: PGresult) -> list[tuple[Any, ...]]:
        self._adapter.set_pgresult(result)
        found = self._adapter.load_rows(0, result.ntuples, tuple)
        self._adapter.set_pgresult(None)  # or it would keep a large result until the next
        return found

    def send(self) -> None:
        """Run what is held, and raise the first error."""
        held, self._held = self._held, []
        for statements in self._writes(held):
            self._round_trip(statements)

    def _writes(self, held: list[_Statement]) -> Iterator[list[_Statement]]:
        start = size = 0
        for index, (sql, values, _, _) in enumerate(held):
            more = _FRAMING_BYTES + 6 * len(values) + sum(map(len, filter(None, values)))
            more += 0 if sql in self._prepared else len(sql)
            if size and size + more > _WRITE_BYTES:
                yield held[start:index]
                start, size = index, 0
            size += more
        if size:
            yield held[start:]

    def _round_trip(self, statements: list[_Statement]) -> None:
        pgconn = self.connection.pgconn
        results: list[PGresult] = []
        self.sent_at = time.monotonic_ns()
        try:
            pgconn.enter_pipeline_mode()
            handlers = self._write(statements)
            for _ in handlers:
                results.append(self._read())
                pgconn.get_result()  # the None that follows each result
            self._read()  # the end of the pipeline
            pgconn.exit_pipeline_mode()
        except BaseException as error:
            self.close()  # replies may be unread, so it cannot be used again
            if isinstance(error, psycopg.Error) and (failed := _first_error(results)):
                raise failed from error
            raise
        while pgconn.notifies():
            pass
        for handle, result in zip(handlers, results, strict=True):
            if result.status == _FAILED:
                refusal = errors.error_from_result(result)
                if _is_outdated_statement(refusal):
                    self.close()  # the operation is tried again on a new connection
                raise refusal
            if handle:
                handle(result)

    def _write(self, statements: list[_Statement]) -> list[Callable[[PGresult], None] | None]:
        """Returns what to call with each of the results that will come."""
        pgconn = self.connection.pgconn
        handlers: list[Callable[[PGresult], None] | None] = []
        preparing: dict[str, bytes] = {}
        for sql, values, formats, on_result in statements:
            name = self._prepared.get(sql) or preparing.get(sql)
            if name is None and self._should_prepare(sql):
                name = preparing[sql] = b"purra_%d" % (len(self._prepared) + len(preparing))
                pgconn.send_prepare(name, sql.encode())
                handlers.append(self._noting_prepared(sql, name))
            if name:
                pgconn.send_query_prepared(name, values, formats)
            else:
                pgconn.send_query_params(sql.encode(), values, param_formats=formats)
            handlers.append(on_result)
        pgconn.pipeline_sync()
        while pgconn.flush():
            self._wait(select.POLLIN | select.POLLOUT)
        return handlers

    def _should_prepare(self, sql: str) -> bool:
        # A prepared statement may get one plan for all values. With a limit, that plan can scan a
        # whole table, because it expects to find enough rows at once.
        return self._is_direct and len(self._prepared) < _MOST_PREPARED and "LIMIT" not in sql

    def _noting_prepared(self, sql: str, name: bytes) -> Callable[[PGresult], None]:
        return lambda result: self._prepared.__setitem__(sql, name)

    def _read(self) -> PGresult:
        pgconn = self.connection.pgconn
        while pgconn.is_busy():
            self._wait(select.POLLIN)
        if (result := pgconn.get_result()) is None:
            raise psycopg.OperationalError("the connection is lost")
        return result

    def _wait(self, events: int) -> None:
        pgconn, poll = self.connection.pgconn, select.poll()
        poll.register(pgconn.socket, events)
        poll.poll()
        pgconn.consume_input()


def _is_outdated_statement(error: psycopg.Error) -> bool:
    """A prepared statement fails for good once a migration has changed the type of its result."""
    return error.diag.source_function == "RevalidateCachedQuery"


def _first_error(results: list[PGresult]) -> psycopg.Error | None:
    return next((errors.error_from_result(r) for r in results if r.status == _FAILED), None)


def is_behind_pooler(connection: psycopg.Connection[Any]) -> bool:
    """A pooler greets its client with a made-up process id, as it has no one process to name."""
    [(pid,)] = connection.execute("SELECT pg_backend_pid()").fetchall()
    return bool(pid != connection.info.backend_pid)
