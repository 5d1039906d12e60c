"""Receivers for tests: a function that keeps what it is told, and a loopback HTTP server."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import standardwebhooks

from purra_interaction import Question

SECRET = "whsec_" + "c2VjcmV0" * 4
TOKEN = "t0ken-in-the-path"
DAY = 86400
WHERE = Question("env", "Where?")


class Ear(list):
    """Keeps each notification that it is sent, and raises while it has a `fault`."""

    __name__ = "ear"
    fault = None

    async def __call__(self, notification):
        self.append(notification)
        if self.fault:
            raise self.fault

    @property
    def types(self):
        return [notification.type for notification in self]


class Post(NamedTuple):
    path: str
    headers: dict
    body: bytes

    def verified(self, secret=SECRET):
        return standardwebhooks.Webhook(secret).verify(self.body, self.headers)

    @property
    def json(self):
        return json.loads(self.body)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["content-length"]))
        post = Post(self.path, dict(self.headers), body)
        server.posts.append(post)
        answer = server.answers.pop(0) if server.answers else 204
        if callable(answer):
            answer(self.wfile)
            return
        try:
            if server.secret:
                post.verified(server.secret)
        except standardwebhooks.WebhookVerificationError:
            answer = 401
        self.send_response(answer)
        self.send_header("location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serving(*answers, secret=SECRET):
    """Each answer is a status, or a function that writes one. After them it accepts every post
    that is signed with the secret, if it has one."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.answers, server.secret, server.posts = list(answers), secret, []
        server.origin = f"http://127.0.0.1:{server.server_port}"
        server.url = f"{server.origin}/{TOKEN}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
