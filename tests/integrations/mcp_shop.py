"""Starting, steering and killing the server in mcp_server.py, and running one call against it."""

import runpy
import socket
import sys
from multiprocessing.context import ForkProcess
from pathlib import Path

import pytest

from purra_interaction import UserInputRequired
from purra_interaction.integrations.mcp import McpServer
from tests.support import Script, make_agent
from tests.support.processes import Child

SERVER = Path(__file__).with_name("mcp_server.py")


def _keep(line, folder):
    """Starts and kills the server on request, as a fork, since the SDK is slow to import."""
    process, port = None, 0
    for order in iter(line.recv, None):
        if order == "kill":
            process.kill()
            process.join()
        elif not (process and process.is_alive()):
            with socket.create_server(("127.0.0.1", port)) as listener:
                port = listener.getsockname()[1]
                sys.argv[1:] = str(folder), str(listener.fileno())
                process = ForkProcess(target=runpy.run_path, args=[str(SERVER)], daemon=True)
                process.start()
        line.send(port)


class Shop:
    def __init__(self, folder):
        self.folder, self.port, self._keeper = folder, 0, Child(_keep, folder)
        self.command = [sys.executable, str(SERVER), str(folder)]

    def _order(self, order):
        self._keeper.line.send(order)
        self.port = self._keeper.hear()

    def start(self):
        """Connections queue on the socket until the process is ready, so nothing need wait."""
        self._order("start")

    def kill(self):
        self._order("kill")

    def close(self):
        self.kill()
        self._keeper.kill()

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
