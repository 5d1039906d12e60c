"""The connection that hears when another process makes a run ready. Workers also poll."""

from contextlib import suppress
from typing import Any

import psycopg

from purra_interaction.storage.engine.database import Database
from purra_interaction.storage.engine.postgres.pool import Pool
from purra_interaction.storage.engine.postgres.server import PostgresServer
from purra_interaction.storage.engine.postgres.session import is_behind_pooler
from purra_interaction.storage.engine.postgres.transaction import CHANNEL
from purra_interaction.storage.engine.threads import Job


class NotifyListener:
    def __init__(self, database: Database, server: PostgresServer, pool: Pool) -> None:
        self.database, self.server, self.pool = database, server, pool
        self.connection: psycopg.Connection[Any] | None = None
        self.behind_pooler = False
        self.pause = 0.0

    def idle_timeout(self) -> float | None:
        return None if self.behind_pooler else self.pause

    def close(self) -> None:
        if self.connection:
            self.connection.close()
            self.connection = None

    def serve(self, jobs: list[Job]) -> None:
        self.pause = 1
        # If the pool is starved, this may be the only connection that the server grants.
        if not self.behind_pooler and not self.pool.starved:
            with suppress(psycopg.Error):
                if connection := self.connection or self.listen():
                    self.receive(connection)
                    self.pause = 0
                    return
        self.close()

    def listen(self) -> psycopg.Connection[Any] | None:
        """None behind a pooler, where LISTEN would stay on a connection that others then use."""
        self.connection = connection = self.server.address.connect()
        self.behind_pooler = is_behind_pooler(connection)
        if self.behind_pooler:
            return None
        connection.execute(f"LISTEN {CHANNEL}")
        if self.database.listener:
            self.database.listener.changed()  # we missed any notification sent before now
        return connection

    def receive(self, connection: psycopg.Connection[Any]) -> None:
        database, server = self.database, self.server
        payloads = {note.payload for note in connection.notifies(timeout=0.1, stop_after=1)}
        in_our_schema = {text for text in payloads if text.rpartition(" ")[0] == server.schema}
        if in_our_schema - {server.payload()} and database.listener:
            database.listener.changed()
