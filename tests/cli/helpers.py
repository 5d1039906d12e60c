import json
import os
import pty
import select
import signal
import subprocess
import sys
from typing import NamedTuple

import pytest

from purra_interaction import Budgets, OutcomeUnknown, Reply, UserInputRequired, tool
from tests.support import Script, call, make_agent

PURRA = [sys.executable, "-m", "purra_interaction"]

# Asks twice, and notes each model and tool call in calls.txt.
APP_SOURCE = '''
from purra_interaction import *
from purra_interaction.testing import FunctionModel

def note(text):
    with open("calls.txt", "a") as calls:
        print(text, file=calls)

@tool
def prepare() -> str:
    """Prepare."""
    note("prepare")
    print("chatter from a tool")
    return "prepared"

def script(request):
    turn = sum(isinstance(message, Reply) for message in request.messages)
    note(f"model {turn}")
    if turn == 3:
        results = [m.content for m in request.messages if isinstance(m, ToolResult)]
        return Reply(" ".join(results), usage=Usage(10, 5))
    call = [
        ToolCall("prepare"),
        ToolCall("ask_user", {"questions": [{"id": "env", "prompt": "Where?"}]}),
        ToolCall("ask_user", {"questions": [{"id": "go", "prompt": "Now?", "type": "boolean"}]}),
    ][turn]
    return Reply(calls=[call], usage=Usage(10, 5))

def make(revision="1", store=None):
    tools = [ask_user, prepare]
    return Agent(FunctionModel(script), Preset("app", revision), tools=tools, store=store)

agent = make()
revised = make("2")
housed = make(store=SqliteClarification("own.db", scope="team"))
'''


@tool(risk="high")
def deploy(env: str, replicas: int = 1) -> str:
    """Deploy."""
    return f"deployed to {env}"


@tool
def charge(cents: int) -> str:
    """Charge a card."""
    raise OutcomeUnknown("the line dropped")


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def refusal(self, status):
        """The message, which must be one line and all that was printed."""
        assert (self.status, self.out) == (status, ""), self
        assert self.err.startswith("purra: ") and self.err.count("\n") == 1, self
        return self.err


def spawn(*arguments, **environment):
    done = subprocess.run(
        [*PURRA, *arguments],
        env=os.environ | environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    return Done(done.returncode, done.stdout, done.stderr)


def pause_on(store, step, *tools, prompt="Ship it", **options):
    """The request that a new run opens when its model takes this step."""
    with pytest.raises(UserInputRequired) as raised:
        make_agent(store, Script(step, "Done."), *tools).sync.run(prompt, **options)
    return raised.value.requests[0]


def an_approval(store, env="prod"):
    return pause_on(store, Reply("Tests pass.", [call("deploy", env=env)]), deploy)


def a_doubt(store):
    return pause_on(store, call("charge", cents=5), charge)


def a_spent_budget(store, name="max_model_calls"):
    return pause_on(store, "Hi.", budgets=Budgets(**{name: 0}, on_exhausted="ask"))


class Terminal:
    """`purra` in a process of its own, on a pseudo-terminal."""

    def __init__(self, *arguments):
        self._keyboard, screen = pty.openpty()
        self._unread = b""
        self.process = subprocess.Popen(
            [*PURRA, *arguments],
            stdin=screen,
            stdout=screen,
            stderr=screen,
            env=os.environ | {"TERM": "dumb", "COLUMNS": "80"},
        )
        os.close(screen)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._keyboard)

    def expect(self, text):
        """Read up to the text, and return what came before it."""
        while text.encode() not in self._unread:
            assert select.select([self._keyboard], [], [], 60)[0], self._unread
            self._unread += os.read(self._keyboard, 4096)
        before, _, self._unread = self._unread.partition(text.encode())
        return before.decode()

    def reply(self, keys):
        shown = self.expect("> ")
        os.write(self._keyboard, keys.encode())
        return shown

    def interrupt(self):
        """Ctrl-C. Readline misses one that comes between its prompt and its read, so repeat it."""
        self.process.send_signal(signal.SIGINT)
        while not select.select([self._keyboard], [], [], 2)[0]:
            self.process.send_signal(signal.SIGINT)
