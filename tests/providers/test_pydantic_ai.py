"""The adapter over pydantic-ai, through that library and each SDK, against the strict server."""

import json
import sys

import anyio
import pytest

from purra_interaction import (
    InvalidArgument,
    ModelError,
    Reply,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
    UserMessage,
    providers,
    tool,
)
from purra_interaction.runtime.executor import model_call
from tests.providers import wire_anthropic, wire_chat, wire_responses
from tests.providers.helpers import PROMPT, after, request
from tests.providers.script import MIDWAY
from tests.providers.strict_server import KEY, Call, Events, Fail, Say
from tests.support import make_agent, paused, resumed
from tests.support.fragments import run_fragment
from tests.support.processes import PATIENCE

pytestmark = [pytest.mark.anyio, pytest.mark.on("sqlite")]

# pydantic-ai sends reasoning back only to a model that it knows to reason.
NAMES = {"openai": "gpt-5.4", "openai-chat": "test", "anthropic": "claude-sonnet-4-6"}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def environment(server, monkeypatch):
    quiet = {"PYDANTIC_AI_NO_BANNER": "1", "PYDANTIC_AI_NO_VERSION_CHECK": "1"}
    for name, value in (server.env | quiet).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(model_call, "_BACK_OFF", 0)


@pytest.fixture
def name(api):
    return f"pydantic-ai:{api}:{NAMES[api]}"


@pytest.fixture
def model(name):
    return providers.model_from_name(name)


def their_model(api):
    from pydantic_ai.models import infer_model

    return infer_model(f"{api}:{NAMES[api]}")


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
@pytest.mark.filterwarnings("ignore:Failed to extract usage")
async def test_text_arrives_in_pieces_and_calls_share_a_connection(server, model, api):
    server.script = [Say("Shipped 是", usage=(30, 7)), Say("Hi", usage=None)]
    pieces = []
    reply = await model.reply(request(on_text=pieces.append))
    usage = Usage(30, 7, cache_read_tokens=10, cache_write_tokens=10 * (api == "anthropic"))
    assert (pieces, reply.text, reply.usage) == (["Ship", "ped 是"], "Shipped 是", usage)
    assert "Be brief." in json.dumps(server.requests[0].body)
    assert (await model.reply(after(reply))).usage is None
    assert server.opened == 1


def test_a_named_model_reads_its_key_at_each_call_and_ends_with_the_loop(
    server, model, monkeypatch
):
    async def main():
        for key in ("first-key", "second-key"):
            monkeypatch.setenv("OPENAI_API_KEY", key)
            monkeypatch.setenv("ANTHROPIC_API_KEY", key)
            await model.reply(request())
            assert key in str(server.requests[-1].headers)

    server.script = ["One", "Two"]
    anyio.run(main)
    assert server.wait_until_idle()


async def test_reasoning_goes_back_unchanged_after_a_pause(server, api, name, reopen):
    deploy = tool(name="deploy", risk="high")(lambda env: f"Deployed to {env}")
    calls = [Call("deploy", {"env": "production"}), Call("missing")]
    server.script = [Say("Deploying.", calls, reasoning=True), "Done"]
    request_id = (await paused(make_agent(reopen(), name, deploy).run("Go"))).request_id

    store = reopen()
    await store.approve(request_id)
    result = await resumed(store, make_agent(store, name, deploy), request_id)
    assert (result.output, server.refusals) == ("Done", [])
    body = server.requests[1].body
    assert "Deployed to production" in str(server.requests[1].results[0])
    if api == "anthropic":
        thoughts = wire_anthropic.reasoning(body, body["messages"][:1])
        assert body["messages"][1]["content"][:3] == thoughts
    elif api == "openai":
        assert body["input"][1:3] == wire_responses.reasoning(body)
    else:
        assert body["messages"][1]["reasoning_content"] == wire_chat.THOUGHT


@pytest.mark.parametrize(
    "cut",
    [{"fault": "drop"}, {"fault": "end"}, {"fault": "error"}, {"stop": "length"}],
    ids=lambda cut: next(iter(cut.values())),
)
async def test_no_call_of_a_reply_that_was_cut_off_runs(server, name, store, cut):
    paid = []
    pay = tool(name="pay")(lambda amount=0: paid.append(amount))
    # Half of the second call's arguments is blank, which would be a valid call of `pay`.
    calls = [Call("pay", {"amount": 1}), Call("pay", " " * 20 + '{"amount": 2}')]
    again = Say(calls=[Call("pay", {"amount": 3})])
    server.script = [Say("First", calls, reasoning=True, **cut), again, "Done"]
    result = await make_agent(store, name, pay).run("Go")
    assert (paid, result.output, server.refusals) == ([3], "Done", [])


