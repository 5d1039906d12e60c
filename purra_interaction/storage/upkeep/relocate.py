"""Moving a whole database, which nothing is using, into another."""

from purra_interaction.errors import Conflict
from purra_interaction.storage import tables
from purra_interaction.storage.engine.copy import Progress, checksum, copy
from purra_interaction.storage.engine.database import Database
from purra_interaction.storage.engine.query import Query, Tx, select
from purra_interaction.storage.records import runs
from purra_interaction.storage.records.rows import Root

_LEASED = Query(select(tables.runs, Root).where(tables.runs.c.owner.is_not(None)), Root)


def move(source: Database, target: Database, progress: Progress) -> int:
    """Copy a database that nothing is using, so that the target can take its place."""

    def operation(tx: Tx) -> int:
        for root in _LEASED.all(tx):
            if not runs.is_free(tx, root):
                raise Conflict(
                    f"Run {root.id} is executing on {source.name}, and a copy of it would run too. "
                    "Stop every worker first."
                )
        target.create_file(source.file_mode())
        source_checksum = source.refusing_newer(checksum)
        return copy(tx, target, progress, lambda: source.read_long(source_checksum))

    return source.read_long(source.refusing_newer(operation))
