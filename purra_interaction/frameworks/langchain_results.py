"""A LangChain tool's result, kept so that a repeat returns the same."""

from base64 import b64decode, b64encode
from collections.abc import Iterator
from typing import Any

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.types.runs import CallResult
from purra_interaction.errors import OutcomeUnknown
from purra_interaction.extras import needing
from purra_interaction.runtime.tools.builtin import ask_user

with needing("langchain", "The gate for LangChain and LangGraph"):
    from langchain_core.messages import ToolMessage
    from langchain_core.tools import ToolException
    from langgraph.checkpoint.serde.base import SerializerProtocol
    from langgraph.prebuilt.tool_node import ToolCallRequest
    from langgraph.types import Command

Output = ToolMessage | Command[Any]


def to_store(output: Output, serde: SerializerProtocol) -> str | Json:
    """Plain text as it is. An artifact, blocks or a `Command` as the checkpointer writes them."""
    if isinstance(output, ToolMessage):
        if output.status == "error":
            raise ToolException(output.text)
        if isinstance(output.content, str) and output.artifact is None:
            return output.content
    try:
        kind, data = serde.dumps_typed(output)
    except Exception as error:
        raise OutcomeUnknown(f"It ran, but its result cannot be stored: {error}") from error
    text = "\n".join(message.text for message in _tool_messages(output))
    return {"text": text, "format": kind, "serialized": b64encode(data).decode()}


def for_model(result: CallResult, request: ToolCallRequest, serde: SerializerProtocol) -> Output:
    call_id = request.tool_call["id"] or ""
    if request.tool_call["name"] == ask_user.name or not isinstance(result.value, dict):
        return ToolMessage(
            result.content,
            name=request.tool_call["name"],
            tool_call_id=call_id,
            status="success" if result.outcome == "done" else "error",
        )
    stored = result.value
    output: Output = serde.loads_typed((stored["format"], b64decode(stored["serialized"])))
    if edit := result.content.rpartition("\n")[0]:  # the JSON is the last line
        for message in _tool_messages(output):
            if message.tool_call_id == call_id:
                said = message.content
                note = {"type": "text", "text": edit}
                message.content = f"{edit}\n{said}" if isinstance(said, str) else [note, *said]
    return output


def _tool_messages(value: object) -> Iterator[ToolMessage]:
    if isinstance(value, ToolMessage):
        yield value
    elif isinstance(value, Command):
        yield from _tool_messages(value.update)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tool_messages(item)
