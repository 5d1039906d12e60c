"""A Slack on loopback: its Web API, Socket Mode, and the payloads of people's clicks."""

import asyncio
import itertools
import json
import queue
import threading
import time
from contextlib import contextmanager
from urllib.parse import urlencode

from aiohttp import web
from slack_sdk.models.blocks import Block
from slack_sdk.signature import SignatureVerifier

from purra_interaction.integrations.slack import SlackApp
from tests.support.processes import PATIENCE

BOT_TOKEN, APP_TOKEN, SECRET, CHANNEL = "xoxb-bot", "xapp-app", "signing-secret", "C1"


class Slack:
    """`messages` are those in the channel, by `ts`, as they now stand."""

    def __init__(self):
        self.messages, self.replies, self.private, self.forms = {}, [], [], []
        self.before = {}  # by method: a function that is called once, and may return the response
        self.sockets, self.acknowledged = queue.Queue(), queue.Queue()
        self._serial = itertools.count(1)

    def app(self, store, people, **options):
        settings = {"token": BOT_TOKEN, "channel": CHANNEL, "base_url": self.url}
        return SlackApp(store, people=people, **settings | options)

    @property
    def message(self):
        [only] = self.messages.values()
        return only

    def click(self, user, action, message=None):
        message = message or self.message
        button = buttons(message)[action] | {"action_ts": f"2.{next(self._serial)}"}
        return {
            "type": "block_actions",
            "user": {"id": user},
            "trigger_id": "trigger",
            "container": {"channel_id": message["channel"], "message_ts": message["ts"]},
            "actions": [button],
        }

    def submission(self, user, **controls):
        state = {"values": {name: {"input": control} for name, control in controls.items()}}
        view = self.forms[-1] | {"id": f"V{len(self.forms)}", "state": state}
        return {"type": "view_submission", "user": {"id": user}, "view": view}

    def push(self, socket, message):
        asyncio.run_coroutine_threadsafe(socket.send_json(message), self.loop).result(PATIENCE)

    def over_socket(self, socket, payload):
        """Send an interaction, and return what it is acknowledged with."""
        id = f"envelope-{next(self._serial)}"
        self.push(socket, {"type": "interactive", "envelope_id": id, "payload": payload})
        reply = self.acknowledged.get(timeout=PATIENCE)
        assert reply["envelope_id"] == id
        return reply.get("payload")

    async def _api(self, request):
        method = request.match_info["method"]
        token = APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN
        if request.headers["authorization"] != f"Bearer {token}":
            return web.json_response({"ok": False, "error": "invalid_auth"})
        sent = await request.json() if request.content_type == "application/json" else {}
        hook = self.before.pop(method, None)
        if hook and (response := await asyncio.to_thread(hook)) is not None:
            return response
        for block in sent.get("view", sent).get("blocks", ()):
            Block.parse(block).validate_json()  # the SDK knows Slack's limits
        result = self._do(method, sent)
        return web.json_response({"ok": "error" not in result, **result})

    def _do(self, method, sent):
        match method:
            case "apps.connections.open":
                return {"url": self.url.replace("http", "ws").replace("api/", "socket")}
            case "chat.postMessage" if "thread_ts" in sent:
                self.replies.append(sent)
            case "chat.postMessage":
                ts = f"1.{next(self._serial):06}"
                self.messages[ts] = sent | {"ts": ts}
                return {"channel": sent["channel"], "ts": ts}
            case "chat.update" if sent["ts"] in self.messages:
                self.messages[sent["ts"]] = sent
            case "chat.update":
                return {"error": "message_not_found"}
            case "chat.postEphemeral":
                self.private.append((sent["user"], words(sent)))
            case "views.open":
                self.forms.append(sent["view"])
        return {}

    async def _socket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello"})
        self.sockets.put(socket)
        async for frame in socket:
            self.acknowledged.put(frame.json())
        return socket


@contextmanager
def running():
    slack, app = Slack(), web.Application()
    app.add_routes([web.post("/api/{method}", slack._api), web.get("/socket", slack._socket)])
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    loop = slack.loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def run(work):
        asyncio.run_coroutine_threadsafe(work, loop).result(PATIENCE)

    run(runner.setup())
    run(web.TCPSite(runner, "127.0.0.1", 0).start())
    slack.url = f"http://127.0.0.1:{runner.addresses[0][1]}/api/"
    try:
        yield slack
    finally:
        run(runner.cleanup())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def without_proxies(monkeypatch):
    """The SDK would send even a loopback call through one."""
    for name in ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"):
        monkeypatch.delenv(name, raising=False)


def signed(payload, secret=SECRET, age=0):
    """The `content` and `headers` of Slack's post."""
    body, at = urlencode({"payload": json.dumps(payload)}), str(int(time.time() - age))
    signature = SignatureVerifier(secret).generate_signature(timestamp=at, body=body)
    headers = {"x-slack-request-timestamp": at, "x-slack-signature": signature}
    return {"content": body, "headers": headers}


def buttons(message):
    rows = [block["elements"] for block in message["blocks"] if block["type"] == "actions"]
    return {button["action_id"]: button for row in rows for button in row}


def words(message):
    return "\n".join(block["text"]["text"] for block in message["blocks"] if "text" in block)
