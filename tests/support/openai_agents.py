"""A scripted model for openai-agents."""

import json

from agents import Model, ModelResponse, Usage, set_tracing_disabled
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)

set_tracing_disabled(True)


class ScriptedModel(Model):
    """`reply` gets the tools' results since the last prompt, and returns text or calls."""

    def __init__(self, reply):
        self.reply = reply

    async def get_response(self, system_instructions, input, *args, **kwargs):
        prompt = max(n for n, item in enumerate(input) if item.get("role") == "user")
        results = [item["output"] for item in input[prompt:] if "output" in item]
        move = self.reply(results)
        if isinstance(move, str):
            text = ResponseOutputText(type="output_text", text=move, annotations=[])
            fields = {"id": "m", "role": "assistant", "status": "completed", "content": [text]}
            return ModelResponse([ResponseOutputMessage(type="message", **fields)], Usage(), None)
        # The SDK itself refuses an id that comes twice in one run.
        calls = [
            ResponseFunctionToolCall(
                type="function_call",
                call_id=f"{call.id}/{len(results)}",
                name=call.name,
                arguments=json.dumps(call.arguments),
            )
            for call in (move if isinstance(move, list) else [move])
        ]
        return ModelResponse(calls, Usage(), None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError
