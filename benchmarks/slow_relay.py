"""A loopback relay that holds whatever passes, each way, as a network would.

Arguments: the port to relay to, and the delay in seconds. It does not use asyncio, whose timers
are rounded up to a whole millisecond and cost more CPU.
"""

import select
import socket
import sys
import time
from collections import deque
from contextlib import suppress


class Relay:
    def __init__(self, target: int, delay: float) -> None:
        self.target, self.delay = target, delay
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.poller = select.epoll()
        self.routes: dict[int, tuple[socket.socket, socket.socket]] = {}  # from, to
        self.held: deque[tuple[float, socket.socket, bytes]] = deque()

    def connect(self) -> None:
        client, _ = self.listener.accept()
        server = socket.create_connection(("127.0.0.1", self.target))
        for source, sink in ((client, server), (server, client)):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.routes[source.fileno()] = source, sink
            self.poller.register(source, select.EPOLLIN)

    def take(self, descriptor: int) -> None:
        source, sink = self.routes[descriptor]
        try:
            data = source.recv(65536)
        except OSError:
            data = b""
        if not data:  # both sockets close once neither route holds them
            self.poller.unregister(descriptor)
            del self.routes[descriptor]
        self.held.append((time.monotonic() + self.delay, sink, data))

    def deliver(self) -> None:
        while self.held and self.held[0][0] <= time.monotonic():
            _, sink, data = self.held.popleft()
            with suppress(OSError):
                if data:
                    sink.sendall(data)
                else:
                    sink.shutdown(socket.SHUT_WR)

    def run(self) -> None:
        self.poller.register(self.listener, select.EPOLLIN)
        self.poller.register(sys.stdin, select.EPOLLIN)
        print(self.listener.getsockname()[1], flush=True)
        while True:
            wait = max(0, self.held[0][0] - time.monotonic()) if self.held else None
            if select.select([self.poller], [], [], wait)[0]:  # it waits to the microsecond
                for descriptor, _ in self.poller.poll(0):
                    if descriptor in self.routes:
                        self.take(descriptor)
                    elif descriptor == self.listener.fileno():
                        self.connect()
                    else:
                        return
            self.deliver()


if __name__ == "__main__":
    Relay(int(sys.argv[1]), float(sys.argv[2])).run()
