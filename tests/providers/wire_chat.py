"""The Chat Completions API, checked as strictly as the strictest compatible servers do."""

import re

from tests.providers import wire_responses
from tests.providers.script import MIDWAY, halves, require, require_object, sign

ADAPTER = "OpenAIChat"
PATH = "/v1/chat/completions"
THOUGHT = "Let me think."
error = wire_responses.error
OVERLOADED = error("server_error", "Overloaded")


def signature(body, position):
    return {"google": {"thought_signature": sign(body["model"], position)}}


def check(body):
    mistral = "mistral" in body["model"]
    require(body.get("stream") is True, "only streams are served")
    require(body.get("tools") != [], "tools must not be empty")
    require(1 <= body.get("max_tokens", 1) <= 16_384, "max_tokens is out of range")
    results, used, due = [], [], []
    last_role = None
    for message in body["messages"]:
        role = message["role"]
        calls = message.get("tool_calls")
        require(calls != [], "tool_calls must not be empty")
        if isinstance(message["content"], list):
            require(role == "user", "only a user's message may have images and files")
        else:
            require(calls or message["content"].strip(), "a message must have content")
        if role == "tool":
            require(due and due.pop(0) == message["tool_call_id"], "a tool message has no call")
            results.append(message["content"])
        else:
            require(not due, "each tool call needs a tool message")
            require(role != last_role, "roles must alternate")
            require(not (mistral and (last_role, role) == ("tool", "user")), "user after tool")
        require(message.get("reasoning_content", THOUGHT) == THOUGHT, "reasoning was changed")
        for position, call in enumerate(calls or ()):
            pattern = r"[A-Za-z0-9]{9}" if mistral else r".{1,40}"
            require(re.fullmatch(pattern, call["id"]), "bad tool call id")
            name = call["function"]["name"]
            require(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII), "bad function name")
            require_object(call["function"]["arguments"])
            signed = signature(body, position) if "reasoning_content" in message else None
            require(call.get("extra_content") == signed, "invalid thought signature")
            due.append(call["id"])
            used.append(call["id"])
        last_role = role
    require(
        not due and last_role in ("user", "tool"), "the last message must be a user's or tool's"
    )
    require(len(set(used)) == len(used), "tool call ids must be unique")
    return results


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def events(say, body):
    yield chunk(role="assistant", content="")
    for half in halves(THOUGHT) if say.reasoning else ():
        yield chunk(reasoning_content=half, content=None)
    for half in halves(say.text):
        yield chunk(refusal=half) if say.stop == "refusal" else chunk(content=half)
    yield MIDWAY
    for index, call in enumerate(say.calls):
        first, second = halves(call.raw)
        start = {"index": index, "id": call.id, "function": {"name": call.name, "arguments": first}}
        if say.reasoning:
            start["extra_content"] = signature(body, index)
        yield chunk(tool_calls=[start])
        yield MIDWAY
        yield chunk(tool_calls=[{"index": index, "function": {"arguments": second}}])
    if say.stop == "refusal":
        yield chunk("stop" if say.text else "content_filter")
    else:
        yield chunk("length" if say.stop == "length" else "tool_calls" if say.calls else "stop")
    if say.usage and body.get("stream_options", {}).get("include_usage"):
        usage = {"prompt_tokens": say.usage[0], "completion_tokens": say.usage[1]}
        usage["prompt_tokens_details"] = {"cached_tokens": say.usage[0] // 3}
        yield {"choices": [], "usage": usage}
