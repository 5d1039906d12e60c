"""Scripted chat models for LangChain."""

import os
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

os.environ["LANGSMITH_TRACING_V2"] = "false"  # of the variables that turn it on, the first read


class ScriptedModel(BaseChatModel):
    """Makes each list of `(id, name, arguments)` in turn, then says "Done"."""

    script: Any = ()
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def move(self, messages):
        turn = sum(isinstance(message, AIMessage) for message in messages)
        return self.script[turn] if turn < len(self.script) else "Done"

    def _generate(self, messages, stop=None, run_manager=None, **options):
        if isinstance(move := self.move(messages), str):
            reply = AIMessage(move)
        else:
            calls = [{"id": id, "name": name, "args": args} for id, name, args in move]
            reply = AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])


class WorldModel(ScriptedModel):
    world: Any

    def move(self, messages):
        move = self.world.reply([each.text for each in messages if isinstance(each, ToolMessage)])
        return move if isinstance(move, str) else [move]


def last_words(state):
    return None if "__interrupt__" in state else state["messages"][-1].text
