"""What each adapter makes of a stream."""

import pytest

from purra_interaction.domain.types.messages import Reply, ToolCall, Usage
from purra_interaction.errors import ModelError
from tests.providers.helpers import after, request
from tests.providers.strict_server import Call, Events, Say
from tests.providers.wire_chat import chunk

pytestmark = pytest.mark.anyio


async def test_text_arrives_in_pieces_that_add_up_to_the_reply(server, api):
    server.script = [Say("Shipped 是", usage=(30, 7))]
    pieces = []
    reply = await server.model(api).reply(request(on_text=pieces.append))
    stored = 10 if api == "anthropic" else 0
    usage = Usage(30, 7, cache_read_tokens=10, cache_write_tokens=stored)
    assert reply == Reply("Shipped 是", usage=usage)
    assert pieces == ["Ship", "ped 是"]


@pytest.mark.parametrize("raw", ['{"env":  "prod"}', "", '{"env": ["a","b', "[1]", '{"n": NaN}'])
async def test_arguments_are_passed_on_raw(server, api, raw):
    server.script = [Say(calls=[Call("deploy", raw, "a"), Call("other", "{}", "")])]
    reply = await server.model(api).reply(request())
    assert reply.calls == (ToolCall("deploy", raw, "a"), ToolCall("other", "{}", ""))
    assert reply.opaque is None


@pytest.mark.parametrize("usage", [None, (0, 0)])
async def test_usage_that_was_not_counted_is_left_out(server, api, usage):
    server.script = [Say("Hi", usage=usage)]
    assert (await server.model(api).reply(request())).usage is None


@pytest.mark.parametrize(
    "say",
    [
        Say("I will", [Call("deploy", '{"env": "pr')], reasoning=True, stop="length"),
        Say("I wi", stop="length"),
        Say(reasoning=True, stop="length"),
        Say(stop="length"),
    ],
    ids=["in a call", "in text", "in reasoning", "at once"],
)
async def test_a_reply_that_is_cut_off_is_incomplete_and_can_be_followed(server, api, say):
    server.script = [say, "Done"]
    reply = await server.model(api).reply(request())
    assert (reply.incomplete, reply.text, len(reply.calls)) == (True, say.text, len(say.calls))
    assert (await server.model(api).reply(after(reply))).text == "Done"


@pytest.mark.parametrize("text", ["I cannot help with that.", ""])
async def test_a_refusal_is_text_with_no_calls(server, api, text):
    server.script = [Say(text, [Call("deploy")], reasoning=True, stop="refusal"), "Done"]
    pieces = []
    reply = await server.model(api).reply(request(on_text=pieces.append))
    assert reply.text == "".join(pieces) == (text or "The model refused to reply.")
    assert reply.calls == ()
    await server.model(api).reply(after(reply))


async def test_a_failed_schema_makes_the_reply_incomplete(server):
    server.script = [Say(calls=[Call("deploy")], stop="schema")]
    assert (await server.model("anthropic").reply(request())).incomplete


async def test_thinking_that_was_cut_off_before_its_signature_is_not_kept(server):
    block = {"type": "thinking", "thinking": "Let m", "signature": ""}
    start = {"type": "content_block_start", "index": 0, "content_block": block}
    server.script = [
        Events([start, {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}}])
    ]
    assert await server.model("anthropic").reply(request()) == Reply(incomplete=True)


async def test_a_paused_turn_is_finished_as_one_reply(server):
    server.script = [
        Say("Searching. ", reasoning=True, stop="pause"),
        Say("Found.", [Call("deploy", '{"env": "prod"}')], reasoning=True),
        "Done",
    ]
    model = server.model("anthropic")
    reply = await model.reply(request(max_output_tokens=100))
    assert (reply.text, reply.usage, reply.incomplete) == (
        "Searching. Found.",
        Usage(20, 10, cache_read_tokens=6, cache_write_tokens=6),
        False,
    )
    assert reply.calls[0].arguments == '{"env": "prod"}'
    assert server.requests[1].body["max_tokens"] == 95
    assert server.requests[1].body["messages"][-1]["content"][-1]["input"] == {"query": "cats"}
    await model.reply(after(reply))


