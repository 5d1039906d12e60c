"""Executing an agent in this process: run and resume."""

import sys
from contextlib import redirect_stdout
from typing import Annotated, Literal

import anyio
import typer

from purra_interaction.api.run import Run
from purra_interaction.api.store import ALL_SCOPES
from purra_interaction.cli import durations, exits, hints, lookups
from purra_interaction.cli.apps import load_agent
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.leaving import LONGEST_SLEEP
from purra_interaction.cli.options import AnyId, App
from purra_interaction.cli.reading import STDIN, read_text, typed_text
from purra_interaction.cli.terminal import one_line, tell
from purra_interaction.cli.views.requests import request_body
from purra_interaction.cli.views.words import usage_text
from purra_interaction.domain.budgets import Budgets
from purra_interaction.domain.requests import Request, public
from purra_interaction.domain.runs import RunInfo
from purra_interaction.errors import InvalidArgument, RunError, UserInputRequired
from purra_interaction.runtime.bridge import background


def _budget(what: str) -> object:
    return typer.Option(min=0, metavar="N", help=f"The most {what}.")


def run(
    cli: Invocation,
    app: App,
    prompt: Annotated[str, typer.Argument(metavar="PROMPT", help="The task; - for stdin.")],
    key: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The same key and prompt are the same run.")
    ] = None,
    max_generation_tokens: Annotated[int | None, _budget("output tokens")] = None,
    max_total_tokens: Annotated[int | None, _budget("input and output tokens")] = None,
    max_model_calls: Annotated[int | None, _budget("model calls")] = 100,
    max_tool_calls: Annotated[int | None, _budget("tool calls")] = None,
    max_requests: Annotated[int | None, _budget("questions and approvals")] = None,
    max_active_time: Annotated[
        str | None, typer.Option(metavar="TIME", help="The most time executing, such as 10m.")
    ] = None,
    deadline: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Such as 2d or 2030-12-25T18:00Z. Waiting counts."),
    ] = None,
    on_exhausted: Annotated[
        Literal["fail", "ask"], typer.Option(help="What a spent budget does.")
    ] = "fail",
) -> int:
    """Start a run, and execute it until it ends or waits.

    The database is --db, else PURRA_DB, else the agent's own, else purra.db.
    The scope is --scope, else the agent's own, else "default". Exits with 5 if the run waits.
    """
    active = (
        None if max_active_time is None else durations.seconds("--max-active-time", max_active_time)
    )
    budgets = Budgets(
        max_generation_tokens=max_generation_tokens,
        max_total_tokens=max_total_tokens,
        max_model_calls=max_model_calls,
        max_tool_calls=max_tool_calls,
        max_requests=max_requests,
        max_active_time=active,
        deadline=None if deadline is None else durations.deadline("--deadline", deadline),
        on_exhausted=on_exhausted,
    )
    prompt = read_text(STDIN).strip() if prompt == STDIN else typed_text("the prompt", prompt)
    if not prompt.strip():
        raise InvalidArgument("The prompt is empty. Say what the agent is to do.")
    agent = load_agent(app)
    store = cli.open(create=True, like=agent.store)
    if store.scope is ALL_SCOPES:
        store = store.scoped("default")
    return _execute(cli, app, agent.sync.submit(prompt, key=key, budgets=budgets, store=store))


def resume(cli: Invocation, app: App, id: AnyId) -> int:
    """Go on with a run, until it ends or waits again.

    The database and scope are chosen as for `run`. A completed run prints its stored output.
    """
    agent = load_agent(app)
    store = cli.open(like=agent.store)
    info = lookups.run_info(store, lookups.run_id_of(store, id))
    if info.status == "running":
        cli.advise(f"Following {info.id}, or taking it over if its process is gone.")
    return _execute(cli, app, store.sync.get_run(info.root_run_id, agent))


def _execute(cli: Invocation, app: str, run: Run) -> int:
    again = cli.hint("resume", app, run.id)
    try:
        with redirect_stdout(sys.stderr):
            output = anyio.run(_output, run)
    except KeyboardInterrupt:
        tell("", f"Interrupted. To go on: {again}")
        return exits.INTERRUPTED
    except UserInputRequired as pause:
        _show(cli, run.sync.info(), waiting=pause.requests)
        cli.advise("", *hints.to_settle(cli, pause.requests), f"Then: {again}")
        return exits.WAITING
    except RunError as error:
        _show(cli, info := run.sync.info(), error=error)
        why = f" {one_line(info.reason)}" if info.reason else ""
        ended = "failed" if info.status == "failed" else f"is {info.status}"
        tell(f"purra: Run {run.id} {ended}.{why} For its history: {cli.hint('log', run.id)}")
        return exits.FAILED
    _show(cli, info := run.sync.info(), output=output)
    cli.advise(f"{run.id} completed: {usage_text(info.usage)}")
    return exits.DONE


async def _output(run: Run) -> str:
    async def stay_awake() -> None:
        while True:
            await anyio.sleep(LONGEST_SLEEP)

    async with background() as tasks:
        tasks.start_soon(stay_awake)
        result = await run.result()
    return result.output


def _show(
    cli: Invocation,
    info: RunInfo,
    output: str | None = None,
    waiting: list[Request] | None = None,
    error: RunError | None = None,
) -> None:
    lines = [output] if output else []
    for request in waiting or []:
        lines += [f"{info.id} waits for {request.kind} {request.id}", *request_body(request)]
    outcome = {
        "run_id": info.id,
        "status": info.status,
        "output": output,
        "requests": waiting or [],
        "error": error and {"code": error.code, "message": info.reason or str(error)},
        "usage": info.usage,
    }
    cli.show(public(outcome), lambda: lines)
