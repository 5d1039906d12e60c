from pydantic_ai import Agent, DeferredToolRequests, ModelMessagesTypeAdapter

from purra_interaction.frameworks.pydantic_ai import Gate  # added
from tests.support.pydantic_ai import scripted_model


def build(world):
    def refund(order: str, euros: int) -> str:
        """Refund an order."""
        return world.pay(order, euros)

    gate = Gate(world.store, {"refund": True})  # added
    agent = Agent(
        scripted_model(world.reply),
        tools=[refund],
        capabilities=[gate],  # added
        output_type=[str, DeferredToolRequests],  # added
    )
    return gate, agent


def finish_or_save(world, result):
    if isinstance(result.output, str):
        return result.output
    (world.folder / "messages").write_bytes(result.all_messages_json())
    return None


def start(world):
    _, agent = build(world)
    return finish_or_save(world, agent.run_sync("Refund"))


def resume(world):
    gate, agent = build(world)
    messages = ModelMessagesTypeAdapter.validate_json((world.folder / "messages").read_bytes())
    return finish_or_save(world, gate.resume_sync(agent, messages))  # added
