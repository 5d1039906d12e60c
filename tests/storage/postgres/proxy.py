"""A loopback TCP proxy that counts round trips, and can cut a connection at its COMMIT."""

import re
import select
import socket
import socketserver
import threading
from contextlib import suppress

READY = b"Z\0\0\0\x05"  # the server ends its reply to each round trip with this


class Proxy(socketserver.ThreadingTCPServer):
    """`at_commit(client, server, message)` takes over the next connection that commits, which then
    ends. `message` is all that the client sent along with its COMMIT."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.port = port, self.server_address[1]
        self.at_commit, self.refusing = None, False
        self.replies = []  # each one's transaction status: I for idle, or T
        self.commits, self.connections = [], []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, client = self.server, self.request
        if proxy.refusing:
            return
        proxy.connections.append(client)
        commit = None  # the name under which it was prepared
        with suppress(OSError), socket.create_connection(("127.0.0.1", proxy.target)) as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                if source is server:
                    proxy.replies += re.findall(re.escape(READY) + b"(.)", data)
                    client.sendall(data)
                    continue
                if prepared := re.search(rb"(purra_\d+\0)COMMIT\0", data):
                    commit = prepared[1]
                if commit and commit in data:
                    proxy.commits.append(data)
                    if cut := proxy.at_commit:
                        proxy.at_commit = None
                        cut(client, server, data)
                        return
                server.sendall(data)


def lose_the_commit(client, server, message):
    pass


def lose_the_reply(client, server, message):
    assert b"COMMIT" in deliver(server, message)


def reply_with_a_fatal_error(client, server, message):
    """As a pooler does when it loses the server, whether or not that has committed."""
    lose_the_reply(client, server, message)
    fields = b"SFATAL\0C08P01\0Mserver connection lost\0\0"
    client.sendall(b"E" + (4 + len(fields)).to_bytes(4) + fields)


def deliver(server, message):
    """Send it, and return the server's reply."""
    server.sendall(message)
    reply = b""
    while READY not in reply:
        reply += server.recv(65536)
    return reply
