"""LangGraph: interrupt() and Command(resume=...), durability="sync".

In LangGraph's favour the nodes are plain functions (no chat-model wrapper, no
ToolNode). The "delta" variants keep messages in the beta DeltaChannel instead
of writing the whole history into every checkpoint.

A PostgreSQL saver runs one statement at a time, even over a pool. So there each
run in flight has a saver and a connection to itself.
"""

import argparse
import sqlite3
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated, Any, TypedDict

import aiosqlite
from common import (
    API_KEY,
    IN_FLIGHT,
    MODEL,
    SCRIPT,
    TOOLS,
    USER_MESSAGE,
    Peer,
    Pragmas,
    main,
    pragmas,
)
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

Update = dict[str, list[AnyMessage]]


def append(old: list[AnyMessage], writes: Sequence[list[AnyMessage]]) -> list[AnyMessage]:
    return [*old, *(message for write in writes for message in write)]


class DeltaState(TypedDict):
    messages: Annotated[list[AnyMessage], DeltaChannel(append)]


def model(state: Any) -> Update:
    results = [m.content for m in state["messages"][2::2]]
    move, text = SCRIPT.model(results)
    if move == "final":
        return {"messages": [AIMessage(text)]}
    args = {"question": text} if move == "ask" else {}
    call = {"name": move, "args": args, "id": f"call-{len(results)}"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


def tool(state: Any) -> Update:
    call = state["messages"][-1].tool_calls[0]
    asking = call["name"] == "ask"
    result = interrupt(call["args"]["question"]) if asking else SCRIPT.tool()
    return {"messages": [ToolMessage(result, tool_call_id=call["id"])]}


def route(state: Any) -> str:
    return "tool" if state["messages"][-1].tool_calls else END


# Async twins, so that the async graph makes no thread hop per node.
async def amodel(state: Any) -> Update:
    return model(state)


async def atool(state: Any) -> Update:
    return tool(state)


async def aroute(state: Any) -> str:
    return route(state)


def served(url: str) -> Callable[[Any], Awaitable[Update]]:
    """A model node that streams through LangChain's adapter."""
    from langchain_openai import ChatOpenAI  # slow to import, and only this set-up needs it

    adapter = ChatOpenAI(
        model=MODEL, base_url=url, api_key=API_KEY, streaming=True, stream_usage=True
    ).bind(tools=TOOLS)

    async def node(state: Any) -> Update:
        return {"messages": [await adapter.ainvoke(state["messages"])]}

    return node


def build(saver: BaseCheckpointSaver[str], variant: str, openai: str | None = None) -> Any:
    is_async = variant.startswith("async")
    schema: Any = DeltaState if variant.endswith("delta") else MessagesState
    graph = StateGraph(schema)
    graph.add_node("model", served(openai) if openai else amodel if is_async else model)
    graph.add_node("tool", atool if is_async else tool)
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", aroute if is_async else route, ["tool", END])
    graph.add_edge("tool", "model")
    return graph.compile(checkpointer=saver)


def config(run_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": run_id}, "recursion_limit": 1_000_000}


def waiting(newest_first: Iterable[CheckpointTuple]) -> list[tuple[str, str]]:
    """The saver has no query for interrupted threads, so scan its checkpoints."""
    seen: set[str] = set()
    found = []
    for item in newest_first:
        run_id = item.config["configurable"]["thread_id"]
        if run_id not in seen:
            seen.add(run_id)
            for _, channel, value in item.pending_writes or ():
                if channel == "__interrupt__":
                    found.append((run_id, value[0].value))
    return found[::-1]


class Sync(Peer):
    async def open(self) -> Pragmas:
        self.conn = sqlite3.connect(self.db, check_same_thread=False)
        self.saver = SqliteSaver(self.conn)
        self.saver.setup()
        self.graph = build(self.saver, self.options.variant)
        return pragmas(self.conn)

    async def invoke(self, run_id: str, value: object) -> Any:
        invoke = self.graph.invoke
        return await self.blocking(invoke, value, config(run_id), durability="sync")

    async def start(self, run_id: str) -> str:
        state = await self.invoke(run_id, {"messages": [HumanMessage(USER_MESSAGE)]})
        return str(state["__interrupt__"][0].value)

    async def resume(self, run_id: str, answer: str) -> str:
        state = await self.invoke(run_id, Command(resume=answer))
        return str(state["messages"][-1].content)

    async def pending(self, limit: int) -> list[tuple[str, str]]:
        return waiting(self.saver.list(None))[:limit]

    async def close(self) -> None:
        self.conn.close()


class Async(Sync):
    async def open(self) -> Pragmas:
        self.aconn = await aiosqlite.connect(self.db)
        self.asaver = AsyncSqliteSaver(self.aconn)
        await self.asaver.setup()
        self.graph = build(self.asaver, self.options.variant, self.options.openai)
        query = "SELECT * FROM pragma_journal_mode, pragma_synchronous"
        [row] = await self.aconn.execute_fetchall(query)
        return row[0], row[1]

    async def invoke(self, run_id: str, value: object) -> Any:
        return await self.graph.ainvoke(value, config(run_id), durability="sync")

    async def pending(self, limit: int) -> list[tuple[str, str]]:
        return waiting([item async for item in self.asaver.alist(None)])[:limit]

    async def close(self) -> None:
        await self.aconn.close()


class OnPostgres(Sync):
    async def open(self) -> Pragmas:
        # Imported here, so that the set-ups on SQLite do not wait for it.
        from langgraph.checkpoint.postgres import PostgresSaver
        from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

        url, variant = self.options.postgres, self.options.variant
        self.is_async, self.opened = variant.startswith("async"), AsyncExitStack()
        with PostgresSaver.from_conn_string(url) as saver:
            saver.setup()

        async def connect() -> Any:
            if self.is_async:
                return await self.opened.enter_async_context(
                    AsyncPostgresSaver.from_conn_string(url)
                )
            return self.opened.enter_context(PostgresSaver.from_conn_string(url))

        count = IN_FLIGHT if self.options.scenario == "concurrent" else 1
        self.idle = [build(await connect(), variant) for _ in range(count)]
        return None

    async def invoke(self, run_id: str, value: object) -> Any:
        graph = self.idle.pop()
        try:
            if self.is_async:
                return await graph.ainvoke(value, config(run_id), durability="sync")
            return await self.blocking(graph.invoke, value, config(run_id), durability="sync")
        finally:
            self.idle.append(graph)

    async def close(self) -> None:
        await self.opened.aclose()


def choose(db: Path, options: argparse.Namespace) -> Peer:
    on_sqlite = Async if options.variant.startswith("async") else Sync
    return (OnPostgres if options.postgres else on_sqlite)(db, options)


if __name__ == "__main__":
    main("langgraph", dict.fromkeys(("sync", "async", "sync-delta", "async-delta"), choose))
