"""A customer whose name is in every place where the library keeps content."""

import subprocess
from pathlib import Path

import anyio

from purra_interaction import Approval, Attachment, Person, Question, Reply, tool
from purra_interaction.storage.engine.open import is_postgres
from purra_interaction.storage.tables import metadata
from tests.support import Script, ask, call, make_agent, paused, resumed
from tests.support.workers import stored


def agent_for(store, name, ledger):
    def policy(arguments):
        return Approval(count=2, summary=f"Refund {name}")

    @tool(needs_approval=policy)
    async def refund(order: str):
        ledger.append(order)
        return [f"Refunded {order}", Attachment(f"%PDF-1.7 {name}".encode(), "application/pdf")]

    refunding = Reply(f"For {name}", [call("refund", order=f"order of {name}")])
    model = Script(ask(prompt=f"Are you {name}?"), refunding, f"Done, {name}", f"Bye, {name}")
    return make_agent(store, model, refund, instructions=f"You serve {name}.")


def first_turn(agent, name):
    return agent.submit(
        [f"I am {name}", Attachment(b"\x89PNG\r\n\x1a\n" + name.encode() * 900, "image/png")],
        key=f"mail from {name}",
        context={"customer": name},
        conversation=f"chat with {name}",
        requested_by=name,
        labels={"customer": name, name: "as a label's name"},
    )


async def serve(store, name, ledger):
    """Two turns, a direct call and a question with no run. Returns their ids, oldest first."""
    agent, labels = agent_for(store, name, ledger), {"customer": name}
    run = await first_turn(agent, name)
    question = (await paused(run.result())).request_id
    await store.answer(question, answers={"env": f"Yes, {name}"}, key=name, by="support")
    approval = (await paused(resumed(store, agent, question))).request_id
    await store.approve(approval, arguments={"order": f"other order of {name}"}, by=Person("u-1"))
    await store.approve(approval, by=Person("u-2"))
    await resumed(store, agent, approval)
    second = await agent.run("Thanks", conversation=f"chat with {name}", labels=labels)

    @tool(risk="high")
    def close(account: str): ...

    pause = await paused(store.call(close, {"account": name}, key=name, labels=labels))
    await store.deny(pause.request_id, reason=f"{name} owes us", by="u-1")
    direct = await store.call(close, {"account": name}, key=name, labels=labels)
    asked = await store.ask(
        Question("why", f"Why, {name}?"), key=name, checkpoint=name, labels=labels
    )
    await store.answer(asked.id, answers={"why": f"Ask {name}"}, by="support")
    await store.cancel(asked.id)
    return [run.id, second.run_id, direct.run_id, asked.id]


async def holds(store, db, name):
    """Whether the name is in any byte of SQLite's files, or in any row on PostgreSQL."""
    if is_postgres(db):
        rows = [await stored(store, f"SELECT * FROM {table}") for table in metadata.tables]
        return name in repr(rows).lower()
    return name.encode() in await anyio.to_thread.run_sync(bytes_of, db)


def bytes_of(db):
    """Read by another process: closing a file here would drop this one's SQLite locks on it."""
    files = [path for path in Path(db).parent.glob(f"{Path(db).name}*") if path.is_file()]
    return subprocess.run(["cat", *files], capture_output=True, check=True).stdout.lower()
