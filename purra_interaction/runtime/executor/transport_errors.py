"""Telling whether an HTTP client failed after its request may have reached the server.

Errors are known by the names of their packages and classes, so that no client has to be imported.
"""

import traceback

from purra_interaction.concurrency.interruptions import with_causes

_HTTPX = {
    "ReadTimeout",
    "ReadError",
    "WriteTimeout",
    "WriteError",
    "CloseError",
    "RemoteProtocolError",
    "DecodingError",
}
_AFTER_SENDING = {
    "httpx": _HTTPX,
    "httpx2": _HTTPX,
    # Its ConnectionError can mean either. The urllib3 error that caused it says which.
    "requests": {"ReadTimeout", "ChunkedEncodingError", "ContentDecodingError"},
    "urllib3": {"ReadTimeoutError", "ProtocolError", "DecodeError"},
    "http": {"BadStatusLine", "IncompleteRead", "LineTooLong", "UnknownProtocol"},
    "aiohttp": {
        "SocketTimeoutError",
        "ServerDisconnectedError",
        "ClientOSError",
        "ClientConnectionResetError",
        "ClientPayloadError",
        "HttpProcessingError",
    },
}
_BEFORE_SENDING = {"aiohttp": {"ClientConnectorError"}}  # subclasses of those above


def request_may_have_arrived(error: BaseException) -> bool:
    """Its causes count too: an SDK wraps such errors, and a failed retry undoes no earlier try."""
    return any(map(_came_after_sending, with_causes(error)))


def _came_after_sending(error: BaseException) -> bool:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    in_http_client = any(frame.f_globals.get("__name__") == "http.client" for frame in frames)
    if in_http_client and isinstance(error, OSError):
        # http.client passes on the socket's own errors, so only their origin tells them apart.
        return all(frame.f_code.co_name != "connect" for frame in frames)
    return _is_one_of(error, _AFTER_SENDING) and not _is_one_of(error, _BEFORE_SENDING)


def _is_one_of(error: BaseException, names: dict[str, set[str]]) -> bool:
    return any(
        kind.__name__ in names.get(kind.__module__.partition(".")[0], ())
        for kind in type(error).__mro__
    )
