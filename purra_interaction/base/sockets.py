"""Opening a server's socket."""

import socket

from purra_interaction.errors import InvalidArgument


def listen(host: str, port: int, prefix: str = "--") -> socket.socket:
    """`prefix` comes before "host" and "port" in the names of the options that gave them."""
    if not host:
        raise InvalidArgument(f"{prefix}host is empty. For every interface, give 0.0.0.0.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:  # TypeError: the host name cannot be encoded
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InvalidArgument(
            f"Cannot listen on {host} port {port}: {cause}. "
            f"Choose another {prefix}host or {prefix}port."
        ) from None
    # Accepted connections inherit this. Without it, each response waits 40 ms for a TCP ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
