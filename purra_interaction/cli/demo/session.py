"""What the demo runs in: a temporary folder, a database and real `purra` processes."""

import os
import re
import secrets
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from purra_interaction.admin.inspect import is_postgres, location_of
from purra_interaction.base.jsontext import Json
from purra_interaction.cli import exits, lookups
from purra_interaction.cli.invocation import DEFAULT_DB, Invocation
from purra_interaction.cli.output.tables import hanging
from purra_interaction.cli.output.terminal import Heading, columns, is_terminal, one_line, say
from purra_interaction.domain.types.people import Person
from purra_interaction.domain.types.requests import Request
from purra_interaction.errors import PurraError

_PURRA = (sys.executable, "-m", "purra_interaction")
_APPS = ("release.py", "billing.py", "treasury.py")
_CLEANER = Person("purra demo", roles=["finance"])  # the role lets it cancel the treasury's run


class DemoSession:
    def __init__(self, cli: Invocation) -> None:
        self.interactive = is_terminal(sys.stdin) and is_terminal(sys.stdout) and not cli.json
        self.steps: list[Json] = []
        self._quiet = cli.json
        self.folder = Path(cli.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="purra-")))
        for name in _APPS:
            (self.folder / name).write_bytes((files(__package__) / name).read_bytes())

        # In someone's own database, a fresh scope keeps the demo apart from their data.
        self.kept = cli.db is not None
        scope = f"demo-{secrets.token_hex(3)}" if self.kept and cli.scope is None else cli.scope
        db = cli.db if self.kept else str(self.folder / DEFAULT_DB)
        self.cli = replace(cli, db=db, scope=scope)
        self.store = self.cli.open(create=True)
        self.store.sync.list_runs(limit=1)  # a bad --db fails here, before the first example

        # Pass a URL in the environment, so that no command on screen shows its password.
        location = location_of(self.store)
        self._url = {"PURRA_DB": location} if is_postgres(location) else {}
        self._options = ["--db", location] if self.kept and not self._url else []
        self._options += ["--scope", scope] if scope else []
        self.runs: list[str] = []
        cli.cleanup.callback(self._cancel_unfinished)

    def title(self, text: str) -> None:
        self._say("", Heading(text))

    def narrate(self, text: str) -> None:
        self._say("", *hanging("", text))

    def start(self, app: str, prompt: str, *options: str) -> str:
        """Run the agent up to its first pause, and return the run's id."""
        printed = self.purra("run", app, prompt, *options, expect=exits.WAITING)
        self.runs += re.findall(r"^(run_\w+) waits for", printed, re.MULTILINE)[:1]
        return self.runs[-1]

    def waiting(self, run_id: str) -> Request:
        return lookups.waiting_requests(self.store, lookups.run_events(self.store, run_id))[0]

    def purra(self, *arguments: str, expect: int = exits.DONE, prompts: bool = False) -> str:
        """Show a command, run it in a new process, and show and return what it prints."""
        words = self._announce(arguments)
        done = subprocess.run(
            [*_PURRA, *words],
            cwd=self.folder,
            env=self._environment(),
            stdin=None if prompts else subprocess.DEVNULL,
            stdout=None if prompts else subprocess.PIPE,
            stderr=None if prompts else subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        printed = done.stdout or ""
        self._say(*(f"  {line}".rstrip() for line in printed.splitlines()))
        self.steps.append({"command": words, "status": done.returncode, "output": printed})
        if prompts and done.returncode in (exits.INTERRUPTED, exits.USAGE):
            raise KeyboardInterrupt  # the person left the prompts
        if done.returncode != expect:
            raise PurraError(
                f"The demo stopped: `purra {words[0]}` exited with {done.returncode}. "
                + one_line(printed)[-300:]
            )
        return printed

    def kill_during(self, *arguments: str, when: Callable[[], object]) -> None:
        """Show a command and start it. As soon as `when` holds, kill it with SIGKILL."""
        words = self._announce(arguments, ending=" &")
        with subprocess.Popen(
            [*_PURRA, *words],
            cwd=self.folder,
            env=self._environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        ) as process:
            try:
                while not when():
                    if process.poll() is not None:
                        raise PurraError(f"The demo stopped: `purra {words[0]}` ended too soon.")
                    time.sleep(0.02)
            finally:
                process.kill()
        self._say(Heading(f"  $ kill -9 {process.pid}"))
        self.steps.append({"command": words, "status": process.returncode, "output": ""})

    def read(self, name: str) -> list[str]:
        """The lines of a file that a tool writes."""
        path = self.folder / name
        return path.read_text("utf-8").splitlines() if path.exists() else []

    def cat(self, name: str) -> list[str]:
        lines = self.read(name)
        self._say("", Heading(f"  $ cat {name}"), *(f"  {line}" for line in lines))
        self.steps.append({"command": ["cat", name], "status": 0, "output": "\n".join(lines)})
        return lines

    def _announce(self, arguments: tuple[str, ...], ending: str = "") -> list[str]:
        words = [*arguments, *self._options]
        self._say("", Heading(f"  $ purra {shlex.join(words)}{ending}"))
        return words

    def _environment(self) -> dict[str, str]:
        environment = {name: value for name, value in os.environ.items() if name != "PURRA_DB"}
        path = [str(Path(sys.executable).parent), *os.get_exec_path()]  # so hints say `purra`
        width = min(columns(), 100) - 2
        return environment | self._url | {"PATH": os.pathsep.join(path), "COLUMNS": str(width)}

    def _cancel_unfinished(self) -> None:
        """Cancel the demo's runs: their agents' files are about to be deleted with the folder."""
        for run_id in self.runs:
            self.store.sync.get_run(run_id).sync.cancel(by=_CLEANER)

    def _say(self, *lines: str) -> None:
        if not self._quiet:
            say(*lines)