async def test_a_stream_that_ends_early_is_noticed_behind_a_wrapper(server):
    from pydantic_ai.models.fallback import FallbackModel
    from pydantic_ai.models.instrumented import InstrumentedModel

    model = providers.PydanticAI(InstrumentedModel(FallbackModel(their_model("openai-chat"))))
    server.script = [Say(calls=[Call("deploy"), Call("deploy")], fault="end")]
    with pytest.raises(ModelError, match="no stop reason"):
        await model.reply(request())


@pytest.mark.parametrize("api", ["openai-chat"])
async def test_snowflakes_closing_count_stands_for_a_stop_reason(server, api):
    from openai import AsyncOpenAI
    from pydantic_ai.models.snowflake import SnowflakeModel
    from pydantic_ai.providers.snowflake import SnowflakeProvider

    head = {"id": "", "created": 0, "model": "test", "object": "chat.completion.chunk"}
    usage = {"prompt_tokens": 9, "completion_tokens": 20, "total_tokens": 29}
    count = head | {"choices": [], "usage": usage}

    def calling(arguments):
        piece = {"index": 0, "id": "a", "function": {"name": "deploy", "arguments": arguments}}
        return head | {"choices": [{"index": 0, "delta": {"tool_calls": [piece]}}]}

    whole = Events([calling("{}"), count])
    server.script = [whole, whole, Events([calling(""), count]), Events([calling("{}")])]
    async with AsyncOpenAI(base_url=server.env["OPENAI_BASE_URL"], api_key=KEY) as client:
        provider = SnowflakeProvider(openai_client=client)
        model = providers.PydanticAI(SnowflakeModel("claude-sonnet-4-6", provider=provider))
        asked = [request(instructions="", max_output_tokens=n) for n in (21, 20, 21)]
        replies = [await model.reply(each) for each in asked]
        assert [reply.incomplete for reply in replies] == [False, True, True]
        with pytest.raises(ModelError, match="no stop reason"):
            await model.reply(asked[0])


async def test_a_stream_that_ends_before_its_first_event_is_retried(server, model):
    server.script = [Events([MIDWAY])]
    with pytest.raises(ModelError) as raised:
        await model.reply(request())
    assert raised.value.retryable


@pytest.mark.parametrize("calls", [[], [Call("deploy")]])
@pytest.mark.parametrize("stop", ["schema", "pause", "context", "timeout", "compaction"])
async def test_an_unusual_stop_makes_the_reply_incomplete(server, stop, calls):
    server.script = [Say("I will", calls, stop=stop)]
    assert (await providers.PydanticAI(their_model("anthropic")).reply(request())).incomplete


async def test_a_stop_for_a_network_error_is_no_success(server):
    server.script = [Events([wire_chat.chunk(content="I wi"), wire_chat.chunk("network_error")])]
    assert (await providers.PydanticAI("openai-chat:test").reply(request())).incomplete


@pytest.mark.parametrize("settings", [{}, {"cache": False}, {"anthropic_cache": False}])
async def test_claudes_prompt_cache_is_asked_for_unless_it_is_turned_off(server, settings):
    server.script = ["Done"]
    await providers.PydanticAI("anthropic:claude-sonnet-4-6", settings=settings).reply(request())
    assert ("cache_control" in json.dumps(server.requests[0].body)) == (not settings)


async def test_thinking_waits_for_the_end_of_a_turn_that_another_model_began(server):
    thinking = {"type": "enabled", "budget_tokens": 2000}
    settings = {"anthropic_thinking": thinking}
    model = providers.PydanticAI("anthropic:claude-sonnet-4-6", settings=settings)
    server.script = ["Done", Say(calls=[Call("deploy")], reasoning=True), "Done"]
    await model.reply(after(Reply(calls=[ToolCall("deploy", {}, "a")])))
    await model.reply(after(await model.reply(request())))
    assert [r.body["thinking"]["type"] for r in server.requests] == ["disabled", *["enabled"] * 2]


async def test_a_schema_is_sent_with_no_alternatives_at_its_root(server):
    server.script = ["Done"]
    spec = ToolSpec("attach", "", {"type": "object", "anyOf": [{"required": ["url"]}]})
    await providers.PydanticAI(their_model("anthropic")).reply(request(tools=[spec]))
    assert "anyOf" not in server.requests[0].body["tools"][0]["input_schema"]


