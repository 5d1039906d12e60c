"""Pauses that cross real processes."""

import subprocess
import sys
from pathlib import Path

import pytest

from purra_interaction import UserInputRequired
from tests.support import Script, ask, make_agent

LISTENER = """
import sys
from purra_interaction import open_store

store = open_store(sys.argv[1])
for line in sys.stdin:
    print(store.sync.answer(line.strip(), revision=1, answers={"env": "x"}).state, flush=True)
"""

INTERVIEW = """
import sys
from purra_interaction import *
from tests.support import Script, call, make_agent

@tool
def interview(ctx: ToolContext):
    heard = [*ctx.state, ctx.answers["word"]] if ctx.outcome else []
    return Ask(Question("word", f"Word {len(heard)}?"), heard) if len(heard) < 3 else "".join(heard)

store = open_store(sys.argv[1])
agent = make_agent(store, Script(call("interview"), lambda r: r.messages[-1].content), interview)
if sys.argv[2]:
    [request] = store.sync.list_pending()
    store.sync.answer(request.id, answers={"word": sys.argv[2]})
try:
    print(agent.sync.run("Go", key="the run").output)
except UserInputRequired as pause:
    print(*(request.questions[0].prompt for request in pause.requests))
"""


def test_a_request_can_be_answered_the_instant_it_is_heard_of(db, store):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    run = make_agent(store, Script(*[ask()] * 20, "Done")).sync.submit("Go")
    with subprocess.Popen([sys.executable, "-c", LISTENER, db], **pipes) as listener:
        for _ in range(20):
            with pytest.raises(UserInputRequired) as pause:
                run.sync.result()
            print(pause.value.request_id, file=listener.stdin)
            assert listener.stdout.readline() == "ready\n"
    assert run.sync.result().output == "Done"


def test_each_of_a_tools_questions_is_answered_from_a_new_process(db):
    root = Path(__file__).parent.parent
    said = [
        subprocess.check_output([sys.executable, "-c", INTERVIEW, db, word], text=True, cwd=root)
        for word in ("", "a", "b", "c")
    ]
    assert said == ["Word 0?\n", "Word 1?\n", "Word 2?\n", "abc\n"]
