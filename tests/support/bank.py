"""A loopback HTTP server that keeps connections open, and fails as the request's path says."""

import socket
import struct
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.close_connection = self.path != "/ok"
        if self.path == "/silent":
            self.rfile.read()  # until the client gives up
        elif self.path == "/reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        elif self.path != "/closed":
            status = 402 if self.path == "/declined" else 200
            length = 9 if self.path == "/cut" else 2
            self.wfile.write(b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\nok" % (status, length))


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def bank():
    """Yields its URL."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
