"""A LangGraph graph whose refund waits in the inbox. Run this file twice: it asks, then pays.

Needs the `langchain` extra and `langgraph-checkpoint-sqlite`. The second run approves for you,
unless you have decided in `purra inbox --db inbox.db`.
"""

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

from purra_interaction import SqliteClarification
from purra_interaction.frameworks.langchain import Gate


@tool
def refund(order: int, amount: int) -> str:
    """Refund an order."""
    print(f"Refunded {amount} on order {order}")
    return "done"


def model(state: MessagesState) -> MessagesState:
    """Stands in for a chat model with `bind_tools([refund, *gate.tools])`."""
    if isinstance(last := state["messages"][-1], ToolMessage):
        return {"messages": [AIMessage(f"The refund: {last.text}")]}
    call = {"id": "call_0", "name": "refund", "args": {"order": 17, "amount": 40}}
    return {"messages": [AIMessage("", tool_calls=[call])]}


store = SqliteClarification("inbox.db")
gate = Gate(store, {"refund": True})

builder = StateGraph(MessagesState).add_node(model).add_node("tools", gate.tool_node([refund]))
builder.add_edge(START, "model").add_edge("tools", "model")
builder.add_conditional_edges("model", tools_condition)

if __name__ == "__main__":
    config: RunnableConfig = {"configurable": {"thread_id": "order-17"}}
    with SqliteSaver.from_conn_string("graph.db") as saver:
        graph = builder.compile(saver)
        if graph.get_state(config).values:
            for request in store.sync.list_pending(state="waiting"):
                store.sync.approve(request.id)
            state = gate.resume(graph, config)  # however often, it pays once
        else:
            task = HumanMessage("Refund order 17")
            state = graph.invoke({"messages": [task]}, config, durability="sync")
    if "__interrupt__" in state:
        print("Asked: may order 17 be refunded? Run this again to approve.")
    else:
        print(state["messages"][-1].text)
