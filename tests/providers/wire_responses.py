"""OpenAI's Responses API, as the strict server checks and speaks it."""

import re

from tests.providers.script import MIDWAY, halves, require, require_object, sign

ADAPTER = "OpenAIResponses"
PATH = "/v1/responses"
OVERLOADED = {"type": "error", "code": "server_error", "message": "Overloaded"}


def error(code, message):
    return {"error": {"type": "invalid_request_error", "code": code, "message": message}}


def reasoning(body):
    summaries = [[{"type": "summary_text", "text": "Let me think."}], []]
    return [
        {
            "type": "reasoning",
            "id": f"rs_{number}",
            "summary": summary,
            "encrypted_content": sign(body["model"], number),
        }
        for number, summary in enumerate(summaries)
    ]


def check(body):
    require(body.get("stream") is True, "only streams are served")
    require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens must be at least 16")
    require(body["input"], "input must not be empty")
    results, used, due, thoughts = [], [], [], []
    reasoned = False
    for item in body["input"]:
        kind = item.get("type", "message")
        if kind == "reasoning":
            thoughts.append(item)
            continue
        ours = kind == "function_call" or item.get("role") == "assistant"
        if thoughts:
            require(thoughts == reasoning(body), "the encrypted content could not be verified")
            require(ours and "id" in item, "reasoning came without its required following item")
        reasoned = ours and (reasoned or bool(thoughts))
        thoughts = []
        if item.get("id", "").endswith("_reasoned"):
            require(reasoned, "an item came without its required reasoning item")
            require(kind != "message" or item.get("phase"), "a message has lost its phase")
        if kind == "function_call":
            require(1 <= len(item["call_id"]) <= 64, "bad call_id")
            require(re.fullmatch(r"[\w-]{1,64}", item["name"], re.ASCII), "bad function name")
            require_object(item["arguments"])
            due.append(item["call_id"])
            used.append(item["call_id"])
        elif kind == "function_call_output":
            require(due and due.pop(0) == item["call_id"], "no tool call found for an output")
            results.append(item["output"])
        else:
            require(ours or not due, "no tool output found for a function call")
            require(item["content"], "a message must have content")
    require(not due, "no tool output found for a function call")
    require(not thoughts, "reasoning came without its required following item")
    require(len(set(used)) == len(used), "call ids must be unique")
    return results


def events(say, body):
    yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
    yield MIDWAY
    output = []
    for index, (item, start, deltas) in enumerate(_items(say, body)):
        place = {"item_id": item["id"], "output_index": index}
        place |= {"content_index": 0, "summary_index": 0}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | start}
        for part in item.get("summary", ()):
            yield place | {"type": "response.reasoning_summary_part.added", "part": part}
        for delta in deltas:
            yield MIDWAY if delta is MIDWAY else place | delta
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
        output.append(item)
    response = {"status": "completed", "output": output, "usage": None}
    if say.usage:
        response["usage"] = {"input_tokens": say.usage[0], "output_tokens": say.usage[1]}
        response["usage"]["input_tokens_details"] = {"cached_tokens": say.usage[0] // 3}
    if say.stop == "length" or (say.stop == "refusal" and not say.text):
        reason = "max_output_tokens" if say.stop == "length" else "content_filter"
        response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    yield {"type": f"response.{response['status']}", "response": response}


def _items(say, body):
    suffix = "_reasoned" if say.reasoning else ""
    for item in reasoning(body) if say.reasoning else ():
        yield item, {"encrypted_content": item["encrypted_content"][:8]}, []
    if say.text:
        kind, key = ("refusal", "refusal") if say.stop == "refusal" else ("output_text", "text")
        item = {"type": "message", "id": f"msg{suffix}", "role": "assistant", "status": "completed"}
        item["content"] = [{"type": kind, key: say.text}]
        if say.reasoning:
            item["phase"] = "commentary" if say.calls else "final_answer"
        deltas = [{"type": f"response.{kind}.delta", "delta": half} for half in halves(say.text)]
        yield item, {"content": []}, [*deltas, MIDWAY]
    for number, call in enumerate(say.calls):
        item = {"type": "function_call", "id": f"fc_{number}{suffix}", "call_id": call.id}
        first, second = (
            {"type": "response.function_call_arguments.delta", "delta": half}
            for half in halves(call.raw)
        )
        item |= {"name": call.name, "arguments": call.raw}
        yield item, {"arguments": ""}, [first, MIDWAY, second]
