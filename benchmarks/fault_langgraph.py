"""LangGraph under the faults, with durability="sync".

A node that interrupts runs again from its start, so the payment has a node of its own, after the
one that waits for approval. With our gate it is an ordinary tool.
"""

import json
import operator
import sqlite3
from typing import Annotated, Any, TypedDict

from fault_stage import BANK, Seen, Subject, main, script
from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolRuntime, tools_condition
from langgraph.types import Command, interrupt

from purra_interaction import SqliteClarification
from purra_interaction.frameworks.langchain import Gate

Update = dict[str, object]
CONFIG: Any = {"configurable": {"thread_id": "run"}}


class State(TypedDict):
    story: str
    next: str
    call_id: str
    output: str
    results: Annotated[list[str], operator.add]


def model(state: State) -> Update:
    move = script(state["story"], state["results"])
    if isinstance(move, str):
        return {"next": END, "output": move}
    return {"next": "approve" if move.name == "pay" else "ask", "call_id": move.id}


def ask(state: State) -> Update:
    return {"results": [interrupt("question")]}


def approve(state: State) -> Update:
    interrupt("approval")
    return {}


def pay(state: State) -> Update:
    return {"results": [BANK.pay(state["call_id"])]}


class Plain(Subject):
    name = "LangGraph, `resume=value`"

    def open(self, process: int) -> None:
        saver = SqliteSaver(sqlite3.connect(self.folder / "runs.db", check_same_thread=False))
        saver.setup()
        graph = StateGraph(State)
        for node in (model, ask, approve, pay):
            graph.add_node(node)
        for edge in ((START, "model"), ("ask", "model"), ("approve", "pay"), ("pay", "model")):
            graph.add_edge(*edge)
        graph.add_conditional_edges("model", lambda state: state["next"])
        self.graph = graph.compile(checkpointer=saver)

    def invoke(self, value: Any) -> Seen:
        state = self.graph.invoke(value, CONFIG, durability="sync")
        if pauses := state.get("__interrupt__"):
            return Seen("waiting", pauses[0].value, pauses[0].id)
        return Seen("done", state["output"])

    def start(self, story: str) -> Seen:
        return self.invoke({"story": story})

    def deliver(self, waiting: Seen, answer: str) -> Seen:
        return self.invoke(Command(resume=answer))

    def recover(self, waiting: Seen) -> Seen:
        return self.invoke(None)


class ById(Plain):
    name = "LangGraph, `resume={interrupt id: value}`"

    def deliver(self, waiting: Seen, answer: str) -> Seen:
        return self.invoke(Command(resume={waiting.ticket: answer}))


def chat_model(state: MessagesState) -> Update:
    results = [
        json.loads(result.text)["answers"]["it"] if result.name == "ask_user" else result.text
        for result in state["messages"][2::2]
    ]
    move = script(state["messages"][0].text, results)
    if isinstance(move, str):
        return {"messages": [AIMessage(move)]}
    question = {"questions": [{"id": "it", "prompt": "Which?"}]}
    name, args = ("ask_user", question) if move.name == "ask" else ("payment", {})
    return {"messages": [AIMessage("", tool_calls=[{"id": move.id, "name": name, "args": args}])]}


def payment(runtime: ToolRuntime) -> str:
    """Make the payment."""
    return BANK.pay(str(runtime.tool_call_id))


class Gated(Subject):
    name = "LangGraph, with our gate"

    def open(self, process: int) -> None:
        saver = SqliteSaver(sqlite3.connect(self.folder / "runs.db", check_same_thread=False))
        saver.setup()
        store = SqliteClarification(self.folder / "purra.db")
        self.store, self.gate = store.sync, Gate(store, {"payment": True})
        self.store.list_pending()  # connects
        graph = StateGraph(MessagesState).add_node("model", chat_model)
        graph.add_node("tools", self.gate.tool_node([payment]))
        graph.add_edge(START, "model").add_edge("tools", "model")
        self.graph = graph.add_conditional_edges("model", tools_condition).compile(saver)

    def seen(self, state: Any) -> Seen:
        if pauses := state.get("__interrupt__"):
            request = self.store.get(pauses[0].value["request_ids"][0])
            return Seen("waiting", request.kind, request.id)
        return Seen("done", state["messages"][-1].text)

    def start(self, story: str) -> Seen:
        return self.seen(self.graph.invoke({"messages": [story]}, CONFIG, durability="sync"))

    def deliver(self, waiting: Seen, answer: str) -> Seen:
        if waiting.text == "approval":
            self.store.approve(waiting.ticket)
        else:
            self.store.answer(waiting.ticket, answers={"it": answer})
        return self.recover(waiting)

    def recover(self, waiting: Seen) -> Seen:
        return self.seen(self.gate.resume(self.graph, CONFIG))


if __name__ == "__main__":
    main(Plain, ById, Gated)
