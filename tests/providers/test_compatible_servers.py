"""Where servers of OpenAI's two APIs differ: how they stop, count and take reasoning back."""

from copy import deepcopy

import pytest

from purra_interaction.domain.types.messages import Reply, ToolCall, ToolResult, ToolSpec, Usage
from purra_interaction.errors import ModelError
from purra_interaction.providers import OpenAIChat
from tests.providers.helpers import PROMPT, after, request
from tests.providers.strict_server import Events
from tests.providers.wire_chat import chunk

pytestmark = pytest.mark.anyio

COUNTS = {"prompt_tokens": 20, "completion_tokens": 5}
LAST_CHUNK = {"choices": [], "usage": COUNTS}


@pytest.fixture
def anyio_backend():
    return "asyncio"


def call(arguments):
    function = {"name": "deploy", "arguments": arguments}
    return chunk(tool_calls=[{"index": 0, "id": "a", "function": function}])


def completed(**response):
    return {"type": "response.completed", "response": response}


async def read(server, *events, api="openai-chat", **fields):
    server.script = [Events(events)]
    return await server.model(api).reply(request(**fields))


async def body_for(model, monkeypatch, asked):
    """The body that `model` would send. No connection is made."""
    bodies = []

    async def keep(body, reader):
        bodies.append(body)

    monkeypatch.setattr(model, "_stream", keep)
    await model.reply(asked)
    return bodies[0]


@pytest.mark.parametrize("reason", ["stop", "STOP", "eos", "end_turn", "tool_calls"])
async def test_a_known_clean_stop_is_a_whole_reply(server, reason):
    assert await read(server, call(""), chunk(reason)) == Reply(calls=[ToolCall("deploy", "", "a")])


@pytest.mark.parametrize("reason", ["network_error", "function_call_filter: MALFORMED", "new"])
async def test_any_other_stop_is_an_error_that_names_it(server, reason):
    with pytest.raises(ModelError, match=reason) as caught:
        await read(server, call(""), chunk(reason), chunk("stop"))
    assert caught.value.retryable


@pytest.mark.parametrize("reason", ["sensitive", "content_filter: RECITATION"])
async def test_a_filtered_reply_has_no_calls(server, reason):
    assert await read(server, call("{}"), chunk(reason)) == Reply("The model refused to reply.")


@pytest.mark.parametrize(
    ("events", "limit", "incomplete"),
    [
        ([chunk(content="Hi")], None, False),
        ([call("{}")], 6, False),
        ([call("")], None, True),
        ([chunk(content="Hi")], 5, True),
        ([call(""), chunk("tool_calls")], 5, True),
        ([call("{}"), chunk("tool_calls")], 5, False),
        ([chunk(content="I will"), chunk("tool_calls")], None, True),
        ([call(""), chunk("length"), chunk("stop")], None, True),
    ],
    ids=[
        "text with no reason",
        "a call with no reason",
        "no arguments and no reason",
        "no reason at the limit",
        "no arguments at the limit",
        "arguments at the limit",
        "a call that never came",
        "a second reason",
    ],
)
async def test_a_reply_that_may_be_cut_off_is_incomplete(server, events, limit, incomplete):
    reply = await read(server, *events, LAST_CHUNK, max_output_tokens=limit)
    assert reply.incomplete is incomplete


@pytest.mark.parametrize(
    "events",
    [
        [chunk(content="Hi")],
        [chunk(content="Hi") | {"usage": COUNTS}],
        [chunk("", content="Hi") | {"usage": COUNTS}] * 2,
        [LAST_CHUNK, chunk(content="Hi")],
    ],
    ids=["no count", "a count beside text", "a running count", "text after the count"],
)
async def test_only_a_closing_count_stands_for_a_stop_reason(server, events):
    with pytest.raises(ModelError, match="no stop reason"):
        await read(server, *events)


ITEM = {"type": "function_call", "call_id": "a", "name": "deploy", "arguments": ""}
ADDED = {"type": "response.output_item.added", "item": ITEM}


@pytest.mark.parametrize(
    "events",
    [
        [ADDED, completed()],
        [completed(output=[ITEM | {"status": "incomplete"}])],
        [completed(output=[ITEM | {"status": "in_progress"}])],
        [{"type": "response.incomplete", "response": {"status": "completed", "output": [ITEM]}}],
    ],
)
async def test_a_response_with_an_unfinished_call_is_incomplete(server, events):
    assert (await read(server, *events, api="openai")).incomplete


@pytest.mark.parametrize(("step", "field"), [("delta", "delta"), ("done", "arguments")])
async def test_streamed_arguments_outlast_a_final_item_that_has_none(server, step, field):
    streamed = {"type": f"response.function_call_arguments.{step}", field: '{"env": "a"}'}
    reply = await read(server, ADDED, streamed, completed(output=[ITEM]), api="openai")
    assert reply == Reply(calls=[ToolCall("deploy", '{"env": "a"}', "a")])


async def test_a_response_with_another_status_is_an_error_that_names_it(server):
    with pytest.raises(ModelError, match="cancelled"):
        await read(server, completed(status="cancelled", output=[ITEM]), api="openai")


@pytest.mark.parametrize(
    ("more", "usage"),
    [
        ({"total_tokens": 125}, Usage(20, 105)),
        ({"total_tokens": 25, "completion_tokens_details": {"reasoning_tokens": 4}}, Usage(20, 5)),
        ({"total_tokens": 0}, Usage(20, 5)),
        ({"num_cached_tokens": 8}, Usage(20, 5, cache_read_tokens=8)),
        ({"prompt_tokens_details": {"cache_write_tokens": 8}}, Usage(20, 5, cache_write_tokens=8)),
    ],
)
async def test_every_billed_token_is_counted_once(server, more, usage):
    assert (await read(server, chunk("stop") | {"usage": COUNTS | more})).usage == usage


