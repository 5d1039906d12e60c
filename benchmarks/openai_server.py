"""The scripted model as a Chat Completions server, streaming over TLS on loopback.

It writes its self-signed certificate to the path that it is given. It shares the cores with the
library under test, so it knows only as much HTTP as OpenAI's SDK uses.
"""

import asyncio
import ipaddress
import json
import re
import ssl
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from common import MODEL, SCRIPT, check
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

TOKEN = 4  # characters of text or arguments in each event
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
ENVELOPE = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": MODEL}
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}

Json = dict[str, Any]


def tls(certificate: Path) -> ssl.SSLContext:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=bench"), timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = unsigned.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, key_file = serialization.Encoding.PEM, certificate.with_suffix(".key")
    certificate.write_bytes(signed.public_bytes(pem))
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    key_file.write_bytes(key.private_bytes(pem, *plain))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key_file)
    return context


def said(result: str) -> str:
    """Our `ask_user` gives the answer in JSON. The peers' `ask` gives it bare."""
    return json.loads(result)["answers"]["go"] if result.startswith("{") else result


def tokens(text: str) -> list[str]:
    return [text[at : at + TOKEN] for at in range(0, len(text), TOKEN)]


def deltas(request: Json) -> tuple[list[Json], str]:
    """The pieces of the reply, and its `finish_reason`."""
    results = [said(m["content"]) for m in request["messages"] if m["role"] == "tool"]
    name, text = SCRIPT.model(results)
    if name == "final":
        return [
            {"role": "assistant", "content": ""},
            *({"content": t} for t in tokens(text)),
        ], "stop"
    arguments: Json = {"question": text} if name == "ask" else {}
    if arguments and any(tool["function"]["name"] == "ask_user" for tool in request["tools"]):
        name, arguments = "ask_user", {"questions": [{"id": "go", "prompt": text}]}
    function = {"name": name, "arguments": ""}
    first = {"index": 0, "id": f"call-{len(results)}", "type": "function", "function": function}
    rest = ({"index": 0, "function": {"arguments": t}} for t in tokens(json.dumps(arguments)))
    opening = {"role": "assistant", "tool_calls": [first]}
    return [opening, *({"tool_calls": [piece]} for piece in rest)], "tool_calls"


def events(request: Json) -> Iterator[str]:
    check(request.get("stream") is True, "the request did not ask for a stream")
    pieces, reason = deltas(request)
    for delta in (*pieces, {}):
        choice = {"index": 0, "delta": delta, "finish_reason": None if delta else reason}
        yield json.dumps(ENVELOPE | {"choices": [choice]})
    yield json.dumps(ENVELOPE | {"choices": [], "usage": USAGE})
    yield "[DONE]"


def chunk(data: str) -> bytes:
    return f"{len(data):x}\r\n{data}\r\n".encode()


async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError, asyncio.IncompleteReadError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            [length] = re.findall(rb"(?i)\r\ncontent-length: *(\d+)", head)
            request = json.loads(await reader.readexactly(int(length)))
            body = b"".join(chunk(f"data: {event}\n\n") for event in events(request))
            writer.write(HEAD + body + chunk(""))  # the model is instant


async def serve(certificate: Path) -> None:
    server = await asyncio.start_server(converse, "127.0.0.1", 0, ssl=tls(certificate), backlog=256)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(serve(Path(sys.argv[1])))
