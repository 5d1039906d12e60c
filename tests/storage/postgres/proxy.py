"""A loopback TCP proxy that can cut a connection at its COMMIT."""

import select
import socket
import socketserver
import threading
from contextlib import suppress

COMMIT = b"Q\0\0\0\x0bCOMMIT\0"


class Proxy(socketserver.ThreadingTCPServer):
    """`at_commit(client, server)` takes over the next connection that commits, which then ends."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.port = port, self.server_address[1]
        self.at_commit, self.refusing = None, False
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, client = self.server, self.request
        if proxy.refusing:
            return
        with suppress(OSError), socket.create_connection(("127.0.0.1", proxy.target)) as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                if data == COMMIT and (cut := proxy.at_commit):
                    proxy.at_commit = None
                    cut(client, server)
                    return
                (server if source is client else client).sendall(data)


def lose_the_commit(client, server):
    pass


def lose_the_reply(client, server):
    server.sendall(COMMIT)
    assert b"COMMIT" in server.recv(100)
