"""DBOS: each model round and tool call is a step.

sync, async: the usual idiom. The workflow publishes its question with
set_event and waits in recv, staying in memory, so resuming replays nothing.
split: the workflow ends at the question and a second one carries on, so
nothing waits or polls.

In DBOS's favour a SQLite file is put in WAL mode first (--journal delete is what
DBOS does by itself), and the caller learns of the pause in-process rather than
by polling get_event. The pool does not test a connection before each use, which
would cost a round trip. No Conductor key is given and OTLP is off.
"""

import argparse
import asyncio
import os
import sqlite3
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any

from common import SCRIPT, USER_MESSAGE, Move, Peer, Pragmas, main, pragmas
from dbos import DBOS, SetWorkflowID
from sqlalchemy import event
from sqlalchemy.engine import Engine

WEEK = 7 * 24 * 3600
POLL_SECONDS = {"cycle": 0.001, "long": 0.001, "concurrent": 0.05, "backlog": 1.0}
ASKED: dict[str | None, Future[str]] = {}


@DBOS.step()
def model(results: list[str]) -> tuple[Move, str]:
    return SCRIPT.model(results)


@DBOS.step()
def tool() -> str:
    return SCRIPT.tool()


@DBOS.step()
async def amodel(results: list[str]) -> tuple[Move, str]:
    return SCRIPT.model(results)


@DBOS.step()
async def atool() -> str:
    return SCRIPT.tool()


def advance(results: list[str]) -> tuple[Move, str]:
    while (reply := model(results))[0] == "work":
        results.append(tool())
    return reply


@DBOS.workflow()
def agent(message: str) -> str:
    results: list[str] = []
    while (reply := advance(results))[0] == "ask":
        DBOS.set_event("question", reply[1])
        ASKED.pop(DBOS.workflow_id).set_result(reply[1])
        results.append(DBOS.recv("answer", WEEK))
    return reply[1]


@DBOS.workflow()
async def async_agent(message: str) -> str:
    results: list[str] = []
    while (reply := await amodel(results))[0] != "final":
        if reply[0] == "work":
            results.append(await atool())
        else:
            await DBOS.set_event_async("question", reply[1])
            ASKED.pop(DBOS.workflow_id).set_result(reply[1])
            results.append(await DBOS.recv_async("answer", WEEK))
    return reply[1]


@DBOS.workflow()
def until_question(message: str) -> tuple[str, list[str]]:
    results: list[str] = []
    return advance(results)[1], results


@DBOS.workflow()
def after_answer(results: list[str]) -> str:
    return advance(results)[1]


@DBOS.workflow()
def one_step() -> str:
    return tool()


def call_once(key: str) -> object:
    with SetWorkflowID(key):
        return one_step()


class Sync(Peer):
    async def open(self) -> Pragmas:
        with closing(sqlite3.connect(self.db)) as conn:
            conn.execute(f"PRAGMA journal_mode={self.options.journal}")
        opened: list[sqlite3.Connection] = []
        event.listen(Engine, "connect", lambda conn, _: opened.append(conn))
        self.options.poll = self.options.poll or self.poll_seconds()
        self.handles: dict[str, Any] = {}
        # DBOS refuses its synchronous API on a thread that runs an event loop.
        self.pool = ThreadPoolExecutor(64)
        DBOS(
            config={
                "name": "bench",
                "system_database_url": self.options.postgres or f"sqlite:///{self.db}",
                "notification_listener_polling_interval_sec": self.options.poll,
                "sys_db_pool_size": self.options.pool,
                "db_engine_kwargs": {"pool_pre_ping": False},
                "enable_otlp": False,
                "log_level": "ERROR",
            }
        )
        DBOS.launch()
        return None if self.options.postgres else pragmas(opened[-1])

    def poll_seconds(self) -> float:
        return POLL_SECONDS.get(self.options.scenario, 1.0)

    def start_sync(self, run_id: str) -> str:
        asked = ASKED[run_id] = Future()
        with SetWorkflowID(run_id):
            self.handles[run_id] = DBOS.start_workflow(agent, USER_MESSAGE)
        return asked.result()

    def resume_sync(self, run_id: str, answer: str) -> str:
        DBOS.send(run_id, answer, "answer")
        return str(self.handles.pop(run_id).get_result())

    def pending_sync(self, limit: int) -> list[tuple[str, str]]:
        # PENDING also covers busy runs; in the backlog scenario there are none.
        runs = DBOS.list_workflows(
            status="PENDING", limit=limit, load_input=False, load_output=False
        )
        ids = [run.workflow_id for run in runs]
        return [(i, DBOS.get_all_events(i)["question"]) for i in ids]

    async def start(self, run_id: str) -> str:
        return await asyncio.wrap_future(self.pool.submit(self.start_sync, run_id))

    async def resume(self, run_id: str, answer: str) -> str:
        future = self.pool.submit(self.resume_sync, run_id, answer)
        return await asyncio.wrap_future(future)

    async def pending(self, limit: int) -> list[tuple[str, str]]:
        return await asyncio.wrap_future(self.pool.submit(self.pending_sync, limit))

    async def call_each(self, keys: list[str]) -> list[object]:
        return await asyncio.wrap_future(self.pool.submit(lambda: list(map(call_once, keys))))

    async def close(self) -> None:
        if not self.handles:
            DBOS.destroy()


class Async(Sync):
    async def start(self, run_id: str) -> str:
        asked = ASKED[run_id] = Future()
        with SetWorkflowID(run_id):
            handle = await DBOS.start_workflow_async(async_agent, USER_MESSAGE)
        self.handles[run_id] = handle
        return await asyncio.wrap_future(asked)

    async def resume(self, run_id: str, answer: str) -> str:
        await DBOS.send_async(run_id, answer, "answer")
        return str(await self.handles.pop(run_id).get_result())


class Split(Sync):
    def poll_seconds(self) -> float:
        return 1.0  # DBOS's default. Nothing waits for a message, so more would only cost CPU

    def start_sync(self, run_id: str) -> str:
        with SetWorkflowID(run_id):
            return until_question(USER_MESSAGE)[0]

    def resume_sync(self, run_id: str, answer: str) -> str:
        saved: Any = DBOS.get_result(run_id)
        with SetWorkflowID(f"{run_id}/answered"):
            return after_answer([*saved[1], answer])

    def pending_sync(self, limit: int) -> list[tuple[str, str]]:
        """Page through first halves, dropping those that have a second half."""
        found: list[tuple[str, str]] = []
        offset = 0
        while len(found) < limit and (
            page := DBOS.list_workflows(
                name="until_question", status="SUCCESS", limit=limit, offset=offset
            )
        ):
            offset += len(page)
            runs: dict[str, Any] = {f"{r.workflow_id}/answered": r for r in page}
            for done in DBOS.list_workflows(workflow_ids=list(runs), load_input=False):
                del runs[done.workflow_id]
            found += [(r.workflow_id, r.output[0]) for r in runs.values()]
        return found[:limit]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--journal", choices=["wal", "delete"], default="wal")
    parser.add_argument("--poll", type=float, help="seconds; default set per scenario")
    parser.add_argument("--pool", type=int, default=20, help="database connections")
    main("dbos", {"sync": Sync, "async": Async, "split": Split}, parser)
    os._exit(0)  # workflows still waiting in recv would block a normal exit
