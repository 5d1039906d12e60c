"""A loopback server that speaks all three streaming APIs and refuses what the providers refuse.

    with StrictServer([Say(calls=[Call("ask_user", {...})]), "Done."]) as server:
        model = server.model("anthropic")

The script is a list of steps, or a function from `Received` to a step. A step is a string,
a `Say`, a `Fail` or `Events`. A refused request uses up no step.
"""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from purra_interaction import providers
from tests.providers import wire_anthropic, wire_chat, wire_responses
from tests.providers.script import MIDWAY, Call, Events, Fail, Invalid, Received, Say

__all__ = ["APIS", "Call", "Events", "Fail", "Received", "Say", "StrictServer"]

WIRES = {"openai": wire_responses, "openai-chat": wire_chat, "anthropic": wire_anthropic}
APIS = tuple(WIRES)
KEY = "loopback-key"


class StrictServer:
    """
    Attributes:
        requests: Every accepted request, as `Received`.
        refusals: The complaint about every refused one.
        opened: How many connections clients have made.
        holding: Set once a stream is being held open.
        disconnected: Set once the client of a held stream has hung up.
    """

    def __init__(self, script=()):
        self.script = script
        self.requests = []
        self.refusals = []
        self.opened = 0
        self.holding = threading.Event()
        self.disconnected = threading.Event()
        self._ids = count(1)
        self._changed = threading.Condition()
        self._connections = set()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._http.request_queue_size = 128
        self._http.owner = self
        self._thread = threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True)

    def __enter__(self):
        self._http.server_bind()
        self._http.server_activate()
        self._thread.start()
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        return self

    def __exit__(self, *exc_info):
        self._http.shutdown()
        with self._changed:
            for connection in self._connections:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
        self._http.server_close()
        self._thread.join()

    @property
    def script(self):
        return self._script

    @script.setter
    def script(self, script):
        self._script = script if callable(script) else list(script)

    @property
    def env(self):
        """The variables that lead both SDKs here, for a model given by name."""
        return {
            "OPENAI_BASE_URL": self.base_url("openai"),
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.base_url("anthropic"),
            "ANTHROPIC_API_KEY": KEY,
        }

    def base_url(self, api):
        return self.url if api == "anthropic" else f"{self.url}/v1"

    def model(self, api, name="test", *, api_key=KEY, options=None):
        adapter = getattr(providers, WIRES[api].ADAPTER)
        return adapter(name, base_url=self.base_url(api), api_key=api_key, options=options)

    def wait_until_idle(self, timeout=10):
        """Whether clients have closed every connection."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._connections, timeout)

    def _step(self, received):
        with self._changed:
            self.requests.append(received)
            if not callable(self.script):
                step = self.script.pop(0) if self.script else Fail(400, "The script has run out.")
        if callable(self.script):
            step = self.script(received)
        if isinstance(step, str):
            return Say(step)
        if isinstance(step, Say):
            return replace(step, calls=[self._with_id(call) for call in step.calls])
        return step

    def _with_id(self, call):
        return replace(call, id=f"call{next(self._ids):05}") if call.id is None else call


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        owner = self.server.owner
        with owner._changed:
            owner._connections.add(self.connection)
            owner.opened += 1
        try:
            with suppress(ConnectionError):
                super().handle()
        finally:
            with owner._changed:
                owner._connections.remove(self.connection)
                owner._changed.notify_all()

    def do_POST(self):
        owner = self.server.owner
        data = self.rfile.read(int(self.headers["Content-Length"]))
        api = next((api for api in APIS if self.path == WIRES[api].PATH), None)
        if api is None:
            return self._fail(wire_chat, Fail(404, f"There is nothing at {self.path}."))
        wire = WIRES[api]
        try:
            body = json.loads(data)
            # Raises on a lone surrogate, which JSON can spell and no provider takes.
            json.dumps(body, ensure_ascii=False).encode()
            results = wire.check(body)
        except (Invalid, LookupError, TypeError, ValueError) as error:
            owner.refusals.append(repr(error))
            return self._fail(wire, Fail(400, repr(error)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        step = owner._step(Received(api, body, headers, results))
        if isinstance(step, Fail):
            return self._fail(wire, step)
        if isinstance(step, Events):
            return self._stream(wire, list(step.events), None)
        return self._stream(wire, list(wire.events(step, body)), step.fault)

    def _fail(self, wire, failure):
        data = json.dumps(wire.error(failure.code, failure.message)).encode()
        self.send_response(failure.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, wire, events, fault):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        if fault:
            events = events[: max(i for i, event in enumerate(events) if event is MIDWAY)]
        if fault == "error":
            events.append(wire.OVERLOADED)
        for event in events:
            if event is not MIDWAY:
                name = f"event: {event['type']}\n" if "type" in event else ""
                self._chunk(f"{name}data: {json.dumps(event)}\n\n")
        if fault == "hold":
            self.server.owner.holding.set()
            with suppress(ConnectionError):
                self.rfile.read(1)
            self.server.owner.disconnected.set()
        if fault in ("hold", "drop"):
            self.close_connection = True
            return
        if wire is wire_chat and not fault:
            self._chunk("data: [DONE]\n\n")
        self._chunk("")

    def _chunk(self, text):
        data = text.encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
