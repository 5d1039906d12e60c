"""Ready runs of a revision that a worker lacks."""

import pytest

from purra_interaction import Preset, Receiver
from purra_interaction.runtime.worker import stale
from purra_interaction.storage.operations import claims, leases
from purra_interaction.storage.records import queue
from tests.support import Script, make_agent
from tests.support.workers import eventually, status, stored, work_off, working

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    monkeypatch.setattr(stale, "_PAGE", 2)


def revision(store, name):
    return make_agent(store, Script("done"), preset=Preset("clerk", name))


async def test_fresh_work_goes_first_and_each_stale_run_is_read_once(store, monkeypatch, caplog):
    read, snapshot, told = [], leases.snapshot, []
    notify = {"ops": Receiver(told.append, ["run.blocked"])}
    old = [await revision(store, name).submit("Go") for name in "11133"]
    new = revision(store, "2")
    fresh = await new.submit("Go")

    def noting(tx, scope, run_id):
        read.append(run_id)
        return snapshot(tx, scope, run_id)

    monkeypatch.setattr(leases, "snapshot", noting)
    for _ in range(2):
        await work_off(new, concurrency=1, notify=notify)
    ids = sorted(run.id for run in old)
    assert (read[0], sorted(read[1:])) == (fresh.id, ids)
    assert sorted(each.run.id for each in told) == ids
    for info in await store.list_runs("ready"):
        assert info.blocked and f"{info.id} began under preset {info.preset}" in info.reason
    assert [record.levelname for record in caplog.records] == ["ERROR"] * 2  # one for each revision

    await old[-1].move_to(new)
    await work_off([revision(store, "1"), new])
    assert [await status(run) for run in old] == ["completed"] * 3 + ["ready", "completed"]


async def test_a_worker_that_keeps_running_marks_those_of_its_scope(store, reopen, monkeypatch):
    monkeypatch.setattr(stale, "_PAUSE", 0.01)
    told, old = [], revision(store, "1")
    elsewhere = await old.submit("Go", store=reopen(scope="another"))
    for _ in range(3):
        await old.submit("Go")
    async with working(
        revision(store, "2"), notify={"ops": Receiver(told.append, ["run.blocked"])}
    ):
        await eventually(lambda: len(told) == 3)
    assert not (await elsewhere.info()).blocked


async def test_a_damaged_one_does_not_keep_the_others_from_being_marked(store):
    old = revision(store, "1")
    damaged = await old.submit("Go")
    await stored(store, "UPDATE purra_journal SET body = '{'")
    whole = await old.submit("Go")
    await work_off(revision(store, "2"))
    assert "damaged" in (await damaged.info()).reason
    assert "clerk@1" in (await whole.info()).reason


async def test_one_that_was_moved_since_it_was_read_is_not_marked(store):
    run, backend = await revision(store, "1").submit("Go"), store._backend
    me = claims.Claimant("me", None, (Preset("clerk", "2"),))
    [seen] = await backend.read(lambda tx: queue.stale(tx, me.presets, None, 1))
    await run.move_to(revision(store, "3"))
    assert await backend.write(lambda tx: claims.skip_stale(tx, me, {seen: "Old."})) == []
    assert not (await run.info()).blocked
