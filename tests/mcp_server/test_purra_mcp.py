"""`purra mcp`, as real processes, with the official clients."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from purra_interaction import Agent, Preset, open_store
from purra_interaction.cli.app import dispatch
from purra_interaction.testing import FunctionModel
from tests.integrations.mcp_shop import Shop
from tests.support.prerequisites import require
from tests.support.processes import Child, preload, until

preload("purra_interaction.cli.commands.mcp", "purra_interaction.mcp_server.service")

pytestmark = pytest.mark.anyio

HERE = Path(__file__).parent
APP = f"{HERE / 'app.py'}:tools"
TOKEN = "a-token-for-the-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
A7 = {"order": "A7"}
CALLS = {
    "ask_user": {"questions": [{"id": "copies", "prompt": "How many?", "type": "number"}]},
    "refund": A7,
}


def _serve(line, folder, words):
    os.chdir(folder)
    os.environ["PURRA_MCP_TOKEN"] = TOKEN
    with open("announced", "w") as sys.stdout:
        return dispatch(["mcp", "--http", "--json", *words])


class Served:
    """The server over HTTP, and the person who answers."""

    def __init__(self, folder, db):
        self.folder, self.db, self.port, self.child = folder, str(db), 0, None
        self.store = open_store(db).sync
        self.store.list_pending()
        (folder / "effects").touch()

    def start(self, *options, app=APP):
        """Kills the server first, if there is one."""
        self.kill()
        announced = self.folder / "announced"
        announced.write_text("")
        words = [app, "--db", self.db, "--port", str(self.port), *options]
        self.child = Child(_serve, self.folder, words)
        until(lambda: "}" in announced.read_text() or self.child.line.poll())
        assert not self.child.line.poll(), self.child.hear()
        self.url = json.loads(announced.read_text())["url"]
        self.port = httpx2.URL(self.url).port

    def kill(self):
        if self.child:
            self.child.kill()

    @asynccontextmanager
    async def client(self):
        async with (
            httpx2.AsyncClient(headers=BEARER, trust_env=False, timeout=60) as http,
            Client(streamable_http_client(self.url, http_client=http)) as client,
        ):
            yield client

    async def call(self, name, arguments):
        async with self.client() as client:
            return await client.call_tool(name, arguments)

    def waiting(self, count=1):
        until(lambda: len(self.store.list_pending("waiting")) >= count)
        requests = self.store.list_pending("waiting")
        assert len(requests) == count
        return requests

    def settle_both(self):
        by_kind = {request.kind: request.id for request in self.waiting(2)}
        self.store.answer(by_kind["question"], answers={"copies": 3})
        self.store.approve(by_kind["approval"])

    @property
    def effects(self):
        return (self.folder / "effects").read_text().split()


@pytest.fixture
def served(tmp_path, db):
    served = Served(tmp_path, db)
    yield served
    served.kill()
    served.store.close()


def status(result):
    return result.meta["purra/status"]


def by_id(result):
    return {"call_id": result.meta["purra/callId"]}


async def test_the_python_client_sends_its_calls_again_to_a_restarted_server(served):
    texts = {}

    async def send(name):
        try:
            texts[name] = (await served.call(name, CALLS[name])).content[0].text
        except* (MCPError, httpx2.TransportError):
            texts[name] = "lost"

    async def send_both(meanwhile):
        async with anyio.create_task_group() as tasks:
            for name in CALLS:
                tasks.start_soon(send, name)
            await anyio.to_thread.run_sync(meanwhile)

    served.start()
    await send_both(lambda: (served.waiting(2), served.kill()))
    assert (texts, served.effects) == (dict.fromkeys(CALLS, "lost"), [])
    for meanwhile in (served.settle_both, lambda: None):  # then as if the results had been lost
        served.start()
        await send_both(meanwhile)
        assert "3" in texts.pop("ask_user") and texts.pop("refund") == "Refunded A7"
    assert served.effects == ["A7"] and len(served.store.list_runs()) == 2


@pytest.mark.on("sqlite")
def test_the_typescript_client_sends_its_calls_again_to_a_restarted_server(served):
    folder = HERE / "typescript"
    node = require(shutil.which("node"), "Node.js is not installed.")
    require((folder / "node_modules").exists(), f"Run `npm install --no-package-lock` in {folder}.")

    def send_both(meanwhile):
        for name, arguments in CALLS.items():
            print(json.dumps({"name": name, "arguments": arguments}), file=client.stdin, flush=True)
        meanwhile()
        return dict(json.loads(client.stdout.readline()) for _ in CALLS)

    served.start()
    command = [node, folder / "client.js", served.url, TOKEN]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as client:
        lost = send_both(lambda: (served.waiting(2), served.kill()))
        assert (lost, served.effects) == (dict.fromkeys(CALLS, "lost"), [])
        for meanwhile in (served.settle_both, lambda: None):
            served.start()
            texts = send_both(meanwhile)
            assert "3" in texts["ask_user"] and texts["refund"] == "Refunded A7"
    assert served.effects == ["A7"] and len(served.store.list_runs()) == 2


@pytest.mark.on("sqlite")
async def test_an_identical_call_that_counts_as_new_needs_a_new_approval_despite_a_grant(served):
    async def finish(result):
        while status(result) == "waiting":
            result = await served.call("wait_for_call", by_id(result))
        return result

    served.start("--wait", "0")
    first = await served.call("refund", A7)
    assert "Still waiting" in first.content[0].text
    assert "has not ended" in (await served.call("call_again", by_id(first))).content[0].text
    served.store.approve(served.waiting()[0].id, remember="always")
    assert status(await finish(first)) == "done"
    assert "Nothing ran now" in (await served.call("refund", A7)).content[-1].text
    assert status(await finish(await served.call("refund", {"order": "B2"}))) == "done"

    second, resent = [await served.call("call_again", by_id(first)) for _ in range(2)]
    assert by_id(first) != by_id(second) == by_id(resent)
    served.store.deny(served.waiting()[0].id, reason="Paid already")
    denied = await finish(second)
    assert denied.is_error and "Paid already" in denied.content[0].text

    served.start("--wait", "0", "--join-for", "0s")
    third = await served.call("refund", A7)
    assert served.effects == ["A7", "B2"]
    served.store.approve(served.waiting()[0].id)
    assert status(await finish(third)) == "done" and served.effects == ["A7", "B2", "A7"]

    served.start("--by", "someone else")
    assert "There is no call" in (await served.call("wait_for_call", by_id(first))).content[0].text


@pytest.mark.on("sqlite")
def test_a_task_outlives_the_server_and_only_the_token_reaches_it(served):
    def post(method, headers=BEARER, **params):
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {
                "extensions": {"io.modelcontextprotocol/tasks": {}}
            },
        }
        headers = headers | {
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": "2026-07-28",
            "Mcp-Method": method,
            "Mcp-Name": params.get("name") or params["taskId"],
        }
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"_meta": meta, **params}}
        return httpx2.post(served.url, json=body, headers=headers, trust_env=False, timeout=60)

    def get(task):
        return post("tasks/get", taskId=task["taskId"]).json()["result"]

    served.start()
    wrong = [{}, {"Authorization": "Bearer wrong"}, BEARER | {"Origin": "http://localhost"}]
    refused = [post("tools/call", headers, name="refund", arguments=A7) for headers in wrong]
    assert [response.status_code for response in refused] == [401, 401, 403]
    assert served.store.list_runs() == []

    task, other = (
        post("tools/call", name="refund", arguments={"order": order}).json()["result"]
        for order in ("A7", "B2")
    )
    assert (task["resultType"], task["status"]) == ("task", "working")
    served.start()
    post("tasks/cancel", taskId=other["taskId"])
    served.store.approve(served.waiting()[0].id)
    until(lambda: get(task)["status"] == "completed")
    assert get(task)["result"]["content"][0]["text"] == "Refunded A7"
    assert (get(other)["status"], served.effects) == ("cancelled", ["A7"])
    assert "There is no call" in post("tasks/get", taskId="mcp-1").json()["error"]["message"]


@pytest.mark.on("sqlite")
def test_over_stdio_only_protocol_is_written_and_a_call_outlives_its_client(served):
    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

    (served.folder / "hold").touch()
    command = [sys.executable, "-m", "purra_interaction", "mcp", APP, "--db", served.db]
    with subprocess.Popen(command, cwd=served.folder, stdin=-1, stdout=-1, text=True) as server:
        client = {"name": "test", "version": "1"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
        send(id=1, method="initialize", params=hello)
        assert json.loads(server.stdout.readline())["result"]["serverInfo"]["name"] == "purra"
        send(method="notifications/initialized")
        send(id=2, method="tools/call", params={"name": "refund", "arguments": A7})
        served.store.approve(served.waiting()[0].id)
        until(lambda: served.effects)
        send(method="notifications/cancelled", params={"requestId": 2})
        send(id=3, method="ping")
        assert json.loads(server.stdout.readline())["id"] == 3
        server.stdin.close()
        (served.folder / "hold").unlink()
        assert "noise" not in server.stdout.read()
    [run] = served.store.list_runs()
    assert (server.returncode, run.status, served.effects) == (0, "completed", ["A7"])


@pytest.mark.on("sqlite")
async def test_a_result_with_a_lone_surrogate_is_sent_with_its_escape(served):
    (served.folder / "files.py").write_text(
        "from purra_interaction import tool\n"
        "tools = [tool(name='newest')(lambda: 'caf' + chr(0xDCE9))]\n"
    )
    served.start(app="files.py:tools")
    assert (await served.call("newest", {})).content[0].text == r"caf\udce9"


async def test_a_call_that_is_sent_again_just_after_its_erasure_starts_nothing(served):
    served.start("--wait", "0")
    await served.call("refund", A7)
    [run] = served.store.list_runs()
    served.store.get_run(run.id).sync.cancel()
    served.store.erase(run=run.id)
    assert "was erased" in (await served.call("refund", A7)).content[0].text
    assert served.store.list_runs() == []
    served.start("--wait", "0", "--join-for", "0s")
    assert status(await served.call("refund", A7)) == "waiting"


@pytest.mark.on("sqlite")
async def test_as_a_gateway_it_gates_another_servers_tools(served, tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("shop"))
    shop.reset()
    shop.start()
    try:
        (served.folder / "gateway.py").write_text(
            "from purra_interaction.integrations.mcp import McpServer\n"
            f"tools = McpServer({shop.url()!r}).sync.tools(only=['pay'])\n"
        )
        served.start("--wait", "0", app="gateway.py:tools")
        result = await served.call("pay", {"amount": 5})
        assert shop.effects == []
        served.store.approve(served.waiting()[0].id)
        while status(result) == "waiting":
            result = await served.call("pay", {"amount": 5})
        assert status(result) == "done" and shop.effects == ["paid 5"]
    finally:
        shop.close()


@pytest.mark.parametrize(
    ("token", "fault"), [("", "needs a token"), (TOKEN, "could approve its own calls")]
)
def test_http_needs_a_token_of_its_own(token, fault, monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("PURRA_MCP_TOKEN", token)
    monkeypatch.setenv("PURRA_TOKEN", TOKEN)
    assert dispatch(["mcp", "--http", "--port", "0", "--db", str(tmp_path / "purra.db")]) == 2
    assert fault in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_an_agent_whose_plans_need_approval_is_not_served(monkeypatch, capsys, tmp_path):
    model = FunctionModel(lambda request: "Done")
    agent = Agent(model, Preset("releaser", "1"), mode="planned", approve_plans=True)
    monkeypatch.setattr("purra_interaction.cli.commands.mcp.load", lambda app: (agent, ""))
    monkeypatch.setenv("PURRA_MCP_TOKEN", TOKEN)
    assert dispatch(["mcp", "app:agent", "--http", "--port", "0", "--db", str(tmp_path / "db")])
    assert "approve_plans" in capsys.readouterr().err
