import asyncio

from agents import Agent, function_tool

from purra_interaction.frameworks.openai_agents import Gate  # added
from tests.support.openai_agents import ScriptedModel


def build(world):
    @function_tool
    def refund(order: str, euros: int) -> str:
        """Refund an order."""
        return world.pay(order, euros)

    gate = Gate(world.store, {"refund": True})  # added
    return gate, Agent("support", model=ScriptedModel(world.reply), tools=[refund])


def finish_or_save(world, running):
    result = asyncio.run(running)
    if not result.interruptions:
        return result.final_output
    (world.folder / "state").write_text(result.to_state().to_string())
    return None


def start(world):
    gate, agent = build(world)
    return finish_or_save(world, gate.run(agent, "Refund", conversation="t-9"))  # added


def resume(world):
    gate, agent = build(world)
    state = (world.folder / "state").read_text()
    return finish_or_save(world, gate.resume(agent, state, conversation="t-9"))  # added
