"""Executing an agent in this process: run and resume."""

from typing import Annotated, Literal

import typer

from purra_interaction.api.run import Run
from purra_interaction.api.store import ClarificationStore
from purra_interaction.base import limits
from purra_interaction.cli import exits, hints, lookups
from purra_interaction.cli.input.files import STDIN, read_attachment, read_text, typed_text
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.options import AnyId, App, labels_of, person
from purra_interaction.cli.output.live import Live
from purra_interaction.cli.output.requests import request_body
from purra_interaction.cli.output.tables import hanging
from purra_interaction.cli.output.terminal import one_line, tell
from purra_interaction.cli.process.foreground import Execution
from purra_interaction.cli.process.load_agent import load_agent
from purra_interaction.domain.types.attachments import Attachment
from purra_interaction.domain.types.budgets import Budgets
from purra_interaction.domain.types.people import ALL_SCOPES
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.runs import Mode, RunInfo, WhenBusy
from purra_interaction.domain.types.views import to_json
from purra_interaction.errors import InvalidArgument, RunError, UserInputRequired
from purra_interaction.presentation import parsing
from purra_interaction.presentation.budgets import reworded
from purra_interaction.presentation.formatting import path_text, usage_text


def _budget(what: str) -> object:
    return typer.Option(min=0, metavar="N", help=f"The most {what}.")


def run(
    cli: Invocation,
    app: App,
    prompt: Annotated[str, typer.Argument(metavar="PROMPT", help="The task; - for stdin.")],
    key: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The same key and prompt are the same run.")
    ] = None,
    mode: Annotated[
        Mode | None, typer.Option(help="Whether the model plans first. Else the agent's own.")
    ] = None,
    conversation: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Follow on from the earlier runs of this name."),
    ] = None,
    when_busy: Annotated[
        WhenBusy, typer.Option(help="Whether a busy conversation is an error, or the run waits.")
    ] = "raise",
    requested_by: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Whom the run is for. A policy may bar their approval."),
    ] = None,
    labels: Annotated[
        list[str] | None,
        typer.Option("--label", metavar="NAME=VALUE", help="To find it by. May be repeated."),
    ] = None,
    attach: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="An image or a PDF for the prompt. May be repeated."),
    ] = None,
    max_generation_tokens: Annotated[int | None, _budget("output tokens")] = None,
    max_total_tokens: Annotated[int | None, _budget("input and output tokens")] = None,
    max_model_calls: Annotated[int | None, _budget("model calls")] = 100,
    max_tool_calls: Annotated[int | None, _budget("tool calls")] = None,
    max_requests: Annotated[int | None, _budget("questions and approvals")] = None,
    max_cost_usd: Annotated[
        float | None, typer.Option(metavar="DOLLARS", help="The most that model calls may cost.")
    ] = None,
    max_active_time: Annotated[
        str | None, typer.Option(metavar="TIME", help="The most time executing, such as 10m.")
    ] = None,
    deadline: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Such as 2d or 2030-12-25T18:00Z. Waiting counts."),
    ] = None,
    on_exhausted: Annotated[
        Literal["fail", "ask"], typer.Option(help="Whether a spent budget fails, or asks for more.")
    ] = "fail",
) -> int:
    """Start a run, and execute it until it ends or waits.

    The database is --db, else PURRA_DB, else the agent's own, else purra.db.
    The scope is --scope, else the agent's own, else "default". Exits with 5 if the run waits.
    Ctrl-C stops the run, until `continue`.
    """
    active = (
        None if max_active_time is None else parsing.seconds("--max-active-time", max_active_time)
    )
    budgets = Budgets(
        max_generation_tokens=max_generation_tokens,
        max_total_tokens=max_total_tokens,
        max_model_calls=max_model_calls,
        max_tool_calls=max_tool_calls,
        max_requests=max_requests,
        max_active_time=active,
        max_cost_usd=max_cost_usd,
        deadline=None if deadline is None else parsing.deadline("--deadline", deadline),
        on_exhausted=on_exhausted,
    )
    prompt = read_text(STDIN).strip() if prompt == STDIN else typed_text("the prompt", prompt)
    if not prompt.strip():
        raise InvalidArgument("The prompt is empty. Say what the agent is to do.")
    parts: list[str | Attachment] = [prompt, *map(read_attachment, attach or ())]
    pairs = limits.check_labels(labels_of(labels))
    agent = load_agent(app)
    store = cli.open(create=True, like=agent.store)
    if store.scope is ALL_SCOPES:
        store = store.scoped("default")
    submitted = agent.sync.submit(
        parts,
        key=key,
        budgets=budgets,
        conversation=conversation,
        when_busy=when_busy,
        mode=mode,
        requested_by=requested_by and typed_text("--requested-by", requested_by),
        labels=pairs,
        store=store,
    )
    if when_busy == "queue" and submitted.sync.info().queued:
        cli.advise(f"{submitted.id} is queued until the earlier turns of its conversation end.")
    return _execute(cli, store, app, submitted)


