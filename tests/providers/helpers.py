import json
from dataclasses import replace

from purra_interaction.domain.types.messages import ToolResult, ToolSpec, UserMessage
from purra_interaction.runtime.model import ModelRequest

PROMPT = UserMessage("Ship it")
DEPLOY = ToolSpec(
    "deploy", "Deploy.", {"type": "object", "properties": {"env": {"type": "string"}}}
)


def request(*messages, **fields):
    return ModelRequest(
        messages or [PROMPT], **{"instructions": "Be brief.", "tools": [DEPLOY], **fields}
    )


def after(reply):
    """The request that follows `reply`, once it has been through storage."""
    reply = replace(reply, opaque=json.loads(json.dumps(reply.opaque)))
    results = [ToolResult(call.id, call.name, "ok") for call in reply.calls]
    return request(PROMPT, reply, *(results or [UserMessage("Go on")]))
