"""What only Anthropic's API sends and asks for."""

import pytest

from purra_interaction import ModelError, Reply, ToolCall, ToolResult, ToolSpec, Usage, UserMessage
from tests.providers.helpers import PROMPT, after, request
from tests.providers.strict_server import Call, Events, Say

pytestmark = pytest.mark.anyio

CALL = {"type": "tool_use", "id": "a", "name": "deploy", "input": {}}
COUNTS = {"input_tokens": 10, "output_tokens": 5}


@pytest.fixture
def anyio_backend():
    return "asyncio"


def start(block):
    return {"type": "content_block_start", "index": 0, "content_block": block}


def delta(type, **fields):
    return {"type": "content_block_delta", "index": 0, "delta": {"type": type, **fields}}


def end(reason, usage=COUNTS, **fields):
    return {"type": "message_delta", "delta": {"stop_reason": reason, **fields}, "usage": usage}


@pytest.mark.parametrize(
    ("options", "sent"), [({}, {"type": "ephemeral"}), ({"cache_control": None}, "nothing")]
)
async def test_the_prompt_cache_is_asked_for_unless_it_is_turned_off(server, options, sent):
    server.script = ["Done"]
    await server.model("anthropic", options=options).reply(request())
    assert server.requests[0].body.get("cache_control", "nothing") == sent


@pytest.mark.parametrize("skills", [None, [{"type": "anthropic", "skill_id": "pdf"}]])
async def test_a_container_is_used_again_until_its_turn_ends(server, skills):
    chosen = skills and {"skills": skills}
    model = server.model("anthropic", options={"container": chosen})
    first = Events([start(CALL), end("tool_use", container={"id": "box"})])
    server.script = [first, Say(calls=[Call("deploy")]), "Done", "Again"]
    messages = [PROMPT]
    for _ in range(4):
        messages += after(await model.reply(request(*messages))).messages[1:]
    again = {"id": "box", "skills": skills} if skills else "box"
    assert [r.body.get("container") for r in server.requests] == [chosen, again, again, chosen]
    assert server.requests[1].body["messages"][1]["content"] == [CALL]


async def test_a_call_from_running_code_arrives_whole_and_costs_nothing(server):
    message = {
        "content": [CALL | {"input": {"env": "eu"}}],
        "stop_reason": "tool_use",
        "container": {"id": "box"},
        "usage": {"input_tokens": 0, "output_tokens": 0},
    }
    server.script = [Events([{"type": "message_start", "message": message}]), "Done"]
    reply = await server.model("anthropic").reply(request())
    assert (reply.calls[0].parsed(), reply.usage, reply.incomplete) == (
        {"env": "eu"},
        Usage(),
        False,
    )
    await server.model("anthropic").reply(after(reply))
    assert server.requests[1].body["container"] == "box"


@pytest.mark.parametrize("kind", ["compaction", "advisor_message"])
async def test_iterations_that_are_billed_on_top_are_counted(server, kind):
    extra = {"input_tokens": 100, "output_tokens": 20, "cache_creation_input_tokens": 7}
    usage = COUNTS | {"iterations": [{"type": kind, **extra}, {"type": "message", **COUNTS}]}
    server.script = [Events([end("end_turn", usage)])]
    reply = await server.model("anthropic").reply(request())
    assert reply.usage == Usage(117, 25, cache_write_tokens=7)


async def test_a_compaction_goes_back_whole(server):
    summary = {"content": "So far, so good.", "encrypted_content": "sealed"}
    events = [start({"type": "compaction", "content": None}), delta("compaction_delta", **summary)]
    server.script = [Events([*events, end("end_turn")]), "Done"]
    model = server.model("anthropic")
    await model.reply(after(await model.reply(request())))
    assert server.requests[1].body["messages"][1]["content"] == [{"type": "compaction", **summary}]


async def test_a_turn_that_pauses_after_compaction_goes_on(server):
    block = {"type": "compaction", "content": "So far, so good."}
    done = Events([start({"type": "text", "text": "Done"}), end("end_turn")])
    server.script = [Events([start(block), end("compaction")]), done]
    reply = await server.model("anthropic").reply(request())
    assert (reply.text, reply.incomplete, reply.usage) == ("Done", False, Usage(20, 10))
    assert server.requests[1].body["messages"][1]["content"] == [block]


async def test_a_call_that_was_abandoned_for_a_fallback_model_is_not_made(server):
    abandoned = {"type": "content_block_stop", "index": 0, "incomplete": True}
    events = [start(CALL), delta("input_json_delta", partial_json='{"env": "eu"}'), abandoned]
    server.script = [Events([*events, start(CALL | {"id": "b"}), end("tool_use")])]
    reply = await server.model("anthropic").reply(request())
    assert [(call.id, call.parsed()) for call in reply.calls] == [("b", {})]


async def test_a_message_that_starts_again_midway_is_a_broken_stream(server):
    again = {"type": "message_start", "message": {}}
    server.script = [Events([start(CALL), again, start(CALL), end("tool_use")])]
    with pytest.raises(ModelError, match="a second message") as raised:
        await server.model("anthropic").reply(request())
    assert raised.value.retryable


async def test_thinking_waits_for_the_end_of_a_turn_that_another_model_began(server):
    thinking = {"type": "enabled", "budget_tokens": 2000}
    model = server.model("anthropic", options={"thinking": thinking})
    foreign = [PROMPT, Reply(calls=[ToolCall("deploy", {}, "a")]), ToolResult("a", "deploy", "ok")]
    server.script = ["Done", "Done", Say(calls=[Call("deploy")], reasoning=True), "Done"]
    await model.reply(request(*foreign, max_output_tokens=100))
    await model.reply(request(*foreign, Reply("Done"), UserMessage("Again")))
    await model.reply(after(await model.reply(request())))
    assert [r.body["thinking"] for r in server.requests] == [{"type": "disabled"}, *[thinking] * 3]


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf", "allOf"])
async def test_alternatives_at_the_root_of_a_schema_move_to_the_description(server, keyword):
    text, number = {"type": "string"}, {"type": "integer"}
    link = {"properties": {"url": text, "id": number}, "allOf": [{"$ref": "#/$defs/Link"}]}
    parts = [{"properties": {"id": text}, "required": ["id"]}, {"$ref": "#/$defs/Link"}, True]
    tool = ToolSpec("attach", "Attach.", {keyword: parts, "$defs": {"Link": link}})
    server.script = ["Done"]
    await server.model("anthropic").reply(request(tools=[tool]))
    [sent] = server.requests[0].body["tools"]
    assert sent["input_schema"] == {
        "type": "object",
        "properties": {"id": {"anyOf": [text, number]}, "url": text},
        "$defs": {"Link": link},
    }
    assert sent["description"].startswith("Attach.")
    assert '"required":["id"]' in sent["description"]
    assert tool.parameters[keyword] == parts
