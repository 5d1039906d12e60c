import asyncio
from contextlib import asynccontextmanager

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

from purra_interaction.frameworks.langchain import Gate  # added
from tests.support.langchain import WorldModel, last_words

CONFIG = {"configurable": {"thread_id": "t-9"}}


@asynccontextmanager
async def built(world):
    async def refund(order: str, euros: int) -> str:
        """Refund an order."""
        return world.pay(order, euros)

    async def model(state):
        return {"messages": [await WorldModel(world=world).ainvoke(state["messages"])]}

    gate = Gate(world.store, {"refund": True})  # added
    graph = StateGraph(MessagesState).add_node(model)
    graph.add_node("tools", gate.tool_node([refund]))  # added
    graph.add_edge(START, "model").add_edge("tools", "model")
    graph.add_conditional_edges("model", tools_condition)
    async with AsyncSqliteSaver.from_conn_string(str(world.folder / "graph.db")) as saver:
        yield gate, graph.compile(saver)


def start(world):
    async def main():
        async with built(world) as (_, graph):
            return await graph.ainvoke({"messages": [("user", "Refund")]}, CONFIG)

    return last_words(asyncio.run(main()))


def resume(world):
    async def main():
        async with built(world) as (gate, graph):
            return await gate.aresume(graph, CONFIG)  # added

    return last_words(asyncio.run(main()))
