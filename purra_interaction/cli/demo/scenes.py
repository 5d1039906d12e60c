"""The demo's scenes. Each starts a run of its own, and stands alone."""

from collections.abc import Callable

from purra_interaction.cli import exits, lookups
from purra_interaction.cli.demo.stage import Stage
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.output.terminal import say_json
from purra_interaction.domain.types.requests import Decision, Request
from purra_interaction.presentation.formatting import answer_text, usage_text, when

RELEASE, BILLING, LEDGER = "release.py:agent", "billing.py:agent", "ledger.txt"


def ask_and_resume(stage: Stage) -> None:
    stage.title("An agent asks, exits, and goes on in another process")
    stage.narrate("The agent gets a task and a deadline. It works until it needs a person.")
    run_id = stage.start(RELEASE, "Release version 2.4", "--deadline", "2d")

    stage.narrate(
        "That process has exited. The question waits in the database, for days if need be."
    )
    stage.purra("list")
    request = _answer(stage, run_id, "env=Staging", "replicas=3")

    stage.narrate("The same answer again, as from a double click or a retry, is harmless.")
    pairs = [f"{name}={answer_text(value)}" for name, value in (request.answers or {}).items()]
    stage.purra("answer", request.id, *pairs)

    stage.narrate("A new process takes up the same run, and comes to a second question.")
    stage.purra("resume", RELEASE, run_id, expect=exits.WAITING)
    _answer(stage, run_id, "announce=y")
    stage.purra("resume", RELEASE, run_id)

    stage.narrate("The log shows who decided what, and that no tool or model call was repeated.")
    stage.purra("log", run_id)
    info = lookups.run_info(stage.store, run_id)
    stage.narrate(
        f"Three processes executed one run: {usage_text(info.usage)}. "
        f"Its deadline is still the one set at the start, {when(info.deadline)}."
    )


def pay_and_crash(stage: Stage) -> None:
    stage.title("A payment is approved, its process is killed, and nothing is paid twice")
    stage.narrate("Paying is a high-risk tool, so it does not run until a person allows it.")
    run_id = stage.start(BILLING, "Pay invoice 1042")
    approval = _decide(stage, run_id, "approve")
    if approval is None:
        return
    if approval.verb == "deny":
        stage.purra("resume", BILLING, run_id)
        stage.narrate("Nothing was paid. To see the crash, take the tour again and approve.")
        return

    stage.narrate(
        "Now the worst moment for a crash: the money has moved, and the result is not yet stored."
    )
    stage.kill_during("resume", BILLING, run_id, when=lambda: stage.read(LEDGER))
    stage.cat(LEDGER)
    stage.narrate("A new process takes over. It cannot know whether the call paid, so it asks.")
    stage.purra("resume", BILLING, run_id, expect=exits.WAITING)
    stage.narrate("The ledger has the payment, so the true answer is: done.")
    verdict = _decide(stage, run_id, "reconcile", "done", "--result", "Found in the ledger")
    if verdict is None:
        return
    stage.purra("resume", BILLING, run_id)
    stage.purra("log", run_id)
    stage.cat(LEDGER)
    if verdict.outcome == "retry":
        stage.narrate("You chose to retry, so it paid again. Only a person can make that happen.")
    else:
        stage.narrate("One approval, one crash, one line in the ledger.")


SCENES: list[Callable[[Stage], None]] = [ask_and_resume, pay_and_crash]


def tour(cli: Invocation) -> None:
    stage = Stage(cli)
    stage.narrate(
        "The model in this demo is scripted: no LLM is called, and no key is needed. The rest is "
        "real. Each command is a new process, and they share only a database."
    )
    for scene in SCENES:
        scene(stage)
    if stage.kept:
        stage.narrate("The demo's data stays in your database:")
        cli.advise(f"  {stage.cli.hint('runs')}")
    else:
        stage.narrate("The database was temporary. To keep one and look around, add --db demo.db.")
    if cli.json:
        say_json({"model": "scripted", "steps": stage.steps})


def _decide(stage: Stage, run_id: str, verb: str, *unattended: str) -> Decision | None:
    id = stage.waiting(run_id).id
    if stage.interactive:
        stage.narrate("Your turn.")
        stage.purra("inbox", id, prompts=True)
    else:
        stage.narrate("With nobody at a terminal, the demo decides by itself.")
        stage.purra(verb, id, *unattended)
    decision = stage.store.sync.get(id).decision
    if decision is None:
        stage.narrate("You left it undecided. A real run would wait for you; this scene ends.")
    return decision


def _answer(stage: Stage, run_id: str, *unattended: str) -> Request:
    id = stage.waiting(run_id).id
    if stage.interactive:
        stage.narrate("Your turn.")
        stage.purra("answer", id, prompts=True)
    else:
        stage.narrate("With nobody at a terminal, the demo answers by itself.")
        stage.purra("answer", id, *unattended)
    return stage.store.sync.get(id)
