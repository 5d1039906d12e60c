"""The examples of the terminal demo. Each starts its own run, and depends on no other."""

from collections.abc import Callable

from purra_interaction.cli import exits, lookups
from purra_interaction.cli.demo.session import DemoSession
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.output.terminal import say_json
from purra_interaction.domain.types.requests import Decision, Request
from purra_interaction.presentation.formatting import answer_text, usage_text, when

RELEASE, BILLING, LEDGER = "release.py:agent", "billing.py:agent", "ledger.txt"
TREASURY = "treasury.py:agent"


def ask_and_resume(session: DemoSession) -> None:
    session.title("An agent asks, exits, and goes on in another process")
    session.narrate("The agent gets a task and a deadline. It works until it needs a person.")
    run_id = session.start(RELEASE, "Release version 2.4", "--deadline", "2d")

    session.narrate(
        "That process has exited. The question waits in the database, for days if need be."
    )
    session.purra("list")
    request = _answer(session, run_id, "env=Staging", "replicas=3")

    session.narrate("The same answer again, as from a double click or a retry, is harmless.")
    pairs = [f"{name}={answer_text(value)}" for name, value in (request.answers or {}).items()]
    session.purra("answer", request.id, *pairs)

    session.narrate("A new process takes up the same run, and comes to a second question.")
    session.purra("resume", RELEASE, run_id, expect=exits.WAITING)
    _answer(session, run_id, "announce=y")
    session.purra("resume", RELEASE, run_id)

    session.narrate("The log shows who decided what, and that no tool or model call was repeated.")
    session.purra("log", run_id)
    info = lookups.run_info(session.store, run_id)
    session.narrate(
        f"Three processes executed one run: {usage_text(info.usage)}. "
        f"Its deadline is still the one set at the start, {when(info.deadline)}."
    )


def pay_and_crash(session: DemoSession) -> None:
    session.title("A payment is approved, its process is killed, and nothing is paid twice")
    session.narrate("Paying is a high-risk tool, so it does not run until a person allows it.")
    run_id = session.start(BILLING, "Pay invoice 1042")
    approval = _decide(session, run_id, "approve")
    if approval is None:
        return
    if approval.verb == "deny":
        session.purra("resume", BILLING, run_id)
        session.narrate("Nothing was paid. To see the crash, take the tour again and approve.")
        return

    session.narrate(
        "Now the worst moment for a crash: the money has moved, and the result is not yet stored."
    )
    session.kill_during("resume", BILLING, run_id, when=lambda: session.read(LEDGER))
    session.cat(LEDGER)
    session.narrate("A new process takes over. It cannot know whether the call paid, so it asks.")
    session.purra("resume", BILLING, run_id, expect=exits.WAITING)
    session.narrate("The ledger has the payment, so the true answer is: done.")
    verdict = _decide(session, run_id, "reconcile", "done", "--result", "Found in the ledger")
    if verdict is None:
        return
    session.purra("resume", BILLING, run_id)
    session.purra("log", run_id)
    session.cat(LEDGER)
    if verdict.outcome == "retry":
        session.narrate("You chose to retry, so it paid again. Only a person can make that happen.")
    else:
        session.narrate("One approval, one crash, one line in the ledger.")


def pay_with_two_people(session: DemoSession) -> None:
    session.title("A large payment needs two people from finance")
    session.narrate("Sam asks for the payment. The tool's policy says who must agree to it.")
    run_id = session.start(TREASURY, "Pay the deposit to Nordlicht", "--requested-by", "sam")
    id = session.waiting(run_id).id
    session.narrate("Sam works in finance too, but may not approve what Sam asked for.")
    session.purra("approve", id, "--by", "sam", "--role", "finance", expect=exits.NOT_ALLOWED)
    for name in ("ana", "ben"):
        if session.interactive:
            session.narrate(f"Your turn, as {name.title()}.")
            session.purra("inbox", id, "--by", name, "--role", "finance", prompts=True)
        else:
            session.narrate(f"With nobody at a terminal, the demo approves as {name.title()}.")
            session.purra("approve", id, "--by", name, "--role", "finance")
        if (request := session.store.sync.get(id)).decision:
            break
    else:
        session.narrate(
            "Two people have not approved the same arguments, so nothing was paid. "
            "A real run would go on waiting; this example ends."
        )
        return
    session.purra("resume", TREASURY, run_id)
    session.purra("log", run_id)
    if request.decision.verb == "deny":
        session.narrate("It takes two people to approve, and only one to deny.")
    else:
        session.narrate("Two approvals, one payment. The store enforces that for every front end.")


EXAMPLES: list[Callable[[DemoSession], None]] = [ask_and_resume, pay_and_crash, pay_with_two_people]


def tour(cli: Invocation) -> None:
    session = DemoSession(cli)
    session.narrate(
        "The model in this demo is scripted: no LLM is called, and no key is needed. The rest is "
        "real. Each command is a new process, and they share only a database."
    )
    for example in EXAMPLES:
        example(session)
    if session.kept:
        session.narrate("The demo's data stays in your database:")
        cli.advise(f"  {session.cli.hint('runs')}")
    else:
        session.narrate(
            "The database was temporary. To keep one and look around, add --db demo.db."
        )
    if cli.json:
        say_json({"model": "scripted", "steps": session.steps})


def _decide(session: DemoSession, run_id: str, verb: str, *unattended: str) -> Decision | None:
    id = session.waiting(run_id).id
    if session.interactive:
        session.narrate("Your turn.")
        session.purra("inbox", id, prompts=True)
    else:
        session.narrate("With nobody at a terminal, the demo decides by itself.")
        session.purra(verb, id, *unattended)
    decision = session.store.sync.get(id).decision
    if decision is None:
        session.narrate("You left it undecided. A real run would wait for you; this example ends.")
    return decision


def _answer(session: DemoSession, run_id: str, *unattended: str) -> Request:
    id = session.waiting(run_id).id
    if session.interactive:
        session.narrate("Your turn.")
        session.purra("answer", id, prompts=True)
    else:
        session.narrate("With nobody at a terminal, the demo answers by itself.")
        session.purra("answer", id, *unattended)
    return session.store.sync.get(id)
