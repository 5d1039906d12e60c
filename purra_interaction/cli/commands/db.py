"""Upkeep of the database."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import anyio
import typer

from purra_interaction.admin import upkeep
from purra_interaction.admin.inspect import database_time, is_postgres, name_of
from purra_interaction.api.store import ClarificationStore
from purra_interaction.base.times import moment, span
from purra_interaction.cli import exits
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.output.terminal import one_line, tell
from purra_interaction.errors import InvalidArgument
from purra_interaction.presentation import parsing
from purra_interaction.presentation.formatting import count

_PROGRESS_EVERY = 1.0  # seconds


def upgrade(cli: Invocation) -> None:
    """Create the database, or bring it to this release's schema."""
    store = cli.open(create=True)
    name, (schema, newer) = name_of(store), anyio.run(upkeep.upgrade, store)
    state = "is from a newer release, and this one can still use it" if newer else "is up to date"
    cli.show({"db": name, "schema": schema}, lambda: [f"{name} {state} (schema {schema})."])


def check(cli: Invocation) -> int:
    """Look for damage, and for runs that break the rules.

    It exits with 1 if it finds a problem.
    """
    return _check(cli, cli.open(), {})


def copy(
    cli: Invocation,
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A database that nothing is using.")
    ],
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A new or empty database.")],
) -> int:
    """Move a whole database into another, of either kind.

    Each is a path or a URL. The copy is read back and compared, and then checked.
    """
    if cli.db is not None or cli.scope is not None:
        raise InvalidArgument("A copy takes all of SOURCE to TARGET. Leave out --db and --scope.")
    old, new = replace(cli, db=source).open(), replace(cli, db=target).open(create=True)
    rows = anyio.run(upkeep.copy, old, new, _progress("Copied", "row"))
    done = f"Copied {count(rows, 'row')} from {name_of(old)}, and verified them."
    status = _check(cli, new, {"source": name_of(old), "rows": rows}, done)
    if status == exits.DONE:
        cli.advise("Use only the new database from now on: a run that is in both would run twice.")
    return status


def _check(
    cli: Invocation, store: ClarificationStore, facts: dict[str, object], *preface: str
) -> int:
    name, problems = name_of(store), anyio.run(upkeep.check, store, _progress())
    lines = [one_line(problem) for problem in problems] or [f"No problems in {name}."]
    cli.show({"db": name, **facts, "problems": problems}, lambda: [*preface, *lines])
    if not problems:
        return exits.DONE
    tell(f"purra: {name} has {count(len(problems), 'problem')}. Keep a copy; restore a backup.")
    return exits.FAILED


def backup(
    cli: Invocation,
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A file that is not there yet.")],
) -> None:
    """Copy the whole database to a SQLite file. It is safe while workers run."""
    if is_postgres(target):
        raise InvalidArgument("A backup is a file. To fill another server, use `db copy`.")
    if cli.scope is not None:
        raise InvalidArgument("A backup holds every scope. Leave out --scope.")
    store = cli.open()
    anyio.run(upkeep.backup, store, Path(target))
    name, size = name_of(store), Path(target).stat().st_size
    cli.show(
        {"db": name, "target": target, "bytes": size},
        lambda: [f"Copied {name} to {target} ({count(size, 'byte')})."],
    )


def prune(
    cli: Invocation,
    older_than: Annotated[
        str, typer.Option(metavar="TIME", help="How long ago a run must have ended, such as 30d.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and delete nothing.")] = False,
) -> None:
    """Delete old runs that have ended, with their logs.

    The age needs its unit: s, m (minutes), h, d or w. It is safe while workers run.
    """
    age = parsing.age("--older-than", older_than)
    store = cli.open()
    before = moment(database_time(store) - span("--older-than", age))
    runs = anyio.run(upkeep.prune, store, age, dry_run, _progress())
    what = f"{count(runs, 'run')} that ended before {before:%Y-%m-%d %H:%M:%S} UTC"
    cli.show(
        {"db": name_of(store), "runs": runs, "before": before.isoformat(), "dry_run": dry_run},
        lambda: [f"{'Would delete' if dry_run else 'Deleted'} {what}."],
    )


def _progress(verb: str = "Looked at", noun: str = "run") -> Callable[[int, int], None]:
    due = time.monotonic() + _PROGRESS_EVERY

    def report(done: int, total: int) -> None:
        nonlocal due
        if done == total or time.monotonic() >= due:
            due = time.monotonic() + _PROGRESS_EVERY
            tell(f"{verb} {done:,} of {count(total, noun)}.")

    return report
