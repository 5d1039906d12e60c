"""Runs `purra` in real processes, and reads the mail that its worker sends."""

import json
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

PURRA = [sys.executable, "-m", "purra_interaction"]
APP = __name__.removesuffix(".story.processes")


def purra(*words: str, expect: int = 0, into: Path | None = None) -> None:
    """Run a command to its end, and show what it printed or save it."""
    print("  $ purra", *words, *([">", into.name] if into else []))
    done = subprocess.run([*PURRA, *words], capture_output=True, text=True)
    if done.returncode != expect:
        sys.exit(f"It exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    if into:
        into.write_text(done.stdout)
    else:
        print(textwrap.indent(done.stdout.rstrip(), "    "))


class WorkerProcess:
    """`purra worker`, for the length of a `with` block. It ends as in a deploy, on SIGTERM."""

    def __init__(self, agent: str, log: Path) -> None:
        self.words = ["worker", agent, "--receiver", f"{APP}.notifications:receiver"]
        self.log = log
        self.unread: dict[tuple[str, str], str] = {}

    def __enter__(self) -> "WorkerProcess":
        print("  $ purra", *self.words, "&")
        self.process = subprocess.Popen(
            [*PURRA, *self.words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        # If a mail never comes, this ends the wait for it.
        self.time_limit = threading.Timer(120, self.process.kill)
        self.time_limit.daemon = True
        self.time_limit.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.process.terminate()
        self._record(self.process.communicate()[0])
        self.time_limit.cancel()
        print(f"  The worker (process {self.process.pid}) exits with {self.process.returncode}.")

    def wait_for_mail(self, to: str, subject: str) -> None:
        """Block until the worker has sent this mail, and show it."""
        assert self.process.stdout
        while (to, subject) not in self.unread:
            if not (line := self.process.stdout.readline()):
                sys.exit(f"The worker has ended. See {self.log}")
            if not line.startswith("{"):
                self._record(line)
                continue
            mail = json.loads(line)
            if mail["to"].startswith("ops@"):
                sys.exit(f"{mail['subject']}. {mail['body']}")
            self.unread[mail["to"], mail["subject"]] = mail["body"]
        print(f"  Mail to {to} | {subject} | {self.unread.pop((to, subject))}")

    def _record(self, text: str) -> None:
        with self.log.open("a") as log:
            log.write(text)
