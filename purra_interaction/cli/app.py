"""The table of commands, and the one place where an error becomes an exit status."""

import importlib
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

import typer

from purra_interaction.cli import exits
from purra_interaction.cli.invocation import DEFAULT_DB, command
from purra_interaction.cli.output.redact import masked
from purra_interaction.cli.output.terminal import one_line, say, tell
from purra_interaction.errors import NotAllowed, PurraError

# Each value is `module.function` in `commands`. The module is imported only when it is needed.
COMMANDS = {
    "demo": "demo.demo",
    "inbox": "inbox.inbox",
    "list": "requests.list_requests",
    "show": "requests.show",
    "answer": "settle.answer",
    "approve": "settle.approve",
    "deny": "settle.deny",
    "reconcile": "settle.reconcile",
    "cancel": "settle.cancel",
    "grants": "grants.grants",
    "run": "execute.run",
    "resume": "execute.resume",
    "worker": "worker.worker",
    "notifications": "notifications.notifications",
    "serve": "serve.serve",
    "mcp": "mcp.mcp",
    "token": "token.token",
    "stop": "control.stop",
    "continue": "control.proceed",
    "check": "deploys.check",
    "move": "deploys.move",
    "runs": "runs.list_runs",
    "log": "runs.log",
    "stats": "stats.stats",
    "audit": "audit.audit",
    "erase": "erase.erase",
    "db upgrade": "db.upgrade",
    "db check": "db.check",
    "db backup": "db.backup",
    "db copy": "db.copy",
    "db prune": "db.prune",
}


def dispatch(words: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    arguments = list(words)
    if arguments in ([], ["db"]):
        arguments.append("--help")
    named = [name for name in COMMANDS if name.split()[:1] == arguments[:1]]
    try:
        program = typer.main.get_command(_build(named or list(COMMANDS)))
        return program.main(list(arguments), "purra", standalone_mode=False) or exits.DONE
    except typer.TyperException as error:
        fault, status = _usage_fault(error), exits.USAGE
    except PurraError as error:
        fault, status = str(error), exits.status_of(error)
        if fault.startswith(f"There is no database at {DEFAULT_DB}."):
            fault += " To use another, give --db or set PURRA_DB."
        if isinstance(error, NotAllowed):
            fault += _about_roles(arguments)
    except OSError as error:
        fault, status = f"{error}. Check permissions and free disk space.", exits.FAILED
    tell(f"purra: {one_line(masked(fault, arguments))}")
    return status


def _build(names: list[str]) -> typer.Typer:
    # Without Rich, help starts faster, and square brackets in it are not read as markup.
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_purra)
    upkeep = typer.Typer(help="Look after the database.", rich_markup_mode=None)
    for name in names:
        module, _, function = COMMANDS[name].partition(".")
        found = getattr(importlib.import_module(f"{__package__}.commands.{module}"), function)
        group = upkeep if name.startswith("db ") else app
        group.command(name.removeprefix("db "))(command(found))
    app.add_typer(upkeep, name="db")
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"purra {version('purra-interaction')}")
        raise typer.Exit


def _purra(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Answer what agents ask, and run and resume them. New here? Try `purra demo`.

    Every command takes --db, --scope and --json. An id may be any unique prefix.
    """


def _about_roles(arguments: list[str]) -> str:
    words = [part for word in arguments for part in word.split("=", 1)]
    roles = [value for option, value in pairwise(words) if option == "--role"]
    if any("," in role for role in roles):  # not split, since a role's name may have commas
        return " For several roles, repeat --role."
    return "" if roles else " --by NAME and --role ROLE say who you are."


def _usage_fault(error: typer.TyperException) -> str:
    context = getattr(error, "ctx", None)
    path = context.command_path if context else "purra"
    fault = error.format_message().replace("Value error, ", "")
    if fault.startswith(tuple(f"No such option: --{name}" for name in ("db", "scope", "json"))):
        return f"{fault}. Put --db, --scope and --json after the command's name."
    return f"{fault}{'' if fault.endswith(('.', '?')) else '.'} See `{path} --help`."
