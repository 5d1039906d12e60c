import sqlite3

from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver

from purra_interaction.frameworks.langchain import Gate  # added
from tests.support.langchain import WorldModel, last_words

CONFIG = {"configurable": {"thread_id": "t-9"}}


def build(world):
    @tool
    def refund(order: str, euros: int) -> str:
        """Refund an order."""
        return world.pay(order, euros)

    saver = SqliteSaver(sqlite3.connect(world.folder / "graph.db", check_same_thread=False))
    gate = Gate(world.store, {"refund": True})  # added
    agent = create_agent(
        WorldModel(world=world),
        [refund],
        middleware=[gate],  # added
        checkpointer=saver,
    )
    return gate, agent


def start(world):
    _, agent = build(world)
    return last_words(agent.invoke({"messages": [("user", "Refund")]}, CONFIG))


def resume(world):
    gate, agent = build(world)
    return last_words(gate.resume(agent, CONFIG))  # added
