"""A scripted model for pydantic-ai."""

import os

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

os.environ.update(PYDANTIC_AI_NO_BANNER="1", PYDANTIC_AI_NO_VERSION_CHECK="1")


def scripted_model(reply):
    """`reply` gets the tools' results since the last prompt, and returns text or calls."""

    async def respond(messages, info):
        parts = [part for message in messages for part in message.parts]
        prompt = max(n for n, part in enumerate(parts) if part.part_kind == "user-prompt")
        move = reply([str(p.content) for p in parts[prompt:] if isinstance(p, ToolReturnPart)])
        if isinstance(move, str):
            return ModelResponse([TextPart(move)])
        calls = move if isinstance(move, list) else [move]
        return ModelResponse([ToolCallPart(call.name, call.arguments, call.id) for call in calls])

    return FunctionModel(respond)