async def test_groq_counts_under_its_own_name(server):
    assert (await read(server, chunk("stop") | {"x_groq": {"usage": COUNTS}})).usage == Usage(20, 5)


async def test_a_response_counts_its_reasoning_and_cache_writes(server):
    counts = {"input_tokens": 20, "output_tokens": 5, "total_tokens": 30}
    counts["input_tokens_details"] = {"cached_tokens": 2, "cache_write_tokens": 8}
    reply = await read(server, completed(usage=counts), api="openai")
    assert reply.usage == Usage(20, 10, cache_read_tokens=2, cache_write_tokens=8)


def thought(**fields):
    return {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0, **fields}


@pytest.mark.parametrize("stored_in_fragments", [False, True])
async def test_reasoning_goes_back_in_whole_signed_blocks(server, stored_in_fragments):
    sealed = [{"type": "reasoning.encrypted", "index": 0, "data": data} for data in "xy"]
    fragments = [
        *(thought(text="One ", signature=""), thought(text="thought"), thought(signature="s1")),
        *(thought(text="Another"), thought(text="", signature="s2")),
        *sealed,
        thought(text="Cut of"),
    ]
    chunks = [chunk(reasoning_details=[fragment]) for fragment in fragments]
    reply = await read(server, *chunks, chunk("length"))
    if stored_in_fragments:
        reply = Reply(opaque={"message": {"reasoning_details": fragments}, "calls": []})
    server.script = ["Done"]
    await server.model("openai-chat").reply(after(reply))
    assert server.requests[1].body["messages"][2]["reasoning_details"] == [
        thought(text="One thought", signature="s1"),
        thought(text="Another", signature="s2"),
        *sealed,
    ]


SIGNED = {"google": {"thought_signature": "real"}}
STAND_IN = {"google": {"thought_signature": "skip_thought_signature_validator"}}
OWN = {"message": {"reasoning_content": "Hm"}, "calls": [{"extra_content": SIGNED}]}


@pytest.mark.parametrize(
    ("name", "opaque", "reasoning", "signature"),
    [
        ("gemini-3-pro", None, None, STAND_IN),
        ("gemini-3-pro", OWN, "Hm", SIGNED),
        ("deepseek-v4-pro", None, " ", None),
        ("deepseek-v4-pro", OWN, "Hm", SIGNED),
        ("kimi-k2.5", None, " ", None),
        ("deepseek-r1-distill-llama-70b", None, None, None),
        ("gpt-5", None, None, None),
    ],
)
async def test_a_model_that_insists_on_reasoning_gets_a_stand_in_for_what_is_missing(
    monkeypatch, name, opaque, reasoning, signature
):
    reply = Reply(calls=[ToolCall("deploy", {}, id) for id in "ab"], opaque=opaque)
    asked = request(PROMPT, reply, *(ToolResult(id, "deploy", "ok") for id in "ab"))
    message = (await body_for(OpenAIChat(name), monkeypatch, asked))["messages"][2]
    assert message.get("reasoning_content") == reasoning
    assert [call.get("extra_content") for call in message["tool_calls"]] == [signature, None]


@pytest.mark.parametrize(
    ("host", "name", "field"),
    [
        ("api.openai.com", "gpt-5", "max_completion_tokens"),
        ("a.openai.azure.com", "gpt-5", "max_completion_tokens"),
        ("a.openai.azure.us", "gpt-5", "max_completion_tokens"),
        ("a.cognitiveservices.azure.com", "gpt-5", "max_completion_tokens"),
        ("a.services.ai.azure.com", "gpt-5", "max_completion_tokens"),
        ("eastus.api.cognitive.microsoft.com", "gpt-5", "max_completion_tokens"),
        ("a.azure-api.net", "gpt-5", "max_completion_tokens"),
        ("a.services.ai.azure.com", "Mistral-Large-3", "max_tokens"),
        ("own-server.eastus.cloudapp.azure.com", "qwen3", "max_tokens"),
    ],
)
async def test_the_host_decides_the_name_of_the_limit(monkeypatch, host, name, field):
    model = OpenAIChat(name, base_url=f"https://{host}/v1")
    body = await body_for(model, monkeypatch, request(max_output_tokens=50))
    assert {key: value for key, value in body.items() if key.startswith("max_")} == {field: 50}


PAIR = {"type": "array", "prefixItems": [{"type": "number"}, {"type": "number"}]}


@pytest.mark.parametrize("api", ["openai", "openai-chat"])
@pytest.mark.parametrize(
    ("schema", "properties"),
    [
        ({}, {}),
        ({"not": {"required": ["a", "b"]}}, {}),
        ({"oneOf": [{"properties": {"a": {"type": "string"}}}]}, {"a": {"type": "string"}}),
        (
            {"properties": {"default": {"anyOf": [PAIR], "default": {"type": "array"}}}},
            {"default": {"anyOf": [PAIR | {"items": {}}], "default": {"type": "array"}}},
        ),
    ],
    ids=["nothing", "a negation", "alternatives", "a tuple"],
)
async def test_a_schema_is_sent_in_a_form_that_openai_accepts(server, api, schema, properties):
    tool = ToolSpec("plot", "Plot.", deepcopy(schema))
    server.script = ["Done"]
    await server.model(api).reply(request(tools=[tool]))
    [sent] = server.requests[0].body["tools"]
    assert sent.get("function", sent)["parameters"] == {"type": "object", "properties": properties}
    assert tool.parameters == schema
