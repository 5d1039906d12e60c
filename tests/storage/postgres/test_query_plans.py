"""How many rows PostgreSQL reads, beside a backlog that its planner knows of."""

import psycopg
import pytest

from purra_interaction import Question
from purra_interaction.storage.records import request_lists, stats
from purra_interaction.storage.records.matching import Match

pytestmark = pytest.mark.anyio

BACKLOG = """
    INSERT INTO purra_requests (id, scope, kind, state, revision, body, created_at, changed_at)
    SELECT id || n, scope, kind, state, revision, body, created_at, changed_at
    FROM purra_requests, generate_series(1, 3000) AS n;
    INSERT INTO purra_labels (name, value, request)
    SELECT 'shop', 'de', num FROM purra_requests
"""
ROWS_READ = """
    SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
    WHERE relid = 'purra_requests'::regclass
"""


async def test_neither_stats_nor_a_page_by_a_common_label_reads_the_backlog(cluster, db, store):
    await store.ask(Question("env", "Where? " * 100))
    options = f"-c search_path={db.partition('schema=')[2]}"
    with psycopg.connect(cluster.url, autocommit=True, options=options) as connection:
        connection.execute(BACKLOG)
        connection.execute("VACUUM ANALYZE purra_requests, purra_labels")
    only = request_lists.RequestFilter.of(None, match=Match.of({"shop": "de"}), pending=False)

    def rows_read(tx):
        [[before]] = tx.cursor.execute(ROWS_READ)
        assert len(request_lists.page(tx, "default", only, 10, None)) == 10
        assert stats.read(tx, ["default"]).requests["question"] == 3001
        [[after]] = tx.cursor.execute(ROWS_READ)
        return after - before

    assert 10 <= await store._backend.read(rows_read) < 300
