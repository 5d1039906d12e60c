"""Backups, and damage that only a SQLite file can have."""

from pathlib import Path

import anyio
import pytest

from purra_interaction import ALL_SCOPES, InvalidArgument, StorageError, open_store
from purra_interaction.admin.upkeep import backup, check
from purra_interaction.storage.engine.backup_file import write_backup
from tests.storage.sqlite.helpers import asker, finish, sql
from tests.support import Script, call, make_agent
from tests.support.workers import Gate, status, work_off, working

pytestmark = pytest.mark.anyio


@pytest.fixture
def everything(reopen):
    return reopen(scope=ALL_SCOPES)


async def test_backups_made_while_a_worker_writes_check_clean_and_resume(
    store, everything, tmp_path
):
    gate = Gate(idempotent=True)
    agent = make_agent(store, Script(call("hold"), call("hold"), "done"), gate.tool)
    for _ in range(20):
        await agent.submit("Go")
    copies = [tmp_path / f"copy{number}.db" for number in range(4)]
    async with working(agent, concurrency=4):
        await gate.holds(4)
        await backup(everything, copies[0])
        gate.opened.set()
        for copy in copies[1:]:
            await backup(everything, copy)
    assert sql(copies[0], "SELECT count(*) FROM purra_runs WHERE status = 'running'") == [(4,)]
    for copy in copies:
        async with open_store(copy, create=False) as restored:
            assert await check(restored) == []
            await work_off(agent, restored)
            assert [info.status for info in await restored.list_runs()] == ["completed"] * 20


def test_a_backup_is_one_file_as_private_as_the_database(db, waiting, everything, tmp_path):
    Path(db).chmod(0o600)
    (folder := tmp_path / "backups").mkdir()
    anyio.run(backup, everything, copy := folder / "it's a copy?.db")
    assert [(path, path.stat().st_mode & 0o777) for path in folder.iterdir()] == [(copy, 0o600)]
    with open_store(copy).sync as restored:
        finish(restored._target, waiting.request_id)


async def test_a_backup_that_cannot_be_made_leaves_nothing(db, store, everything, tmp_path):
    (taken := tmp_path / "taken").write_text("precious")
    for target in (taken, Path(db)):
        with pytest.raises(InvalidArgument, match="already exists"):
            await backup(everything, target)
    with pytest.raises(StorageError, match="Check its folder"):
        await backup(everything, tmp_path / "missing" / "copy.db")
    with pytest.raises(InvalidArgument, match="every scope"):
        await backup(store, tmp_path / "copy.db")
    assert taken.read_text() == "precious"
    assert [path.name for path in tmp_path.iterdir() if "test.db" not in path.name] == ["taken"]


async def test_a_backup_keeps_away_from_the_files_beside_a_database(db, everything, tmp_path):
    (tmp_path / "old.db-wal").write_text("what a crash left")
    with pytest.raises(InvalidArgument, match=r"old\.db-wal already exists"):
        await backup(everything, tmp_path / "old.db")
    with pytest.raises(InvalidArgument, match="another ending"):
        await backup(everything, Path(f"{db}-journal"))


def test_a_backup_does_not_replace_a_file_that_appears_meanwhile(tmp_path):
    target = tmp_path / "copy.db"
    with pytest.raises(InvalidArgument, match="already exists"):
        write_backup(lambda path: path.touch() or target.write_text("precious"), target, 0o600)
    assert target.read_text() == "precious"


async def test_check_finds_rows_that_refer_to_nothing(db, waiting, store):
    sql(db, "DELETE FROM purra_definitions")
    assert await check(store) == ["purra_runs has rows that refer to nothing."]


async def test_check_finds_an_index_that_disagrees_with_its_table(db, waiting, store):
    [(page,)] = sql(db, "SELECT rootpage FROM sqlite_master WHERE name = 'purra_requests_by_id'")
    [(size,)] = sql(db, "PRAGMA page_size")
    data = bytearray(Path(db).read_bytes())
    data[data.index(b"req_", (page - 1) * size)] = ord("x")
    Path(db).write_bytes(data)
    assert "purra_requests_by_id" in (await check(store))[0]


async def test_text_that_cannot_be_decoded_hides_no_other_run(db, store):
    bad = [await asker(store).submit("Go") for _ in range(2)]
    sql(db, "UPDATE purra_journal SET body = CAST(x'ff' AS TEXT)")
    good = await asker(store).submit("Go")
    assert [line.split(":")[0] for line in await check(store)] == [f"Run {run.id}" for run in bad]
    await work_off(asker(store), concurrency=1)
    assert await status(good) == "waiting"
    assert "damaged" in (await bad[0].info()).reason
