"""The demo's scenes. Each starts a run of its own, and stands alone."""

from collections.abc import Callable

from purra_interaction.cli import exits, lookups
from purra_interaction.cli.demo.stage import APP, Stage
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.terminal import say_json
from purra_interaction.cli.views.words import answer_text, usage_text, when
from purra_interaction.domain.requests import Request


def ask_and_resume(stage: Stage) -> None:
    stage.title("An agent asks, exits, and goes on in another process")
    stage.narrate("The agent gets a task and a deadline. It works until it needs a person.")
    run_id = stage.start("Release version 2.4", "--deadline", "2d")

    stage.narrate(
        "That process has exited. The question waits in the database, for days if need be."
    )
    stage.purra("list")
    request = _answer(stage, run_id, "env=Staging", "replicas=3")

    stage.narrate("The same answer again, as from a double click or a retry, is harmless.")
    pairs = [f"{name}={answer_text(value)}" for name, value in (request.answers or {}).items()]
    stage.purra("answer", request.id, *pairs)

    stage.narrate("A new process takes up the same run, and comes to a second question.")
    stage.purra("resume", APP, run_id, expect=exits.WAITING)
    _answer(stage, run_id, "announce=y")
    stage.purra("resume", APP, run_id)

    stage.narrate("The log shows who decided what, and that no tool or model call was repeated.")
    stage.purra("log", run_id)
    info = lookups.run_info(stage.store, run_id)
    stage.narrate(
        f"Three processes executed one run: {usage_text(info.usage)}. "
        f"Its deadline is still the one set at the start, {when(info.deadline)}."
    )


SCENES: list[Callable[[Stage], None]] = [ask_and_resume]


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


def _answer(stage: Stage, run_id: str, *unattended: str) -> Request:
    id = stage.waiting(run_id).id
    if stage.interactive:
        stage.narrate("Your turn.")
        stage.purra("answer", id, prompts=True)
    else:
        stage.narrate("With nobody at a terminal, the demo answers by itself.")
        stage.purra("answer", id, *unattended)
    return stage.store.sync.get(id)
