"""What a release stored opens whole today, and each of its runs goes on."""

import json
import re
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import replace
from decimal import Decimal
from typing import get_args

import pytest
from alembic import command
from alembic.config import Config

from purra_interaction import (
    ALL_SCOPES,
    ClarificationWorkflow,
    NotAllowed,
    NotFound,
    Person,
    Question,
    RunCancelled,
    Usage,
    Worker,
    tool,
)
from purra_interaction.admin import upkeep
from purra_interaction.domain.journal import codec
from purra_interaction.domain.types.audit import AuditType
from purra_interaction.storage.engine.migrate import REVISIONS, scripts
from purra_interaction.storage.records import slack_messages
from purra_interaction.storage.tables import metadata
from purra_interaction.testing import Clock
from tests.released.stories import HERE, ODD_TEXT, SCOPE, WRITTEN_AT, Cast
from tests.released.stories_0002 import (
    COOKIE,
    PROOFS,
    QUORUM,
    SCOPE_0002,
    SCOPE_OF_CALLS,
    SCOPE_OF_RECORDS,
    SLACK_MESSAGE,
    Cast0002,
    Receipt,
    sessions_of,
)
from tests.storage.postgres import helpers as postgres
from tests.support.workers import stored

pytestmark = pytest.mark.anyio

DUMPS = sorted(HERE.glob("*.sql"))
TODAYS = HERE / f"{REVISIONS[-1]}.sql"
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
OUTPUTS_0002 = {
    **dict.fromkeys(["parked", "refused"], "Recovered"),
    **dict.fromkeys(["typed", "corrected"], '{"total":"12.50"}'),
    **dict.fromkeys(["moved", "repeated"], "paid"),
    **dict.fromkeys(["quorum", "escalated"], "Refunded"),
    "blocked": "Began",
    "first": "Hello",
    "dequeued": "Noted",
    "queued": "9 messages",
    "summarised": "It remembers",
    "clipped": "It fits",
    "attached": "Every byte is there",
    "role": "production",
}
# Fields of schema 0001. A field that is added needs a story.
IN_NO_STORY = {
    *("asked.expires_in", "begun.trace", "cut.may_be_running", "lost.cost", "wrote.restart"),
    *("moved.by", "moved.extend", "moved.trace", "replied.incomplete"),
    *("started.arguments", "started.idempotent"),
}
# Columns of schema 0001. A column that is added needs a story.
COLUMNS_IN_NO_STORY = {
    *("purra_asks.owner", "purra_asks.held_until"),
    *("purra_receipts.writer", "purra_receipts.serial", "purra_receipts.at"),
}


@pytest.fixture
def clock():
    clock = Clock(WRITTEN_AT)
    clock.advance(24 * 3600)
    return clock


@pytest.fixture
def db(db_kind, tmp_path, request):
    """With no tables."""
    if db_kind == "postgres":
        return postgres.new_schema(request.getfixturevalue("cluster").url)
    return str(tmp_path / "released.db")


@pytest.fixture(params=DUMPS, ids=lambda dump: dump.stem)
def everything(request, db, db_kind, reopen):
    """A store whose first use finds the released rows, in the schema that they were written to."""
    store = reopen(scope=ALL_SCOPES)
    with loaded(request.param, db if db_kind == "sqlite" else ":memory:") as released:
        if db_kind == "postgres":
            with store._backend.database.migration() as server:
                recreate(released, server, revision=request.param.stem)
    return store


@contextmanager
def loaded(dump, path=":memory:"):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(dump.read_text(encoding="utf-8"))
        yield connection


def columns_of(connection):
    """By table, in an order that suits the foreign keys."""
    found = {
        table.name: [row[1] for row in connection.execute(f"PRAGMA table_info({table.name})")]
        for table in metadata.sorted_tables
    }
    return {table: columns for table, columns in found.items() if columns}


def recreate(released, server, revision):
    config = Config(attributes={"connection": server})
    config.set_main_option("script_location", str(scripts()))
    command.upgrade(config, revision)
    for table, columns in columns_of(released).items():
        insert = f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(columns))})"
        if rows := released.execute(f"SELECT * FROM {table}").fetchall():
            server.exec_driver_sql(insert, rows)
        if "num" in columns:
            sequence = f"pg_get_serial_sequence('{table}', 'num')"
            server.exec_driver_sql(f"SELECT setval({sequence}, max(num)) FROM {table}")


async def settle_all(store, by=None):
    for request in await store.list_pending("waiting"):
        if request.kind == "question":
            values = {"env": "production", "day": "2 Jan 2027"}
            answers = {q.id: values[q.id] for q in request.questions}
            await store.answer(request.id, answers=answers, by=by)
        elif request.kind == "reconcile":
            await store.reconcile(request.id, outcome="done", result="found in the ledger")
        else:
            await store.approve(request.id, by=by)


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


