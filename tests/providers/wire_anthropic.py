"""Anthropic's Messages API, as the strict server checks and speaks it."""

import re

from tests.providers.script import MIDWAY, halves, require, sign

ADAPTER = "AnthropicMessages"
PATH = "/v1/messages"
THINKING = ("thinking", "redacted_thinking")
STOPS = {
    "length": "max_tokens",
    "refusal": "refusal",
    "pause": "pause_turn",
    "context": "model_context_window_exceeded",
    "timeout": "server_timeout",
    "compaction": "compaction",
    "schema": "schema_enforcement_failed",
}


def error(code, message):
    return {"type": "error", "error": {"type": code, "message": message}}


OVERLOADED = error("overloaded_error", "Overloaded")


def reasoning(body, earlier):
    """The blocks are bound to the model, the system prompt, the tools and earlier messages."""
    seal = sign(body["model"], body.get("system"), body.get("tools"), earlier)
    return [
        {"type": "thinking", "thinking": "Let me think.", "signature": f"first-{seal}"},
        {"type": "redacted_thinking", "data": f"second-{seal}"},
        {"type": "thinking", "thinking": "", "signature": f"third-{seal}"},
    ]


def check(body):
    messages = body["messages"]
    require(body.get("stream") is True, "only streams are served")
    require(1 <= body["max_tokens"] <= 128_000, "max_tokens is out of range")
    budget = body.get("thinking", {}).get("budget_tokens")
    require(budget is None or 1024 <= budget < body["max_tokens"], "bad thinking.budget_tokens")
    require(messages and messages[0]["role"] == "user", "the first message must be the user's")
    results, used, due = [], [], []
    for position, message in enumerate(messages):
        blocks = message["content"]
        if isinstance(blocks, str):
            blocks = [{"type": "text", "text": blocks}]
        require(blocks, "messages must have non-empty content")
        require(all(b["text"].strip() for b in blocks if b["type"] == "text"), "blank text block")
        answers = [block for block in blocks if block["type"] == "tool_result"]
        require(answers == blocks[: len(answers)], "tool_result blocks must come first")
        require([a["tool_use_id"] for a in answers] == due, "each tool_use needs one tool_result")
        require(all(a["content"] for a in answers if a.get("is_error")), "empty error result")
        results += [answer["content"] for answer in answers]
        calls = [block for block in blocks if block["type"] == "tool_use"]
        for call in calls:
            require(re.fullmatch(r"[\w-]+", call["id"], re.ASCII), "bad tool_use id")
            require(re.fullmatch(r"[\w-]{1,128}", call["name"], re.ASCII), "bad tool_use name")
            require(isinstance(call["input"], dict), "tool_use input must be an object")
        due = [call["id"] for call in calls]
        used += due
        if message["role"] == "assistant":
            _check_turn(body, messages[:position], blocks, last=position == len(messages) - 1)
    require(not due, "each tool_use needs one tool_result")
    require(len(set(used)) == len(used), "tool_use ids must be unique")
    return results


def _check_turn(body, earlier, blocks, last):
    thoughts = [block for block in blocks if block["type"] in THINKING]
    signed = reasoning(body, earlier)
    require(thoughts == signed * (len(thoughts) // len(signed)), "invalid thinking signature")
    require(not thoughts or blocks[0]["type"] in THINKING, "thinking must come first")
    require(blocks[-1]["type"] not in THINKING, "the final block cannot be thinking")
    if last:
        paused = blocks[-1]["type"] in ("server_tool_use", "compaction")
        require(paused, "only a paused turn may come last")
    else:
        asked = {block["id"] for block in blocks if block["type"] == "server_tool_use"}
        require(asked <= {b.get("tool_use_id") for b in blocks}, "server_tool_use has no result")


def events(say, body):
    usage = {}
    if say.usage:
        cached = say.usage[0] // 3
        usage = {
            "input_tokens": say.usage[0] - 2 * cached,
            "cache_creation_input_tokens": cached,
            "cache_read_input_tokens": cached,
            "output_tokens": 1,
        }
    message = {"id": "msg_1", "role": "assistant", "content": [], "usage": usage}
    yield {"type": "message_start", "message": message}
    yield {"type": "ping"}
    yield MIDWAY
    for index, (start, deltas) in enumerate(_blocks(say, body)):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            event = {"type": "content_block_delta", "index": index, "delta": delta}
            yield MIDWAY if delta is MIDWAY else event
        yield {"type": "content_block_stop", "index": index}
    stop = STOPS.get(say.stop, "tool_use" if say.calls else "end_turn")
    usage = {"input_tokens": None, "output_tokens": say.usage[1]} if say.usage else {}
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
    yield {"type": "message_stop"}


def _blocks(say, body):
    earlier = body["messages"]
    if earlier[-1]["role"] == "assistant":
        *earlier, paused = earlier
        search = paused["content"][-1]["id"]
        yield {"type": "web_search_tool_result", "tool_use_id": search, "content": []}, []
    for block in reasoning(body, earlier) if say.reasoning else ():
        if block["type"] == "redacted_thinking":
            yield block, []
            continue
        deltas = [{"type": "thinking_delta", "thinking": t} for t in halves(block["thinking"]) if t]
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
        yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
    if say.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in halves(say.text)]
        yield {"type": "text", "text": ""}, [*deltas, MIDWAY]
    for call in say.calls:
        yield {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}, _input(call.raw)
    if say.stop == "pause":
        search = {"id": f"srvtoolu_{sign(body)[:8]}", "name": "web_search", "input": {}}
        yield {"type": "server_tool_use", **search}, _input('{"query": "cats"}')


def _input(raw):
    first, second = ({"type": "input_json_delta", "partial_json": half} for half in halves(raw))
    return [first, MIDWAY, second]
