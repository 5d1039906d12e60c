"""Opt-in: the whole flow against a real model on any compatible server.

    PURRA_TEST_BASE_URL=http://127.0.0.1:8080/v1 pytest -s tests/integrations/test_real_model.py

PURRA_TEST_MODEL names the model, and PURRA_TEST_API_KEY is its key, if it needs one.
"""

import json
import os
import runpy
import subprocess
import sys

import pytest

from purra_interaction import ModelFinished, Reply, TextDelta, open_store
from tests.support.streaming import only, shown

pytestmark = [
    pytest.mark.on("sqlite"),
    pytest.mark.skipif("PURRA_TEST_BASE_URL" not in os.environ, reason="set PURRA_TEST_BASE_URL"),
    pytest.mark.timeout(900),
]

APP = '''
import os
from dataclasses import replace

from purra_interaction import Agent, Preset, Reply, ToolCall, ToolResult, UserMessage, ask_user
from purra_interaction.providers import OpenAIChat

QUESTION = {"id": "city", "prompt": "Which city?", "choices": ["Oslo", "Lima"]}
EXAMPLE = [
    UserMessage("Book a hotel. Ask me which city: Oslo or Lima."),
    Reply(calls=[ToolCall("ask_user", {"questions": [QUESTION]}, "example01")]),
    ToolResult("example01", "ask_user", '{"answers":{"city":"Lima"}}'),
    Reply("You chose Lima."),
]


class Coached(OpenAIChat):
    """A very small model fills a nested schema only after it has seen that done."""

    async def reply(self, request):
        return await super().reply(replace(request, messages=[*EXAMPLE, *request.messages]))


name = os.environ.get("PURRA_TEST_MODEL", "local")
settings = {
    "base_url": os.environ["PURRA_TEST_BASE_URL"],
    "api_key": os.environ.get("PURRA_TEST_API_KEY", "none"),
    "options": {"temperature": 0},
}
model = Coached(name, **settings)
agent = Agent(model, Preset("real", "1"), tools=[ask_user], max_reply_tokens=200)
writer = Agent(OpenAIChat(name, **settings), Preset("writer", "1"), max_reply_tokens=400)
'''

EXECUTOR = """
import sys

from app import writer
from purra_interaction import open_store

with open_store(sys.argv[1]).sync as store:
    with store.get_run(sys.argv[2], writer).sync.stream() as events:
        print("The executor's stream ended at:", list(events)[-1].status)
"""


@pytest.fixture
def purra(tmp_path, db):
    (tmp_path / "app.py").write_text(APP)

    def run(*words, status=0):
        command = [sys.executable, "-m", "purra_interaction", *words, "--db", db]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        print(f"$ purra {' '.join(words)}\n{done.stdout}{done.stderr}[exit {done.returncode}]")
        assert done.returncode == status
        return done.stdout

    return run


def test_a_real_model_asks_and_uses_the_answer(purra):
    prompt = "Deploy the app. Ask me which environment: staging or production."
    purra("run", "app.py:agent", prompt, status=5)
    purra("list")
    [request] = json.loads(purra("list", "--json"))
    for _ in range(2):
        purra("answer", request["id"], f"{request['questions'][0]['id']}=staging")
    assert "staging" in purra("resume", "app.py:agent", request["id"]).lower()
    purra("log", request["run_id"])


def test_a_real_model_streams_is_stopped_from_another_process_and_continues(tmp_path, db):
    (tmp_path / "app.py").write_text(APP)
    writer = runpy.run_path(str(tmp_path / "app.py"))["writer"]
    with (store := open_store(db)).sync:
        run = writer.sync.submit("Describe the water cycle in three sentences.", store=store)
        seen, command = [], [sys.executable, "-c", EXECUTOR, db, run.id]
        with subprocess.Popen(command, cwd=tmp_path) as executor, run.sync.watch() as events:
            for event in events:
                seen.append(event)
                if isinstance(event, TextDelta) and len(only(TextDelta, seen)) == 5:
                    run.sync.stop()
        assert (executor.returncode, seen[-1].status) == (0, "stopped")
        print("Deltas before the stop:", [event.text for event in only(TextDelta, seen)])

        with run.sync.proceed().sync.stream(after=seen[-1].seq) as events:
            seen += events
        replies = [message for message in run.sync.result().messages if isinstance(message, Reply)]
        for reply in replies:
            print(f"Reply, incomplete={reply.incomplete}: {reply.text!r}")
        assert replies[0].incomplete and replies[-1].text and not replies[-1].incomplete
        assert only(ModelFinished, seen)[0].reason == "stop"
        assert seen == run.sync.events() and shown(seen) == [reply.text for reply in replies]
