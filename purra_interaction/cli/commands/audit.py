"""The audit export, and erasure."""

import sys
from typing import Annotated

import anyio
import typer

from purra_interaction.admin import upkeep
from purra_interaction.cli import exits
from purra_interaction.cli.input import prompts
from purra_interaction.cli.input.files import typed_text
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.options import By, Labels, Since, Until, Yes, labels_of, person
from purra_interaction.cli.output.terminal import is_terminal, say, tell
from purra_interaction.errors import InvalidArgument
from purra_interaction.presentation import audit_export, parsing
from purra_interaction.presentation.formatting import count

_PAGE = 1000


def audit(
    cli: Invocation,
    format: Annotated[audit_export.Format, typer.Option(help="How to write each.")] = "jsonl",
    label: Labels = None,
    since: Since = None,
    until: Until = None,
) -> None:
    """Export who decided what, and what came of it.

    It writes every record that matches, oldest first, one on a line.
    """
    if cli.json and format != "jsonl":
        raise InvalidArgument("--json is the same as --format jsonl. Leave out one of the two.")
    labels, store = labels_of(label), cli.open().sync
    start, end = parsing.moment("--since", since), parsing.moment("--until", until)
    lines, after = audit_export.header(format), None
    while True:
        page = store.audit(since=start, until=end, labels=labels, limit=_PAGE, after=after)
        lines += (audit_export.line(record, format) for record in page)
        if not say(*lines) or len(page) < _PAGE:
            return
        lines, after = [], page[-1].id


def erase(
    cli: Invocation,
    run: Annotated[
        str | None, typer.Option(metavar="ID", help="A root run, or a question that has no run.")
    ] = None,
    conversation: Annotated[
        str | None, typer.Option(metavar="ID", help="Every turn of this conversation.")
    ] = None,
    label: Labels = None,
    by: By = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List, and erase nothing.")] = False,
    yes: Yes = False,
) -> int:
    """Remove all content of some runs, for good.

    In a terminal it lists them and asks first. Give a run's id in full.
    """
    store, name = cli.open(), person(by)
    conversation = conversation and typed_text("--conversation", conversation)
    ids = store.sync.erase(
        run=run, conversation=conversation, labels=labels_of(label), by=name, dry_run=True
    )
    if ids and not (dry_run or yes) and not _agreed(ids):
        tell("Nothing was erased.")
        return exits.FAILED
    if not dry_run:
        anyio.run(upkeep.erase, store, ids, name)
    outcome = f"{'Would erase' if dry_run else 'Erased'} {count(len(ids), 'run')}."
    cli.show({"ids": ids, "dry_run": dry_run}, lambda: [*ids, outcome])
    return exits.DONE


def _agreed(ids: list[str]) -> bool:
    if not is_terminal(sys.stdin):
        raise InvalidArgument(
            f"That would erase {count(len(ids), 'run')} for good. "
            "Add --yes to go ahead, or --dry-run to list them."
        )
    tell(*ids)
    return prompts.confirm(f"Erase {count(len(ids), 'run')} for good?")