async def test_a_paused_turn_stops_when_its_tokens_are_spent(server):
    server.script = [Say("Searching.", stop="pause"), "Done"]
    reply = await server.model("anthropic").reply(request(max_output_tokens=5))
    assert reply.incomplete
    await server.model("anthropic").reply(after(reply))


async def test_a_turn_cannot_pause_for_ever(server):
    server.script = lambda received: Say("More.", stop="pause")
    with pytest.raises(ModelError, match="paused its turn 10 times"):
        await server.model("anthropic").reply(request())
    assert len(server.requests) == 10


async def test_reasoning_with_no_encrypted_content_is_not_sent_back(server):
    output = [
        {"type": "reasoning", "id": "rs_0", "summary": []},
        {
            "type": "message",
            "id": "msg_reasoned",
            "role": "assistant",
            "phase": "final_answer",
            "content": [{"type": "output_text", "text": "Hi"}],
        },
    ]
    server.script = [Events([{"type": "response.completed", "response": {"output": output}}]), "Ok"]
    reply = await server.model("openai").reply(request())
    assert reply.text == "Hi"
    await server.model("openai").reply(after(reply))
    assert server.requests[1].body["input"][1]["phase"] == "final_answer"


def piece(name, arguments, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


@pytest.mark.parametrize(
    "pieces",
    [
        [piece("f", '{"n":1}'), piece("f", '{"n":2}')],
        [piece("f", '{"n":1}', index=0, id="a"), piece("f", '{"n":2}', index=0, id="b")],
        [piece("f", {"n": 1}, index=0), piece("f", {"n": 2}, index=1)],
        [
            piece("f", '{"n"', index=0, id="a"),
            piece("f", '{"n"', index=1, id="a"),
            piece("f", ":1}", index=0, id="a"),
            piece(None, ":2}", index=1),
        ],
    ],
    ids=["no index", "one index", "objects", "interleaved and repeated"],
)
async def test_calls_are_told_apart_however_a_compatible_server_numbers_them(server, pieces):
    server.script = [Events([*(chunk(tool_calls=[p]) for p in pieces), chunk("stop")])]
    reply = await server.model("openai-chat").reply(request())
    assert [(c.name, c.arguments) for c in reply.calls] == [("f", '{"n":1}'), ("f", '{"n":2}')]


@pytest.mark.parametrize("first", ['{"n": 1}', "{}"])
async def test_a_call_that_a_compatible_server_sends_again_is_one_call(server, first):
    pieces = [
        {"index": 0, "id": "a", "function": {"name": "f", "arguments": arguments}}
        for arguments in (first, '{"n":1}')
    ]
    server.script = [Events([*(chunk(tool_calls=[p]) for p in pieces), chunk("stop")])]
    reply = await server.model("openai-chat").reply(request())
    assert reply.calls == (ToolCall("f", '{"n":1}', "a"),)


@pytest.mark.parametrize("event", ["added", "done"])
async def test_a_call_that_changes_its_place_in_the_final_response_is_one_call(server, event):
    a, b = ({"type": "function_call", "call_id": id, "name": "f", "arguments": "{}"} for id in "ab")
    streamed = {"type": f"response.output_item.{event}", "output_index": 1, "item": a}
    final = {"type": "response.completed", "response": {"output": [a, b]}}
    server.script = [Events([streamed, final])]
    assert [call.id for call in (await server.model("openai").reply(request())).calls] == ["a", "b"]


async def test_an_event_of_the_wrong_shape_is_a_model_error(server):
    server.script = [Events([{"choices": [None]}, chunk("stop")])]
    with pytest.raises(ModelError, match="does not fit its API"):
        await server.model("openai-chat").reply(request())
