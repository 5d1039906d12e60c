"""A LangGraph graph whose interrupts wait in the inbox. Each run of this file answers one.

Needs `langgraph` and `langgraph-checkpoint-sqlite`. Or answer with `purra inbox --db inbox.db`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from purra_interaction import ClarificationSnapshot, ClarificationWorkflow, SqliteClarification

store = SqliteClarification("inbox.db")


class Order(TypedDict):
    number: int


def pay(order: int, amount: int) -> None:
    print(f"Refunded {amount} on order {order}")


def refund(state: Order) -> None:
    amount = interrupt({"id": "amount", "prompt": "Refund how much?", "type": "integer"})
    # With no inbox, a repeat of the first answer would be taken for this one.
    if interrupt({"id": "sure", "prompt": f"Really refund {amount}?", "type": "boolean"}):
        pay(state["number"], amount)


@contextmanager
def opened(thread: str) -> Iterator[tuple[Any, RunnableConfig]]:
    with SqliteSaver.from_conn_string("graph.db") as saver:
        graph = StateGraph(Order).add_node(refund).add_edge(START, "refund")
        yield graph.compile(saver), {"configurable": {"thread_id": thread}}


def post_questions(thread: str) -> None:
    """Put what the thread waits on in the inbox. Harmless to repeat, as after a crash."""
    with opened(thread) as (graph, config):
        for pause in graph.get_state(config).interrupts:
            # The interrupts of one node share an id, so the key needs the question's too.
            key = f"{thread}/{pause.id}/{pause.value['id']}"
            place = {"thread": thread, "interrupt": pause.id}
            store.sync.ask([pause.value], key=key, checkpoint=place)


def start(order: int) -> None:
    thread = f"order-{order}"
    with opened(thread) as (graph, config):
        graph.invoke({"number": order}, config, durability="sync")
    post_questions(thread)


def submit(snapshot: ClarificationSnapshot, key: str) -> str:
    thread: str = snapshot.checkpoint["thread"]
    [answer] = snapshot.answers.values()
    with opened(thread) as (graph, config):
        command: Command[Any] = Command(resume={snapshot.checkpoint["interrupt"]: answer})
        graph.invoke(command, config, durability="sync")
    return thread


def resume(request_id: str) -> str:
    """However often this is called, and from however many processes, the graph resumes once."""
    thread = ClarificationWorkflow(store).sync.resume(request_id, submit=submit)
    post_questions(thread)
    return thread


if __name__ == "__main__":
    if pending := store.sync.list_pending():
        request = pending[0]
        if request.state == "waiting":
            name = request.questions[0].id
            store.sync.answer(request.id, answers={name: {"amount": "40", "sure": "yes"}[name]})
        resume(request.id)
    else:
        start(17)
    for request in store.sync.list_pending():
        print(f"Asked: {request.questions[0].prompt} Run this again to answer.")
