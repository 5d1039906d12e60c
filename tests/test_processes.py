"""Pauses that cross real processes."""

import pytest

from purra_interaction import Ask, Question, ToolContext, UserInputRequired, open_store, tool
from tests.processes import Child
from tests.support import Script, ask, call, make_agent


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
