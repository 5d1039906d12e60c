"""A throwaway PostgreSQL cluster on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support.prerequisites import require

MISSING = "PostgreSQL's server programs were not found. On Debian: apt-get install postgresql"
# Waits for a line or for its pipe to close, so that even a killed test run leaves no server.
_CLEAN_UP = 'read -r _; "$1" stop --pgdata="$2/data" --wait --mode=immediate; rm -rf "$2"'


def find_programs():
    """The folder that holds `initdb`, or None."""
    debian = sorted(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda p: float(p.parts[4])
    )
    found = shutil.which("initdb") or (debian and debian[-1])
    return Path(found).resolve().parent if found else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def unprivileged():
    """Options for `subprocess`: the server refuses to run as root."""
    return {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}


class Cluster:
    """`settings` are those of postgresql.conf."""

    password = "hunter2-s3cret"

    def __init__(self, **settings):
        self.programs = require(find_programs(), MISSING)
        self.port, self.settings = free_port(), settings
        self.folder = Path(tempfile.mkdtemp(prefix="purra-pg-"))
        self.url = f"postgresql://purra:{self.password}@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        (self.folder / "password").write_text(self.password)
        if owner := unprivileged():
            shutil.chown(self.folder, **owner)
        self._janitor = subprocess.Popen(
            ["sh", "-c", _CLEAN_UP, "janitor", self.programs / "pg_ctl", self.folder],
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            **owner,
        )
        # A plain password, since SCRAM would cost each of the tests' connections 10 ms.
        login = ["--username=purra", "--auth=password", "--pwfile=password"]
        self._run("initdb", "--no-sync", "--encoding=UTF8", "--locale=C", *login)
        settings = {
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "port": self.port,
        }
        lines = [f"{name} = '{value}'\n" for name, value in (settings | self.settings).items()]
        (self.folder / "data/postgresql.auto.conf").write_text("".join(lines))
        self.start()
        return self

    def __exit__(self, *_):
        self._janitor.communicate(b"\n")

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log=log")

    def stop(self, mode="immediate"):
        """`immediate` is a crash: the next start recovers from the log."""
        self._run("pg_ctl", "stop", "--wait", f"--mode={mode}")

    def _run(self, program, *words):
        command = [self.programs / program, "--pgdata=data", *words]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, **unprivileged())
        assert done.returncode == 0, done.stderr
