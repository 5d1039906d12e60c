"""What a release stored opens whole today, and each of its runs goes on."""

import sqlite3
from contextlib import closing

import pytest

from purra_interaction import (
    ALL_SCOPES,
    ClarificationWorkflow,
    Question,
    RunCancelled,
    Usage,
    Worker,
    open_store,
)
from purra_interaction.admin import upkeep
from purra_interaction.domain.journal import codec
from purra_interaction.storage.engine.migrate import REVISIONS
from purra_interaction.testing import Clock
from tests.released.stories import HERE, ODD_TEXT, SCOPE, WRITTEN_AT, Cast

pytestmark = pytest.mark.anyio

DUMPS = sorted(HERE.glob("*.sql"))
STATUSES = {
    **dict.fromkeys(["question", "booking", "budget", "approval", "reconcile"], "waiting"),
    **dict.fromkeys(["tree", "plan", "chat"], "waiting"),
    **dict.fromkeys(["ready", "edited", "expiring"], "ready"),
    **{name: name for name in ("stopped", "failed", "cancelled")},
    "granted": "completed",
    "Hi": "completed",
    "crashed": "running",
}
ANSWERED = '{"answers":{"env":"production"}}'
OUTPUTS = {
    "question": ANSWERED,
    "booking": "room 7 on 2027-01-02 for guest-1",
    "budget": "Extended",
    "approval": "paid",
    "edited": "paid",
    "reconcile": "found in the ledger",
    "crashed": "found in the ledger",
    "expiring": "staging",
    "tree": "paid",
    "plan": "Shipped",
    "chat": "5 messages",
    "stopped": "3 messages",
    "failed": "Recovered",
    "ready": "Began",
    "granted": "paid",
    "Hi": "Hello",
}


@pytest.fixture
def clock():
    clock = Clock(WRITTEN_AT)
    clock.advance(24 * 3600)
    return clock


@pytest.fixture(params=DUMPS, ids=lambda dump: dump.stem)
async def everything(request, tmp_path, db_kind, reopen, clock):
    """The released file itself, or on PostgreSQL a copy of its rows."""
    path = tmp_path / "released.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(request.param.read_text(encoding="utf-8"))
    async with open_store(path, ALL_SCOPES, clock=clock) as file:
        if db_kind == "postgres":
            await upkeep.copy(file, server := reopen(scope=ALL_SCOPES))
        yield server if db_kind == "postgres" else file


async def settle_all(store):
    for request in await store.list_pending("waiting"):
        if request.kind == "question":
            values = {"env": "production", "day": "2 Jan 2027"}
            await store.answer(request.id, answers={q.id: values[q.id] for q in request.questions})
        elif request.kind == "reconcile":
            await store.reconcile(request.id, outcome="done", result="found in the ledger")
        else:
            await store.approve(request.id)


@pytest.mark.on("sqlite", "postgres")
async def test_every_run_finishes_and_nothing_is_done_twice(everything):
    assert await upkeep.check(everything) == []
    store = everything.scoped(SCOPE)
    cast, infos = Cast(store), {info.title: info for info in await store.list_runs()}
    assert {title: info.status for title, info in infos.items()} == STATUSES
    waiting = await store.list_pending("waiting")
    assert {request.kind for request in waiting} == {"question", "approval", "budget", "reconcile"}
    assert ("tree", "child", "leaf") in {request.agent_path for request in waiting}
    assert [step.done for step in infos["plan"].plan] == [True, False]
    assert infos["question"].deadline.isoformat() == "2026-12-27T00:00:00+00:00"

    runs = {title: await store.get_run(info.id) for title, info in infos.items()}
    for title in ("stopped", "failed"):
        await runs[title].proceed()
    told = []
    worker = Worker(cast.agents.values(), everything, notify={"audit": told.append})
    for _ in range(2):  # the call that the crash cut short is a request only once it is found
        await settle_all(store)
        await worker.run_until_idle()

    with pytest.raises(RunCancelled):
        await runs.pop("cancelled").wait(0)
    results = {title: await run.wait(0) for title, run in runs.items()}
    assert [title for title in results if OUTPUTS[title] not in results[title].output] == []
    assert sorted(cast.effects) == ["pay 10", "pay 21", "pay 40"]
    reply = results["question"].messages[1]
    assert (reply.text, reply.opaque, reply.calls[0].id) == (ODD_TEXT, {"signature": "abc"}, "c_1")
    assert results["question"].usage == Usage(110, 15, 2, 1, cache_read_tokens=50, cost_usd=0.14)
    assert f"{infos['failed'].id}" in {note.run.id for note in told if note.type == "run.failed"}
    for run in runs.values():
        assert (await run.events())[-1].status == "completed"
    assert await upkeep.check(everything) == []


@pytest.mark.on("sqlite", "postgres")
async def test_keys_grants_and_checkpoints_still_hold(everything):
    store = everything.scoped(SCOPE)
    cast, infos = Cast(store), {info.title: info for info in await store.list_runs()}
    assert (await cast.agents["granted"].submit("granted", key="granted")).id == infos["granted"].id
    [edited] = await store.list_pending("ready")
    assert await store.approve(edited.id, arguments={"amount": 21}, key="edit-1") == edited

    assert [(grant.tool, grant.granted_by) for grant in await store.grants()] == [
        ("pay", "finance")
    ]
    assert (await cast.agents["granted"].run("Again")).output == "paid"

    asked = await store.ask(
        Question("env", "Where?"), key="before", checkpoint={"ticket": ODD_TEXT}
    )
    assert asked.created_at == WRITTEN_AT
    await store.answer(asked.id, answers={"env": "staging"})
    seen = []
    await ClarificationWorkflow(store).resume(asked.id, submit=lambda s, _: seen.append(s) or "job")
    assert [snapshot.checkpoint for snapshot in seen] == [{"ticket": ODD_TEXT}]


def test_todays_format_has_a_file_with_every_kind_of_entry():
    text = (HERE / f"{REVISIONS[-1]}.sql").read_text(encoding="utf-8")
    assert [f.tag for f in codec.FORMATS if f",'{f.tag}',{f.version}," not in text] == []