def resume(cli: Invocation, app: App, id: AnyId) -> int:
    """Go on with a run, until it ends or waits again.

    The database is chosen as for `run`. A completed run prints its stored output.
    """
    agent = load_agent(app)
    store = cli.open(like=agent.store)
    info = lookups.root_of(store, id)
    if info.status == "running":
        cli.advise(f"Following {info.id}, or taking it over if its process is gone.")
    elif info.status == "waiting":
        # Refuse the wrong agent now, rather than advise resuming with it after the decision.
        for request in lookups.waiting_requests(store, lookups.run_events(store, info.id))[:1]:
            store.sync.resume(agent, request.id)
    return _execute(cli, store, app, store.sync.get_run(info.id, agent))


def _execute(cli: Invocation, store: ClarificationStore, app: str, run: Run) -> int:
    live = Live()
    execution = Execution(run, None if cli.json else live)
    try:
        output = execution.output()
    except KeyboardInterrupt:
        try:
            execution.stop(person(None))
            live.end_line()
            info = run.sync.info()
            _show(cli, info)
            tell("", f"Interrupted. Run {run.id} is {info.status}.")
            cli.advise(*hints.to_go_on(cli, store, run.id, app))
        finally:
            execution.abandon()
        return exits.INTERRUPTED
    except UserInputRequired as pause:
        _show(cli, run.sync.info(), waiting=pause.requests)
        then = f"Then: {cli.hint('resume', app, run.id)}"
        cli.advise("", *hints.to_settle(cli, pause.requests), then)
        return exits.WAITING
    except RunError as error:
        _show(cli, info := run.sync.info(), error=error)
        tell(f"purra: {_why_not(cli, info)}")
        return exits.FAILED
    finally:
        live.end_line()
    info = run.sync.info()
    if cli.json or not live.has_shown(output):
        _show(cli, info, output=output, value=lookups.run_value(store, info) if cli.json else None)
    cli.advise(f"{run.id} completed: {usage_text(info.usage)}")
    return exits.DONE


def _why_not(cli: Invocation, info: RunInfo) -> str:
    ended = "failed" if info.status == "failed" else f"is {info.status}"
    why = f" {one_line(reworded(info.reason))}" if info.reason else ""
    if info.status in ("stopped", "failed"):
        return f"Run {info.id} {ended}.{why} To go on, first: {hints.to_continue(cli, info)}"
    return f"Run {info.id} {ended}.{why} For its history: {cli.hint('log', info.id)}"


def _show(
    cli: Invocation,
    info: RunInfo,
    output: str | None = None,
    value: object = None,
    waiting: list[Request] | None = None,
    error: RunError | None = None,
) -> None:
    lines = [output] if output else []
    for request in waiting or []:
        lines.append(f"{info.id} waits for {request.kind} {request.id}")
        if request.agent_path[1:]:
            lines += hanging("  Asked by: ", path_text(request.agent_path))
        lines += request_body(request)
    outcome = {
        "run_id": info.id,
        "status": info.status,
        "output": output,
        "value": value,
        "requests": waiting or [],
        "error": error and {"code": error.code, "message": info.reason or str(error)},
        "error_kind": info.error_kind,
        "usage": info.usage,
    }
    cli.show(to_json(outcome), lambda: lines)
