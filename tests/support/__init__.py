"""Scripted models and small helpers. Everything else in the tests is real."""

import pytest

from purra_interaction import (
    Agent,
    Preset,
    Reply,
    ToolCall,
    ToolResult,
    Usage,
    UserInputRequired,
    ask_user,
)

PRESET = Preset("assistant", "1")
USAGE = Usage(input_tokens=10, output_tokens=5)

# For `pytestmark`: runs a module's async tests on asyncio and on trio.
ON_BOTH_LOOPS = [pytest.mark.anyio, pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])]


class Script:
    """A model whose nth reply is the nth step, judged by the history, so any process can go on.

    A step is a string, a call, a list of calls, a `Reply`, or a function of the request (sync or
    async) that gives one of those. It refuses invalid history, as a provider would.
    """

    name = "script"

    def __init__(self, *steps):
        self.steps = steps
        self.requests = []

    async def reply(self, request):
        assert_valid_history(request.messages)
        assert not isinstance(request.messages[-1], Reply)
        self.requests.append(request)
        step = self.steps[sum(isinstance(message, Reply) for message in request.messages)]
        if callable(step):
            step = step(request)
            step = await step if hasattr(step, "__await__") else step
        if isinstance(step, Reply):
            return step
        if isinstance(step, str):
            return Reply(step, usage=USAGE)
        return Reply(calls=step if isinstance(step, list) else [step], usage=USAGE)

    @property
    def results(self):
        """The tool results in the last request."""
        return results_in(self.requests[-1].messages)


def results_in(messages):
    return [message for message in messages if isinstance(message, ToolResult)]


def assert_valid_history(messages):
    """Each call has a unique id, and exactly one result, in call order, after its reply."""
    expected, seen = [], set()
    for message in messages:
        if isinstance(message, ToolResult):
            assert expected and message.call_id == expected.pop(0), messages
            continue
        assert not expected, messages
        if isinstance(message, Reply):
            expected = [call.id for call in message.calls]
            assert all(expected) and len(set(expected) - seen) == len(expected), messages
            seen.update(expected)
    assert not expected, messages


def call(name, /, **arguments):
    return ToolCall(name, arguments)


def ask(id="env", prompt="Which environment?", **fields):
    return call("ask_user", questions=[{"id": id, "prompt": prompt, **fields}])


def make_agent(store, model, *tools, preset=PRESET, **options):
    return Agent(model=model, preset=preset, tools=[ask_user, *tools], store=store, **options)


async def paused(awaitable):
    with pytest.raises(UserInputRequired) as raised:
        await awaitable
    return raised.value


async def resumed(store, agent, request_id):
    return await (await store.resume(agent, request_id)).result()
