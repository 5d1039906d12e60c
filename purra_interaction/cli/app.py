"""The table of commands, and the one place where an error becomes an exit status."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from purra_interaction.cli import exits
from purra_interaction.cli.commands import db, demo, execute, requests, runs, settle
from purra_interaction.cli.invocation import Command, command
from purra_interaction.cli.terminal import one_line, say, tell
from purra_interaction.errors import PurraError

COMMANDS: dict[str, Command] = {
    "demo": demo.demo,
    "list": requests.list_requests,
    "show": requests.show,
    "answer": settle.answer,
    "deny": settle.deny,
    "cancel": settle.cancel,
    "run": execute.run,
    "resume": execute.resume,
    "runs": runs.list_runs,
    "log": runs.log,
}
DB_COMMANDS: dict[str, Command] = {"upgrade": db.upgrade}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if arguments in ([], ["db"]):
        arguments.append("--help")
    try:
        status = typer.main.get_command(build()).main(arguments, "purra", standalone_mode=False)
    except typer.TyperException as error:
        return _refuse(_usage_fault(error), exits.USAGE)
    except PurraError as error:
        return _refuse(str(error), exits.status_of(error))
    except OSError as error:
        return _refuse(f"{error}. Check permissions and free disk space.", exits.FAILED)
    return status or exits.DONE


def build() -> typer.Typer:
    # Without Rich, help starts faster and brackets in it are only brackets.
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_purra)
    for name, function in COMMANDS.items():
        app.command(name)(command(function))
    upkeep = typer.Typer(help="Look after the database.", rich_markup_mode=None)
    for name, function in DB_COMMANDS.items():
        upkeep.command(name)(command(function))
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


def _usage_fault(error: typer.TyperException) -> str:
    context = getattr(error, "ctx", None)
    path = context.command_path if context else "purra"
    fault = error.format_message()
    if fault.startswith(tuple(f"No such option: --{name}" for name in ("db", "scope", "json"))):
        return f"{fault}. Put --db, --scope and --json after the command's name."
    return f"{fault}{'' if fault.endswith(('.', '?')) else '.'} See `{path} --help`."


def _refuse(message: str, status: int) -> int:
    tell(f"purra: {one_line(message)}")
    return status
