"""PgBouncer in transaction mode, with fewer server connections than the stores open."""

import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from purra_interaction import Worker
from tests.storage.postgres.helpers import holding, new_schema, sql
from tests.storage.sqlite.helpers import asker
from tests.support.postgres_server import free_port, unprivileged
from tests.support.prerequisites import require
from tests.support.processes import until

SETTINGS = """
[databases]
postgres = host=127.0.0.1 port={server}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = plain
auth_file = pooler-users
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
"""


@pytest.fixture
def db(cluster):
    found = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    program = require(found, "pgbouncer was not found. On Debian: apt-get install pgbouncer")
    port, folder = free_port(), cluster.folder
    (folder / "pooler-users").write_text(f'"purra" "{cluster.password}"\n')
    (folder / "pooler.ini").write_text(SETTINGS.format(server=cluster.port, port=port))

    def answers():
        assert pooler.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "pooler.ini"], cwd=folder, **unprivileged()) as pooler:
        try:
            until(answers)
            yield new_schema(cluster.url.replace(f":{cluster.port}/", f":{port}/"))
        finally:
            pooler.kill()


def test_runs_pause_and_finish_through_a_transaction_pooler(db, reopen):
    agent, person = asker(reopen()), reopen()
    runs = [agent.sync.submit(f"Ship {number}") for number in range(12)]

    Worker(agent).sync.run_until_idle()
    for request in person.sync.list_pending():
        person.sync.answer(request.id, answers={"env": "staging"})
    Worker(agent).sync.run_until_idle()

    assert [run.sync.info().status for run in runs] == ["completed"] * 12
    left = "SELECT name FROM pg_settings WHERE source = 'session' AND name != 'application_name'"
    for _ in range(2):  # on each of the pooler's connections
        found = sql(db.partition("?")[0], f"{left} UNION SELECT name FROM pg_prepared_statements")
        assert {name for [name] in found} <= {"client_encoding"}


def test_a_worker_polls_and_leaves_no_pooled_connection_listening(db, reopen):
    store, elsewhere = reopen(), asker(reopen())
    worker = Worker(asker(store))
    store._backend.database.listen()

    with store.sync, ThreadPoolExecutor(1) as thread:
        working = thread.submit(worker.sync.run)
        try:
            for _ in range(2):  # the second is submitted to a worker that is idle
                run = elsewhere.sync.submit("Ship it")
                until(lambda run=run: run.sync.info().status == "waiting")
        finally:
            worker.sync.stop()
        working.result()

    url = db.partition("?")[0]
    with holding(url, "SELECT") as one, holding(url, "SELECT") as other:
        for pooled in (one, other):
            assert pooled.execute("SELECT pg_listening_channels()").fetchall() == []
