"""Fill a database with waiting runs: pause a few real ones, then copy their rows under new ids.

Half wait for an answer, and half for the second of two approvals. Each has one label of its own,
and one that all share.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from common import USER_MESSAGE, check
from peer_purra import USAGE, make_agent

from purra_interaction import (
    Agent,
    Approval,
    ModelRequest,
    Preset,
    Reply,
    SqliteClarification,
    ToolCall,
    UserInputRequired,
    tool,
)
from purra_interaction.base.ids import new_id
from purra_interaction.testing import FunctionModel

REAL = 10
SHARED_LABEL = {"shop": "de"}


def own_label(num: int) -> dict[str, str]:
    return {"order": f"order-{num:08}"}


def relabelled(text: str) -> str:
    return f"replace({text}, c.original_label, c.label)"


# For each table that holds a waiting run: which rows are the original's, and what a copy changes.
# A run and its request have the same `num`.
COPIED = {
    "purra_runs": (
        "t.num = c.original",
        {"num": "c.num", "id": "c.run", "summary": relabelled("t.summary")},
    ),
    "purra_requests": (
        "t.id = c.original_request",
        {
            "num": "c.num",
            "id": "c.request",
            "root_id": "c.run",
            "run_id": "c.run",
            "body": relabelled("t.body"),
        },
    ),
    "purra_journal": (
        "t.root = c.original",
        {"root": "c.num", "body": relabelled("replace(t.body, c.original_request, c.request)")},
    ),
    "purra_audit": (
        "t.subject = c.original_run",
        {
            "num": "NULL",
            "at": "t.at + c.num",
            "subject": "c.run",
            "facts": "replace(t.facts, c.original_request, c.request)",
            "content": relabelled("t.content"),
        },
    ),
    "purra_labels": (
        "coalesce(t.run, t.request) = c.original",
        {
            "num": "NULL",
            "value": relabelled("t.value"),
            "run": "iif(t.run, c.num, NULL)",
            "request": "iif(t.request, c.num, NULL)",
        },
    ),
}


@tool(needs_approval=Approval(count=2))
async def refund(euros: int) -> str:
    """Give money back."""
    return "Refunded"


async def refunding(request: ModelRequest) -> Reply:
    return Reply(calls=[ToolCall("refund", {"euros": 250})], usage=USAGE)


async def fill(db: Path, waiting: int) -> list[str]:
    """Return the ids of the copied requests that are questions."""
    async with SqliteClarification(db) as store:
        gated = Agent(FunctionModel(refunding), Preset("refunds", "1"), tools=[refund], store=store)
        for num, agent in enumerate([make_agent(store), gated] * (REAL // 2), 1):
            with suppress(UserInputRequired):
                await agent.run(USER_MESSAGE, labels=own_label(num) | SHARED_LABEL)
        for request in await store.list_pending(kind="approval"):
            await store.approve(request.id, by="first")
    with closing(sqlite3.connect(db)) as connection:
        connection.execute("PRAGMA journal_mode=OFF")  # or every page would be written twice
        connection.execute("PRAGMA cache_size=-200000")
        with connection:
            copies = multiply(connection, waiting)
        connection.execute("PRAGMA journal_mode=WAL")
        [[found]] = connection.execute("SELECT count(*) FROM purra_requests")
    check(found == waiting, f"{found} requests wait, not {waiting}")
    return copies


def multiply(connection: sqlite3.Connection, waiting: int) -> list[str]:
    originals = connection.execute(
        "SELECT r.num, r.id, q.id, l.value FROM purra_runs r"
        " JOIN purra_requests q ON q.root_id = r.id"
        " JOIN purra_labels l ON l.run = r.num AND l.name = 'order'"
    ).fetchall()
    connection.execute(
        "CREATE TEMP TABLE copies"
        " (num INTEGER PRIMARY KEY, run, request, label,"
        " original, original_run, original_request, original_label)"
    )
    connection.executemany(
        "INSERT INTO copies VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (
            (num, new_id("run"), new_id("req"), own_label(num)["order"], *originals[num % REAL])
            for num in range(REAL + 1, waiting + 1)
        ),
    )
    for table, (match, changed) in COPIED.items():
        columns = [column[1] for column in connection.execute(f"PRAGMA table_info({table})")]
        values = ", ".join(changed.get(name, f't."{name}"') for name in columns)
        connection.execute(f"CREATE TEMP TABLE originals_{table} AS SELECT * FROM {table}")
        connection.execute(
            f"INSERT INTO {table} SELECT {values}"
            f" FROM copies c CROSS JOIN originals_{table} t ON {match} ORDER BY c.num"
        )
    questions = "SELECT id FROM purra_requests WHERE kind = 'question' AND num > ? ORDER BY num"
    return [id for [id] in connection.execute(questions, [REAL])]
