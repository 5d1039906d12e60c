"""Transactions that are really open at the same time, on connections of their own."""

import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from purra_interaction import (
    ConversationBusy,
    IdempotencyConflict,
    PostgresClarification,
    Request,
    RequestClosed,
    Run,
    Worker,
    open_store,
)
from purra_interaction.storage.engine.postgres import connections, server
from tests.storage.postgres.helpers import backends, holding, race, sql, until_blocked
from tests.storage.sqlite.helpers import asker, finish, pause, refused
from tests.support import Script, make_agent
from tests.support.processes import PATIENCE, processes, until

NEW_RUNS = "LOCK TABLE purra_runs IN SHARE MODE"
ROOTS = "SELECT FROM purra_runs FOR UPDATE"


def split(outcomes, kind):
    [winner] = [outcome for outcome in outcomes if isinstance(outcome, kind)]
    return winner, {type(outcome) for outcome in outcomes if outcome is not winner}


def test_racing_submits_with_one_key_make_one_run(db, store):
    store.sync.list_pending()
    submit = partial(asker(store).sync.submit, "Ship it", key="order-1")

    runs = race(db, NEW_RUNS, submit, submit, submit)

    assert sql(db, "SELECT id FROM purra_runs") * 3 == [(run.id,) for run in runs]


def test_racing_submits_of_different_prompts_with_one_key_conflict(db, store):
    store.sync.list_pending()
    submits = [partial(asker(store).sync.submit, prompt, key="order-1") for prompt in "ab"]

    assert split(race(db, NEW_RUNS, *submits), Run)[1] == {IdempotencyConflict}


@pytest.mark.parametrize("earlier", [0, 1])
def test_of_racing_turns_of_a_conversation_one_begins(db, store, earlier):
    agent = make_agent(store, Script("done"))
    agent.sync.run("Hello", conversation="chat" if earlier else "another")
    submit = partial(agent.sync.submit, "Ship it", conversation="chat")

    winner, losers = split(race(db, NEW_RUNS, submit, submit, submit), Run)

    assert losers == {ConversationBusy}
    assert sql(db, "SELECT turn FROM purra_runs WHERE id = %s", winner.id) == [(earlier + 1,)]


def test_of_racing_answers_one_lands(db, store, reopen):
    id = pause(store).request_id
    answers = [partial(reopen().sync.answer, id, answers={"env": env}) for env in "ab"]

    outcomes = race(db, "LOCK TABLE purra_requests IN SHARE MODE", *answers)

    winner, losers = split(outcomes, Request)
    assert losers == {RequestClosed}
    assert store.sync.get(id).answers == winner.answers


def test_a_worker_passes_over_a_run_that_is_locked(db, store):
    agent = asker(store)
    runs = [agent.sync.submit(prompt) for prompt in "ab"]

    with holding(db, "SELECT FROM purra_runs ORDER BY num LIMIT 1 FOR UPDATE"):
        Worker(agent).sync.run_until_idle()

    assert [run.sync.info().status for run in runs] == ["ready", "waiting"]


def test_a_store_opens_no_more_connections_than_its_pool_size(db, waiting):
    until(lambda: not backends(db))
    store = PostgresClarification(db, pool_size=4)
    calls = [store.sync.list_pending, partial(asker(store).sync.submit, "Ship it")] * 8

    with ThreadPoolExecutor(len(calls)) as threads, store.sync:
        with holding(db, "LOCK TABLE purra_runs"):
            futures = [threads.submit(call) for call in calls]
            until_blocked(db, 4)
        assert [future.exception(PATIENCE) for future in futures] == [None] * 16
        assert len(backends(db)) == 4


def test_a_lock_that_is_never_freed_is_reported(db, waiting, store, monkeypatch):
    monkeypatch.setattr(server, "LOCK_WAIT", 0.1)

    with holding(db, ROOTS), refused("Look for a transaction that holds its locks.$"):
        store.sync.answer(waiting.request_id, answers={"env": "staging"})


def answer_and_freeze(line, db, id):
    def freeze_and_commit(session):
        connections.commit = commit
        line.send("freezing")
        signal.raise_signal(signal.SIGSTOP)  # after os.kill, this thread could run on a little
        commit(session)

    commit, connections.commit = connections.commit, freeze_and_commit
    server.FROZEN_WAIT = 0.3
    with pytest.raises(RequestClosed):
        open_store(db).sync.answer(id, answers={"env": "production"})
    return "refused"


def test_a_process_frozen_in_a_transaction_loses_its_locks(db, waiting, store, spawn):
    child = spawn(answer_and_freeze, db, waiting.request_id)
    assert child.hear() == "freezing"

    finish(store, waiting.request_id)

    child.thaw()
    assert child.hear() == "refused"
    assert store.sync.get(waiting.request_id).answers == {"env": "staging"}


def fork_and_go_on(line, db):
    store = open_store(db)
    first, second = pause(store), pause(store)
    child = processes.get_context("fork").Process(target=finish, args=(store, first.request_id))
    child.start()
    finish(store, second.request_id)
    child.join()
    return child.exitcode, store.sync.list_pending()


def test_a_store_works_on_both_sides_of_a_fork(db, spawn):
    assert spawn(fork_and_go_on, db).hear() == (0, [])
