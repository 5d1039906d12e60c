"""Pauses that cross real processes."""

import pytest

from purra_interaction import (
    Ask,
    Question,
    RequestOpened,
    ToolContext,
    UserInputRequired,
    open_store,
    tool,
)
from tests.support import Script, ask, call, make_agent
from tests.support.gated import pay, payer
from tests.support.processes import Child, preload

preload(__name__)


def answer_what_is_heard(line, db):
    with open_store(db).sync as store:
        while request_id := line.recv():
            line.send(store.answer(request_id, revision=1, answers={"env": "x"}).state)


def test_a_request_can_be_answered_the_instant_it_is_heard_of(db, store):
    run = make_agent(store, Script(*[ask()] * 20, "Done")).sync.submit("Go")
    listener = Child(answer_what_is_heard, db)
    try:
        for _ in range(20):
            with pytest.raises(UserInputRequired) as pause:
                run.sync.result()
            listener.line.send(pause.value.request_id)
            assert listener.hear() == "ready"
    finally:
        listener.kill()
    assert run.sync.result().output == "Done"


def answer_what_opens(line, db, run_id):
    with open_store(db).sync as store, store.get_run(run_id).sync.watch() as events:
        line.send("listening")
        opened = next(event for event in events if isinstance(event, RequestOpened))
        return store.answer(opened.request_id, revision=1, answers={"env": "x"}).state


def test_a_watcher_can_answer_as_the_request_opens_before_the_run_pauses(db, store):
    linger = tool(name="linger")(lambda: listener.hear())
    model = Script([ask(), call("linger")], "Done")
    run = make_agent(store, model, linger).sync.submit("Go")
    listener = Child(answer_what_opens, db, run.id)
    try:
        assert listener.hear() == "listening"
        assert run.sync.result().output == "Done"
    finally:
        listener.kill()
    assert [result.content for result in model.results] == ['{"answers":{"env":"x"}}', "ready"]


@tool
def interview(ctx: ToolContext):
    heard = [*ctx.state, ctx.answers["word"]] if ctx.outcome else []
    return Ask(Question("word", f"Word {len(heard)}?"), heard) if len(heard) < 3 else "".join(heard)


def say(line, db, word):
    store = open_store(db)
    agent = make_agent(
        store, Script(call("interview"), lambda r: r.messages[-1].content), interview
    )
    if word:
        [request] = store.sync.list_pending()
        store.sync.answer(request.id, answers={"word": word})
    try:
        return agent.sync.run("Go", key="the run").output
    except UserInputRequired as pause:
        return [request.questions[0].prompt for request in pause.requests]


def test_each_of_a_tools_questions_is_answered_from_a_new_process(db):
    said = [Child(say, db, word).hear() for word in ("", "a", "b", "c")]
    assert said == [["Word 0?"], ["Word 1?"], ["Word 2?"], "abc"]


def play_a_mixed_round(line, db):
    """What ran in this process, and the requests or the results that it came to."""
    ledger = []
    note = tool(name="note")(lambda: ledger.append("note") or "noted")
    model = Script([pay("a"), call("note"), pay(amount="lots"), pay("b")], "Done")
    try:
        make_agent(open_store(db), model, payer(ledger), note).sync.run("Go", key="the run")
    except UserInputRequired as pause:
        return ledger, pause.requests
    return ledger, model.results


def test_an_approval_and_a_denial_outlive_the_process_that_asked(db, store):
    ran, (a, b) = Child(play_a_mixed_round, db).hear()
    assert ran == ["note"]
    store.sync.deny(b.id, reason="Wrong account")
    store.sync.approve(a.id)

    ran, (paid, noted, invalid, denied) = Child(play_a_mixed_round, db).hear()
    assert (ran, paid.content, noted.content) == ([("a", 1)], "paid a", "noted")
    assert invalid.is_error and "amount" in invalid.content
    assert denied.is_error and "Wrong account" in denied.content
