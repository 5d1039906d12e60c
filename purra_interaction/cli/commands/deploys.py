"""Before and after a deploy: check and move."""

from collections import Counter
from dataclasses import asdict
from typing import Annotated

import typer

from purra_interaction.admin import deploys
from purra_interaction.cli import exits
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.options import App, By, person
from purra_interaction.cli.output.terminal import one_line, say
from purra_interaction.cli.process.load_agent import load_agent
from purra_interaction.cli.process.worker import open_for


def check(
    cli: Invocation,
    apps: Annotated[
        list[str], typer.Argument(metavar="APP", help="module:agent or file.py:agent.")
    ],
) -> int:
    """Name the live runs that this code could not continue.

    It changes nothing, and exits with 1 if there are any. It looks at every scope unless --scope
    is given.
    """
    agents = [load_agent(app) for app in apps]
    store = open_for(cli, agents, create=False)
    store = cli.cleanup.enter_context(deploys.without_migrating(store))
    checked, found, others = 0, [], Counter[str]()
    for run in deploys.live_runs(store):
        if own := [agent for agent in agents if agent.preset.id == run.preset.id]:
            checked += 1
            if reason := deploys.mismatch(store, run, own):
                found.append({"run_id": run.id, "status": run.status, "reason": reason})
        else:
            others[run.preset.id] += 1
    total = f"Live runs that this code could not continue: {len(found):,} of {checked:,}."
    cli.show(
        {"checked": checked, "mismatched": found, "not_checked": others},
        lambda: [*(one_line(each["reason"]) for each in found), total],
    )
    if others:
        counts = ", ".join(f"{preset} ({count:,})" for preset, count in others.items())
        cli.advise(one_line(f"Not checked, since no APP has their preset id: runs of {counts}."))
    if found:
        moves = (f"  {cli.hint('move', app, '--dry-run')}" for app in apps)
        cli.advise("To see what moving them would do:", *moves)
    return exits.FAILED if found else exits.DONE


def move(
    cli: Invocation,
    app: App,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")
    ] = False,
    by: By = None,
) -> int:
    """Move the runs of the agent's preset id to this code.

    A call that would now run with a value that nobody was shown is asked again. It works in every
    scope unless --scope is given, and exits with 1 if any run could not be moved.
    """
    agent = load_agent(app)
    store = open_for(cli, [agent], create=False)
    if dry_run:
        store = cli.cleanup.enter_context(deploys.without_migrating(store))
    results = []
    for moved in deploys.move_all(store, agent, person(by), dry_run):
        results.append(moved)
        if moved.outcome != "unchanged" and not cli.json:
            say(_line(moved, dry_run))
    counts = Counter(moved.outcome for moved in results)
    total = (
        f"{'Would move' if dry_run else 'Moved'} {counts['moved']:,} to {agent.preset}. "
        f"Unchanged: {counts['unchanged']:,}. Refused: {counts['refused']:,}."
    )
    cli.show({"dry_run": dry_run, "runs": [asdict(moved) for moved in results]}, lambda: [total])
    if not dry_run and any(moved.asked_again for moved in results):
        cli.advise(
            f"To decide the new requests: {cli.hint('inbox')}",
            "If a tool's needs_approval is a function, its request opens once a worker takes up "
            f"the run: {cli.hint('worker', app)}",
        )
    return exits.FAILED if counts["refused"] else exits.DONE


def _line(moved: deploys.Moved, dry_run: bool) -> str:
    if moved.reason:
        return one_line(f"{moved.run_id} refused: {moved.reason}")
    calls = {"asked again": moved.asked_again, "not run": moved.not_run}
    notes = "".join(f"; {what}: {', '.join(names)}" for what, names in calls.items() if names)
    return one_line(f"{moved.run_id} {'would move' if dry_run else 'moved'}{notes}")