@pytest.mark.parametrize("fallback", [False, True])
@pytest.mark.parametrize(
    ("failure", "kind"),
    [
        (Fail(429, "Slow down", "rate_limit_error"), "rate_limit"),
        (Fail(529, "Overloaded", "overloaded_error"), "unavailable"),
        (Fail(401, f"No key {KEY}", "authentication_error"), "auth"),
        (Fail(400, "prompt is too long"), "context"),
        (Fail(400, "Your credit balance is too low to access the Anthropic API"), "quota"),
        (Fail(400, "No such field"), "request"),
    ],
)
async def test_an_error_keeps_its_cause_its_kind_and_its_wait(server, failure, kind, fallback):
    from pydantic_ai.models.fallback import FallbackModel

    server.script = lambda received: failure
    model = their_model("anthropic")
    with pytest.raises(ModelError) as raised:
        await providers.PydanticAI(FallbackModel(model) if fallback else model).reply(request())
    assert failure.message.replace(KEY, "[key]") in str(raised.value)
    assert (raised.value.kind, raised.value.retry_after) == (kind, 0.001)


async def test_arguments_are_passed_on_raw_and_repaired_when_sent_back(server, model):
    raw = '{"env": ["a","b'
    server.script = [Say(calls=[Call("deploy", raw, "a")], reasoning=True), "Done"]
    reply = await model.reply(request())
    assert reply.calls == (ToolCall("deploy", raw, "a"),)
    assert (await model.reply(after(reply))).text == "Done"


@pytest.mark.parametrize("text", ["I cannot help with that.", ""])
async def test_a_refusal_is_text_with_no_calls(server, model, text):
    server.script = [Say(text, [Call("deploy")], stop="refusal")]
    reply = await model.reply(request())
    assert (reply.text, reply.calls) == (text or "The model refused to reply.", ())


async def test_a_history_from_another_model_is_made_acceptable(server, model):
    calls = [ToolCall("no such!", {"a": "\ud800"}, "id: 1"), ToolCall("deploy", "[", "x" * 70)]
    results = [ToolResult(call.id, call.name, "", is_error=True) for call in calls]
    server.script = ["Done"]
    history = [PROMPT, Reply(" ", calls), *results, Reply("\ud800"), UserMessage("\ud800")]
    assert (await model.reply(request(*history))).text == "Done"


@pytest.mark.parametrize(("cap", "sent"), [(1, 16), (50, 50), (10**6, 100)])
async def test_a_reply_is_limited_by_the_budget_and_the_settings(server, cap, sent):
    server.script = ["Done"]
    model = providers.PydanticAI("openai:test", settings={"max_tokens": 100})
    await model.reply(request(max_output_tokens=cap))
    assert server.requests[0].body["max_output_tokens"] == sent


async def test_a_refused_key_is_explained_and_not_shown(server, model):
    server.script = [Fail(401, f"The key {KEY} is wrong.")]
    with pytest.raises(ModelError, match=r"HTTP 401: The key \[key\] is wrong. Check") as raised:
        await model.reply(request())
    assert not raised.value.retryable


async def test_a_missing_key_fails_the_call_and_not_the_import(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    model = providers.PydanticAI("anthropic:test")
    with pytest.raises(ModelError, match="ANTHROPIC_API_KEY") as raised:
        await model.reply(request())
    assert raised.value.kind == "auth"


async def test_cancelling_hangs_up(server, model):
    server.script = [Say("Once upon", fault="hold")]
    with anyio.CancelScope() as scope:
        await model.reply(request(on_text=lambda text: scope.cancel()))
    assert await anyio.to_thread.run_sync(server.disconnected.wait, PATIENCE)


def test_a_model_object_serves_one_event_loop_after_another(server, api, store):
    server.script = ["One", "Two"]
    agent = make_agent(store, their_model(api))
    assert [agent.sync.run("Go").output for _ in range(2)] == ["One", "Two"]


def test_each_agent_in_the_manual_runs(server, store, monkeypatch):
    monkeypatch.setenv("OLLAMA_BASE_URL", server.base_url("openai-chat"))
    server.script = ["Done"] * 3
    page = run_fragment("models.md")
    for agent in ("named", "built", "tuned"):
        assert page[agent].sync.run("Go", store=store).output == "Done"
    assert [sent.body.get("temperature") for sent in server.requests] == [None, None, 0]


def test_pydantic_ais_own_test_model_can_call_tools(store):
    from pydantic_ai.models.test import TestModel

    agent = make_agent(store, TestModel(call_tools=["ping"]), tool(name="ping")(lambda: "pong"))
    assert "pong" in agent.sync.run("Go").output


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("pydantic-ai:gpt", "Write pydantic-ai:<provider>:<model>"),
        ("pydantic-ai:nobody:m", "no provider 'nobody'"),
        ("pydantic-ai:groq:m", "needs its provider's SDK.*groq"),
    ],
)
def test_a_name_that_cannot_work_is_refused_at_once(spec, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "groq", None)
    with pytest.raises(InvalidArgument, match=message):
        providers.model_from_name(spec)