@pytest.mark.parametrize("everything", DUMPS[1:], ids=lambda dump: dump.stem, indirect=True)
async def test_runs_that_use_what_0002_added_finish(everything, clock):
    store = everything.scoped(SCOPE_0002)
    cast, infos = Cast0002(store), {info.title: info for info in await store.list_runs()}
    assert infos["parked"].retry_at and infos["queued"].queued and infos["blocked"].blocked
    assert (infos["refused"].error_kind, str(infos["moved"].preset)) == ("auth", "moved@2")
    requests = {request.agent_path[0]: request for request in await store.list_pending("waiting")}
    assert requests["quorum"].approval == replace(QUORUM, summary=None)  # it was edited
    assert requests["quorum"].requested_by == "rita"
    assert [vote.by for vote in requests["quorum"].votes] == ["ann", "max"]
    assert requests["repeated"].call.repeats

    with pytest.raises(NotAllowed):
        await store.answer(requests["role"].id, answers={"env": "production"}, by="ann")
    clock.advance(2 * 86_400)  # until the parked run is due
    everyone = Person("eve", roles=["finance", "ops"])
    await settle_all(store, by=everyone)
    runs = {
        title: await store.get_run(info.id, cast.agents[info.preset.id])
        for title, info in infos.items()
    }
    await runs["refused"].proceed()
    await Worker(cast.agents.values(), store).run_until_idle()
    await settle_all(store, by=everyone)  # the queued turn's question
    await Worker(cast.agents.values(), store).run_until_idle()

    results = {title: await run.wait(0) for title, run in runs.items()}
    assert {title: result.output for title, result in results.items()} == OUTPUTS_0002
    assert sorted(cast.effects) == ["pay 50 EUR", "pay 60 EUR", "refund 71", "refund 80"]
    assert results["typed"].value == results["corrected"].value == Receipt(total=Decimal("12.50"))
    assert await upkeep.check(everything) == []


@pytest.mark.parametrize("everything", DUMPS[1:], ids=lambda dump: dump.stem, indirect=True)
async def test_stored_calls_keep_their_results_and_go_on(everything):
    store = everything.scoped(SCOPE_OF_CALLS)
    cast = Cast0002(store)
    counted = tool(name="count")(lambda: "It ran again")
    assert (await store.call(counted, {}, key="counted")).value == {"count": 3}
    await settle_all(store)
    assert (await store.call(cast.tools["pay"], {"amount": 90}, key="waits")).value == "paid"
    assert cast.effects == ["pay 90 EUR"]


@pytest.mark.parametrize("everything", DUMPS[1:], ids=lambda dump: dump.stem, indirect=True)
async def test_sessions_slack_messages_labels_and_erasures_still_hold(everything):
    store = everything.scoped(SCOPE_OF_RECORDS)
    assert [await sessions_of(store).find(f"{COOKIE} {n}") for n in range(len(PROOFS))] == PROOFS
    [asked] = await store.list_pending(labels={"order": "B8"})
    places = await store._backend.read(lambda tx: slack_messages.places(tx, asked.id))
    assert places == [SLACK_MESSAGE]

    assert [(r.type, r.erased) for r in await store.audit()] == [
        *(("call", True), ("decision", True)),
        *(("grant", False), ("revocation", False), ("erasure", False)),
    ]
    cast = Cast0002(store)
    with pytest.raises(NotFound):
        await store.call(cast.tools["pay"], {"amount": 91}, key="erased")
    assert cast.effects == []


async def test_stored_requests_and_runs_can_be_searched(everything):
    store = everything.scoped(SCOPE)
    [run] = await store.list_runs(search="CRASHED")
    assert run.title == "crashed"
    gated = [r for r in await store.list_requests() if r.call and r.call.risk == "high"]
    assert await store.list_requests(risk="high") == gated
    assert gated[0] in await store.list_requests(search=gated[0].call.name)


def test_todays_format_has_a_file_with_every_kind_of_entry_and_every_new_field():
    with loaded(TODAYS) as connection:
        rows = connection.execute("SELECT tag, version, body FROM purra_journal").fetchall()
    assert {(f.tag, f.version) for f in codec.FORMATS} == {row[:2] for row in rows}
    stored = {f"{tag}.{name}" for tag, _, body in rows for name in json.loads(body)}
    fields = {f"{f.tag}.{name}" for f in codec.FORMATS for name in f.defaults if name != "run"}
    assert fields - stored == IN_NO_STORY


def test_todays_file_has_the_declared_schema_and_a_value_in_every_column():
    with loaded(TODAYS) as connection:
        columns = columns_of(connection)
        unfilled = {
            f"{table}.{name}"
            for table, names in columns.items()
            for name in names
            if connection.execute(f"SELECT count({name}) FROM {table}").fetchone() == (0,)
        }
        audited = {type for [type] in connection.execute("SELECT type FROM purra_audit")}
    declared = {name: {c.name for c in table.c} for name, table in metadata.tables.items()}
    assert {table: set(names) for table, names in columns.items()} == declared
    assert unfilled == COLUMNS_IN_NO_STORY
    assert audited == set(get_args(AuditType))


async def test_the_audit_trail_has_what_was_decided_before_it_existed(everything):
    settled = {r.id: r.settled_at for r in await everything.list_requests() if r.decision}
    records = await everything.audit(limit=1000)
    records = [record for record in records if record.scope != SCOPE_OF_RECORDS]
    decided = [r for r in records if r.type == "decision" and r.outcome != "cancelled"]
    assert {r.request_id: r.at for r in decided} == settled
    assert {"pending", "done"} <= {r.outcome for r in records if r.type == "call"}
    granted = [r.details["grant"] for r in records if r.type == "grant"]
    assert granted == [grant.id for grant in await everything.grants()] != []


async def test_keys_are_stored_only_as_hashes(everything):
    hashes = await stored(everything, "SELECT key, digest FROM purra_keys WHERE digest != ''")
    assert hashes and all(re.fullmatch("[0-9a-f]{32}", text) for row in hashes for text in row)
