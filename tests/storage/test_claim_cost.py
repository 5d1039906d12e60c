"""What a worker's statements cost beside a backlog: SQLite's steps, and PostgreSQL's rows read."""

import pytest

from purra_interaction.base.times import NEVER
from purra_interaction.storage.operations import claims
from purra_interaction.storage.records import queue
from tests.support import PRESET, Script, make_agent
from tests.support.workers import stored

pytestmark = pytest.mark.anyio

ROWS_READ = """
    SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
    WHERE oid = 'purra_runs'::regclass
    OR oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = 'purra_runs'::regclass)
"""
# What the copies of one ready run have instead.
BACKLOGS = {
    "another preset": {"preset_id": "'other'"},
    "a stale revision": {"preset_revision": "'0'"},
    "a stale revision, marked": {"preset_revision": "'0'", "skipped": "1", "skipped_by": "'w'"},
    "its own preset": {},
    "another scope": {"scope": "'large'"},
    "a scope each": {"scope": "'tenant' || n"},
    "parked, in a scope each": {"scope": "'tenant' || n", "runnable_at": str(NEVER)},
}
COPIED = "scope preset_id preset_revision definition title status summary seq fence strikes"
COPIED += " created_at runnable_at skipped skipped_by"


async def add_copies(store, db, first, last, changed):
    values = ", ".join(changed.get(name, name) for name in COPIED.split())
    await stored(
        store,
        f"""INSERT INTO purra_runs (id, {", ".join(COPIED.split())})
        WITH RECURSIVE copies(n) AS (SELECT {first} UNION SELECT n + 1 FROM copies WHERE n < {last})
        SELECT id || n, {values} FROM copies, (SELECT * FROM purra_runs ORDER BY num LIMIT 1) AS r
        """,
    )
    if "schema=" in str(db):
        await stored(store, "ANALYZE purra_runs")


def cost(tx, operation):
    if tx.dialect.name == "postgresql":
        [[before]] = tx.cursor.execute(ROWS_READ)
        operation()
        [[after]] = tx.cursor.execute(ROWS_READ)
        return int(after - before)
    operation()  # so that compiling it is not counted
    steps = []
    tx.cursor.connection.set_progress_handler(lambda: steps.append(1), 1)
    operation()
    tx.cursor.connection.set_progress_handler(None, 1)
    return len(steps)


@pytest.mark.parametrize("backlog", BACKLOGS)
async def test_finding_work_costs_no_more_beside_a_longer_backlog(db, store, backlog):
    await make_agent(store, Script()).submit("Go")

    def costs(tx):
        found = []
        for scope in ("default", None):
            me = claims.Claimant("me", scope, (PRESET,), last_scope="m")
            found += [
                cost(tx, lambda me=me, lock=lock: claims._next(tx, me, set(), 4, lock))
                for lock in (False, True)
            ]
            found.append(cost(tx, lambda scope=scope: queue.stale(tx, [PRESET], scope, 4)))
        return found

    await add_copies(store, db, 1, 1000, BACKLOGS[backlog])
    short = await store._backend.write(costs)
    await add_copies(store, db, 1001, 3000, BACKLOGS[backlog])
    long = await store._backend.write(costs)
    assert all(more <= 1.1 * few + 5 for few, more in zip(short, long, strict=True)), (short, long)
    assert 0 < max(long) < (100 if "schema=" in str(db) else 3000)
