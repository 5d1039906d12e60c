"""One refund agent in each framework that leaves a paused run for the application to store."""

import agents
import pydantic_ai

from purra_interaction.frameworks.openai_agents import Gate as OpenAIGate
from purra_interaction.frameworks.pydantic_ai import Gate as PydanticGate
from tests.frameworks.stage import Call
from tests.support.openai_agents import ScriptedModel
from tests.support.pydantic_ai import scripted_model

A7 = Call("call_0", "refund", {"order": "A7", "euros": 250})
B8 = Call("call_1", "refund", {"order": "B8", "euros": 30})
PAUSED = None


class App:
    """An agent whose model makes `calls`, and then says their results."""

    def __init__(self, store):
        self.store, self.paid, self.calls, self.after_paying = store, [], [A7], None

    def reply(self, results):
        return " | ".join(results) if results else self.calls

    def build(self, tools=None, **tool_options):
        async def refund(order: str, euros: int) -> str:
            self.paid.append((order, euros))
            if self.after_paying:
                await self.after_paying()
            return f"paid {order}"

        self.make(refund, tools or {"refund": True}, tool_options)
        return self

    async def waiting(self):
        return await self.store.list_pending(state="waiting")

    async def approve(self, **options):
        [request] = await self.waiting()
        await self.store.approve(request.id, **options)


class Pydantic(App):
    own_approval = "requires_approval"

    def make(self, function, tools, options, others=()):
        self.gate, self.history = PydanticGate(self.store, tools), None
        self.agent = pydantic_ai.Agent(
            scripted_model(self.reply),
            tools=[pydantic_ai.Tool(function, **options)],
            capabilities=[self.gate, *others],
            output_type=[str, pydantic_ai.DeferredToolRequests],
        )

    def keep(self, result):
        self.result, self.saved = result, result.all_messages_json().decode()
        if not isinstance(result.output, str):
            return PAUSED
        self.history = result.all_messages()
        return result.output

    def messages(self):
        return pydantic_ai.ModelMessagesTypeAdapter.validate_json(self.saved)

    async def start(self):
        return self.keep(await self.agent.run("Go", message_history=self.history))

    async def resume(self, **options):
        return self.keep(await self.gate.resume(self.agent, self.messages(), **options))


class OpenAI(App):
    own_approval = "needs_approval"

    def make(self, function, tools, options):
        self.gate, tool = OpenAIGate(self.store, tools), agents.function_tool(function, **options)
        self.agent = agents.Agent("support", model=ScriptedModel(self.reply), tools=[tool])
        self.options = {"conversation": "t-9", "session": agents.SQLiteSession("t-9")}

    def keep(self, result):
        self.saved = result.to_state().to_string()
        return PAUSED if result.interruptions else result.final_output

    async def start(self):
        return self.keep(await self.gate.run(self.agent, "Go", **self.options))

    async def resume(self):
        return self.keep(await self.gate.resume(self.agent, self.saved, **self.options))
