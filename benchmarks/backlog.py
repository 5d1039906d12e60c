"""Fill a database with waiting runs: pause a few real ones, then copy their rows under new ids."""

import sqlite3
from contextlib import closing
from pathlib import Path

from common import check
from peer_purra import make_agent, pause

from purra_interaction import SqliteClarification
from purra_interaction.base.ids import new_id

REAL = 10
# For each table that holds a waiting run: which rows are the original's, and what a copy changes.
COPIED = {
    "purra_runs": ("t.num = c.original", {"num": "c.num", "id": "c.run"}),
    "purra_requests": (
        "t.id = c.original_request",
        {"num": "NULL", "id": "c.request", "root_id": "c.run", "run_id": "c.run"},
    ),
    "purra_journal": (
        "t.root = c.original",
        {"root": "c.num", "body": "replace(t.body, c.original_request, c.request)"},
    ),
}


async def fill(db: Path, waiting: int) -> list[str]:
    """Return the request ids of the copies."""
    async with SqliteClarification(db) as store:
        agent = make_agent(store)
        for _ in range(REAL):
            await pause(agent)
    with closing(sqlite3.connect(db)) as connection:
        connection.execute("PRAGMA journal_mode=OFF")  # or every page would be written twice
        connection.execute("PRAGMA cache_size=-200000")
        with connection:
            copies = multiply(connection, waiting)
        connection.execute("PRAGMA journal_mode=WAL")
        [[found]] = connection.execute("SELECT count(*) FROM purra_requests")
    check(found == waiting, f"{found} requests wait, not {waiting}")
    return copies


def multiply(connection: sqlite3.Connection, waiting: int) -> list[str]:
    originals = connection.execute(
        "SELECT r.num, q.id FROM purra_runs r JOIN purra_requests q ON q.root_id = r.id"
    ).fetchall()
    connection.execute(
        "CREATE TEMP TABLE copies"
        " (num INTEGER PRIMARY KEY, run, request, original, original_request)"
    )
    connection.executemany(
        "INSERT INTO copies VALUES (?, ?, ?, ?, ?)",
        (
            (num, new_id("run"), new_id("req"), *originals[num % REAL])
            for num in range(REAL + 1, waiting + 1)
        ),
    )
    for table, (match, changed) in COPIED.items():
        columns = [column[1] for column in connection.execute(f"PRAGMA table_info({table})")]
        values = ", ".join(changed.get(name, f't."{name}"') for name in columns)
        connection.execute(f"CREATE TEMP TABLE originals_{table} AS SELECT * FROM {table}")
        connection.execute(
            f"INSERT INTO {table} SELECT {values}"
            f" FROM copies c CROSS JOIN originals_{table} t ON {match} ORDER BY c.num"
        )
    return [request for [request] in connection.execute("SELECT request FROM copies")]
