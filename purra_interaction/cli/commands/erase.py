"""The erase command."""

from collections.abc import Sequence
from typing import Annotated

import anyio
import typer

from purra_interaction.admin import upkeep
from purra_interaction.api.store import ClarificationStore
from purra_interaction.base.ids import is_run_id
from purra_interaction.cli import exits, lookups
from purra_interaction.cli.input import prompts
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.options import By, Labels, Yes, labels_of, once, person
from purra_interaction.cli.output.terminal import one_line, tell
from purra_interaction.errors import InvalidArgument, NotFound, UnreadableData
from purra_interaction.presentation import excerpts
from purra_interaction.presentation.formatting import count


def erase(
    cli: Invocation,
    run: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="A root run, or a question that has no run."),
    ] = None,
    conversation: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Every turn of this conversation.")
    ] = None,
    label: Labels = None,
    by: By = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List, and erase nothing.")] = False,
    yes: Yes = False,
) -> int:
    """Remove all content of some runs, for good.

    In a terminal it lists them and asks first. Give a run's id in full.
    """
    if not (run or conversation or label):
        raise InvalidArgument("Say what to erase: give --run, --conversation or --label.")
    store, name, each = cli.open(), person(by), "Run the command once for each."
    ids = store.sync.erase(
        run=once("--run", run, each),
        conversation=once("--conversation", conversation, each),
        labels=labels_of(label),
        by=name,
        dry_run=True,
    )
    result, what = {"ids": ids, "dry_run": dry_run}, _counted(ids)
    if dry_run:
        cli.show(result, lambda: [*(_line(store, id) for id in ids), f"Would erase {what}."])
        return exits.DONE
    if ids and not yes and not _agreed(store, ids):
        tell("Nothing was erased.")
        return exits.FAILED
    anyio.run(upkeep.erase, store, ids, name)
    cli.show(result, lambda: [*ids, f"Erased {what}."])
    return exits.DONE


def _agreed(store: ClarificationStore, ids: Sequence[str]) -> bool:
    if not prompts.can_ask():
        raise InvalidArgument(
            f"That would erase {_counted(ids)} for good. "
            "Add --yes to go ahead, or --dry-run to list them."
        )
    tell(*(_line(store, id) for id in ids))
    return prompts.confirm(f"Erase {_counted(ids)} for good?")


def _counted(ids: Sequence[str]) -> str:
    runs = sum(map(is_run_id, ids))
    numbers = {"run": runs, "question": len(ids) - runs}
    return " and ".join(count(n, noun) for noun, n in numbers.items() if n) or "nothing"


def _line(store: ClarificationStore, id: str) -> str:
    """The id and what it is about, so that a person can tell whether it is the one they mean."""
    try:
        if is_run_id(id):
            about = excerpts.task(lookups.run_info(store, id).title)
        else:
            about = excerpts.request(store.sync.get(id))
    except (NotFound, UnreadableData):  # a damaged run can still be erased
        about = ""
    return one_line(f"{id}  {about}")
