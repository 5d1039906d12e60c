"""Starting, steering and killing the server in mcp_server.py, and running one call against it."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from purra_interaction import UserInputRequired
from purra_interaction.integrations.mcp import McpServer
from tests.support import Script, make_agent

SERVER = Path(__file__).with_name("mcp_server.py")


class Shop:
    def __init__(self, folder):
        self.folder, self.port, self.process = folder, 0, None
        self.command = [sys.executable, str(SERVER), str(folder)]

    def start(self):
        """Connections queue on the socket until the process is ready, so nothing need wait."""
        if self.process and self.process.poll() is None:
            return
        with socket.create_server(("127.0.0.1", self.port)) as listener:
            self.port, fd = listener.getsockname()[1], listener.fileno()
            self.process = subprocess.Popen([*self.command, str(fd)], pass_fds=[fd])

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def set(self, **settings):
        for name, value in settings.items():
            (self.folder / name).write_text(str(value))

    def reset(self):
        for file in self.folder.iterdir():
            file.unlink()
        self.set(effects="")

    @property
    def effects(self):
        return (self.folder / "effects").read_text().splitlines()

    def url(self, path="mcp"):
        return f"http://127.0.0.1:{self.port}/{path}"

    def server(self, path="mcp", **options):
        return McpServer(self.url(path), **options)

    def tools(self, path="mcp", **options):
        return self.server(path).sync.tools(**options)

    def ungated(self, name, path="mcp", **options):
        return self.tools(path, only=[name], options={name: {"risk": "low", **options}})


class OneCall:
    """A run whose model makes one call. Each step opens the store anew, as a new process would."""

    def __init__(self, reopen, tools, call):
        self.reopen, self.tools, self.model = reopen, tools, Script(call, "Done")
        self.store = reopen().sync
        self.id = make_agent(reopen(), self.model, *tools).sync.submit("Go").id

    def _execute(self):
        store = self.reopen()
        store.sync.get_run(self.id, make_agent(store, self.model, *self.tools)).sync.result()

    def waits(self, kind="question"):
        with pytest.raises(UserInputRequired) as raised:
            self._execute()
        [request] = raised.value.requests
        assert request.kind == kind, request
        return request

    def approve(self):
        self.store.approve(self.waits("approval").id)

    def answer(self, **answers):
        """Returns the prompts that were answered."""
        request = self.waits()
        self.store.answer(request.id, answers=answers)
        return "\n".join(question.prompt for question in request.questions)

    def result(self):
        self._execute()
        [result] = self.model.results
        return result
