"""A day at the refund desk. Each step waits for a mail or an event, and never for a set time."""

import json
import os
from pathlib import Path

from purra_interaction import (
    ALL_SCOPES,
    ClarificationStore,
    ModelDeferred,
    NotAllowed,
    NotFound,
    Person,
    open_store,
)

from .. import agent, next_release, shop
from ..desk import Desk
from .processes import APP, WorkerProcess, purra
from .sample_data import FAY, FINN, MONA, create_shop, screenshot

OLD, NEW = f"{APP}.agent:agent", f"{APP}.next_release:agent"


async def play(folder: Path) -> None:
    create_shop()
    async with open_store(os.environ["PURRA_DB"], scope=ALL_SCOPES) as store:
        acme, globex = store.scoped("acme"), store.scoped("globex")
        ana, cleo = Desk(agent.agent, acme, "c-1"), Desk(agent.agent, acme, "c-2")
        ben = Desk(agent.agent, globex, "c-1")

        print("The desk opens for two tenants, Acme and Globex.")
        with WorkerProcess(OLD, folder / "worker.log") as worker:
            await two_claims(worker, ana, ben, cleo)
            await an_approval_waits(worker, ana, globex)
            print("\nA new release adds `method` to the refund. Can it continue the paused runs?")
            purra("check", NEW, expect=1)
            print("It cannot, so the operator stops the old worker and moves them.")
        purra("move", NEW, "--by", "ops")
        purra("check", NEW)

        ana.agent = ben.agent = cleo.agent = next_release.agent  # the web process is deployed too
        with WorkerProcess(NEW, folder / "worker.log") as worker:
            await two_approvers(worker, acme)
            await an_escalation(worker, ben)
            await an_outage(worker, cleo)
            await an_erasure_and_an_audit(ana, folder)

    print("\nThe shop's ledger has one line for each refund.")
    for tenant, order, euros, method, _ in shop.query("SELECT * FROM ledger"):
        print(f"  {tenant:<7}{order}{euros:>8} EUR by {method}")


async def two_claims(worker: WorkerProcess, ana: Desk, ben: Desk, cleo: Desk) -> None:
    print("\nAna writes to Acme and Ben to Globex, each with a screenshot. The agent asks back.")
    await ana.write("A7", "It came to 1 Quay Street broken.", screenshot("Ana's"), message_id="1")
    worker.wait_for_mail("c-1@acme", "A question for you")
    await ben.write("A7", "It came to 9 Mill Lane broken.", screenshot("Ben's"), message_id="1")
    worker.wait_for_mail("c-1@globex", "A question for you")

    [question] = await ana.questions()
    try:
        await cleo.answer(question.id, "Nothing.")
    except NotAllowed as refusal:
        print(f"  Cleo, another of Acme's customers, tries to answer for Ana. {refusal}")


async def an_approval_waits(worker: WorkerProcess, ana: Desk, globex: ClarificationStore) -> None:
    print("\nAna answers. At Acme, a refund of over 500 EUR needs two people from finance.")
    await answer(ana, "The boiler is cracked.")
    worker.wait_for_mail("finance@acme", "Approval needed")

    [request] = await ana.store.list_pending(decidable_by=FAY)
    try:
        await globex.approve(request.id, by=Person("gus", roles=["finance"]))
    except NotFound:
        print("  Gus, from finance at Globex, tries to approve it. For him it does not exist.")
    await approve(ana.store, FAY)

    print("\nAna writes again while the approval waits.")
    run = await ana.write("A7", "Is there any news of my money?", message_id="2")
    if (await run.info()).queued:
        print("  Her message is stored, and waits its turn.")


async def two_approvers(worker: WorkerProcess, acme: ClarificationStore) -> None:
    print("\nFay was never shown a `method`, so finance is asked again, with no votes.")
    worker.wait_for_mail("finance@acme", "Approval needed")
    await approve(acme, FAY)
    await approve(acme, FINN)
    print("The app gets a typed result and closes the claim. Ana's second message is next.")
    worker.wait_for_mail("c-1@acme", "Order A7: refunded")
    worker.wait_for_mail("c-1@acme", "Order A7: answered")


async def an_escalation(worker: WorkerProcess, ben: Desk) -> None:
    print("\nBen answers the question from before the deploy. Nobody in Globex's finance reacts.")
    await answer(ben, "The shade is dented.")
    worker.wait_for_mail("manager@globex", "Overdue approval")
    await approve(ben.store, MONA)
    worker.wait_for_mail("c-1@globex", "Order A7: refunded")


async def an_outage(worker: WorkerProcess, cleo: Desk) -> None:
    print("\nThe model's provider goes down, and Cleo claims a refund too small to need approval.")
    outage = Path(os.environ["OUTAGE_FILE"])
    outage.touch()
    run = await cleo.write("B2", "It never came.", message_id="1")
    async with run.watch() as events:
        async for event in events:
            if isinstance(event, ModelDeferred):
                print(f"  The model is {event.error_kind}, so her run is parked.")
                break
    outage.unlink()
    print("The provider comes back, and the run goes on by itself.")
    worker.wait_for_mail("c-2@acme", "Order B2: refunded")


async def an_erasure_and_an_audit(ana: Desk, folder: Path) -> None:
    print("\nAna asks Acme to forget her.")
    erased = await ana.forget_me(by="privacy")
    print(f"  Her {len(erased)} runs are erased, with her words and her screenshot. Ben's stay.")

    print("\nEach tenant's auditor gets an export. Acme's still says who approved Ana's refund.")
    for tenant in ("acme", "globex"):
        export = folder / f"audit-{tenant}.jsonl"
        purra("audit", "--scope", tenant, into=export)
        for record in map(json.loads, export.read_text().splitlines()):
            if record["outcome"] == "approved":
                print(f"    {record['by']} approved {record['arguments'] or '(erased)'}")


async def answer(desk: Desk, text: str) -> None:
    [question] = await desk.questions()
    await desk.answer(question.id, text)


async def approve(tenant: ClarificationStore, person: Person) -> None:
    """What the web inbox does when this person opens their one request and allows it."""
    [shown] = await tenant.list_pending(decidable_by=person)
    request = await tenant.approve(shown.id, by=person, revision=shown.revision)
    assert shown.call
    state = "It needs one more." if request.state == "waiting" else "That settles it."
    print(f"  {person.name.title()} approves {shown.call.arguments}. {state}")
