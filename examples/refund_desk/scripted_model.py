"""Stands in for a real model, so that the story needs no key. Only a model reads the English."""

import json
import os
from pathlib import Path

from purra_interaction import ModelError, ModelRequest, Reply, ToolCall, ToolResult, UserMessage
from purra_interaction.testing import FunctionModel


def call(name: str, **arguments: str) -> Reply:
    return Reply(calls=[ToolCall(name, arguments)])


def reply(request: ModelRequest) -> Reply:
    if (outage := os.environ.get("OUTAGE_FILE")) and Path(outage).exists():
        raise ModelError("503 Service Unavailable", kind="unavailable")

    claim, *later = [message for message in request.messages if isinstance(message, UserMessage)]
    results = {result.name: result for result in request.messages if isinstance(result, ToolResult)}
    order = claim.text.removeprefix("Order ").partition(":")[0]

    if failed := next((result for result in results.values() if result.is_error), None):
        return call("final_result", outcome="declined", reply=f"Sorry. {failed.content}")
    if "look_up" not in results:
        return call("look_up", order=order)
    bought = json.loads(results["look_up"].content)
    if claim.attachments and "ask_customer" not in results:
        question = f"Thank you for the screenshot. What is wrong with the {bought['item']}?"
        return call("ask_customer", question=question)
    if "refund" not in results:
        return call("refund", order=order, euros=bought["euros"])
    if later:
        return call("final_result", outcome="answered", reply="Yes: it has just been refunded.")
    return call("final_result", outcome="refunded", reply=results["refund"].content)


model = FunctionModel(reply)
