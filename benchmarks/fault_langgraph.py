"""LangGraph under the faults, with durability="sync".

A node that interrupts runs again from its start, so the payment has a node of its own, after the
one that waits for approval.
"""

import operator
import sqlite3
from typing import Annotated, Any, TypedDict

from fault_stage import BANK, Seen, Subject, main, script
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt

Update = dict[str, object]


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
        state = self.graph.invoke(value, {"configurable": {"thread_id": "run"}}, durability="sync")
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


if __name__ == "__main__":
    main(Plain, ById)
