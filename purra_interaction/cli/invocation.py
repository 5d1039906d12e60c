"""What every command shares: --db, --scope and --json, the store, and hints that can be pasted."""

import inspect
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack, chdir
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Concatenate

import typer

from purra_interaction.admin.inspect import is_postgres, lease_seconds, location_of, name_of
from purra_interaction.api.open import open_store
from purra_interaction.api.store import ClarificationStore
from purra_interaction.cli.output.redact import has_password
from purra_interaction.cli.output.skipped import naming_skipped
from purra_interaction.cli.output.terminal import say, say_json, tell
from purra_interaction.domain.types.people import ALL_SCOPES, AllScopes

DEFAULT_DB = "purra.db"
_NO_PASSWORD = "The password is left out above. Set PGPASSWORD, or use PURRA_DB in place of --db."

Command = Callable[Concatenate["Invocation", ...], int | None]


@dataclass
class Invocation:
    """One use of a command. `db` and `scope` are what was typed, if anything."""

    db: str | None
    scope: str | None
    json: bool
    cleanup: ExitStack
    cwd: Path = field(default_factory=Path.cwd)  # importing an agent may change directory
    _db_in_hints: str | None = None
    _hints_lack_password: bool = False

    @property
    def location(self) -> str | None:
        """The database that the user has named, if any."""
        return self.db if self.db is not None else os.environ.get("PURRA_DB") or None

    def open(
        self,
        *,
        create: bool = False,
        like: ClarificationStore | None = None,
        scope: str | AllScopes | None = None,
    ) -> ClarificationStore:
        """Open the store until the command ends.

        The options given by the user come first. The `scope` argument is the next choice, and then
        the database and scope of `like`, which is the agent's own store.
        """
        location = self.location
        scope = scope or (like.scope if like else ALL_SCOPES)
        # A pasted hint names the agent's server without its password, so use the agent's URL.
        own = location is None or (like and is_postgres(location) and location == name_of(like))
        with chdir(self.cwd):
            store = open_store(
                self._relative_location(like) if location is None or own else location,
                scope if self.scope is None else self.scope,
                lease_seconds(like) if like else 30,
                create=create,
            )
        self.cleanup.callback(store.sync.close)
        secret = has_password(location_of(store))
        if secret and self.db is None and location is not None:
            return store  # a pasted hint gets the URL and password from PURRA_DB
        if location is not None or name_of(store) != DEFAULT_DB:
            self._db_in_hints, self._hints_lack_password = name_of(store), secret
        return store

    def show(self, value: object, lines: Callable[[], Iterable[str]]) -> None:
        """Print the result: `value` for --json, and otherwise `lines()`."""
        if self.json:
            say_json(value)
        else:
            say(*lines())

    def advise(self, *lines: str) -> None:
        """Tell a person what they might do next. With --json, print nothing."""
        if not self.json:
            tell(*lines)
            if self._hints_lack_password and any(" --db " in line for line in lines):
                self._hints_lack_password = False
                self.cleanup.callback(tell, _NO_PASSWORD)

    def hint(self, *words: str) -> str:
        """A command line that reaches the database and scope in use."""
        options = {"--db": self._db_in_hints, "--scope": self.scope}
        given = [word for pair in options.items() if pair[1] is not None for word in pair]
        return shlex.join([*_program(), *words, *map(str, given)])

    def _relative_location(self, store: ClarificationStore | None) -> str:
        if store is None:
            return DEFAULT_DB
        location = location_of(store)
        inside = not is_postgres(location) and Path(location).is_relative_to(self.cwd)
        return str(Path(location).relative_to(self.cwd)) if inside else location


def command(function: Command) -> Callable[..., int | None]:
    """For Typer: the function with the shared options in place of its `Invocation`."""

    def invoke(
        *,
        db: Annotated[
            str | None,
            typer.Option(
                "--db", metavar="PATH|URL", help="The database. Else PURRA_DB, or purra.db."
            ),
        ] = None,
        scope: Annotated[
            str | None, typer.Option("--scope", metavar="NAME", help="Work in this scope only.")
        ] = None,
        json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
        **given: Any,
    ) -> int | None:
        with naming_skipped(), ExitStack() as cleanup:
            return function(Invocation(db, scope, json, cleanup), **given)

    _, *own = inspect.signature(function).parameters.values()
    *shared, _ = inspect.signature(invoke).parameters.values()
    vars(invoke)["__signature__"] = inspect.Signature([*own, *shared])
    invoke.__doc__ = function.__doc__
    return invoke


def _program() -> list[str]:
    """How to start this same program from the user's shell."""
    started, on_path = Path(sys.argv[0]), shutil.which("purra")
    ours = (started.resolve(), Path(sys.executable).with_name("purra").resolve())
    if on_path and Path(on_path).resolve() in ours:
        return ["purra"]
    return [sys.argv[0]] if started.name == "purra" else [sys.executable, "-m", "purra_interaction"]
