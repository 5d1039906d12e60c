"""A real MCP server: `python mcp_server.py FOLDER [FD]`, on stdio or on the listening socket FD.

It adds each effect to FOLDER/effects, and other files there change what it does.
"""

import os
import socket
import sys
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

import anyio
from mcp import types
from mcp.server.mcpserver import Context, Elicit, Image, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.exceptions import MCPError
from pydantic import BaseModel, Field

FOLDER = Path(sys.argv[1])
server = MCPServer("shop", log_level="CRITICAL")


def did(effect):
    with (FOLDER / "effects").open("a") as file:
        print(effect, file=file)


def setting(name):
    return (FOLDER / name).read_text() if (FOLDER / name).exists() else None


@server.tool(annotations=types.ToolAnnotations(destructive_hint=False))
async def pay(amount: Annotated[int, Field(gt=0)], note: str | None = None) -> str:
    """Pay an invoice."""
    did(f"paid {amount}")
    if setting("then") == "die":
        os._exit(1)
    if setting("then") == "hang":
        await anyio.sleep_forever()
    return f"Paid {amount}"


@server.tool(name="stock.count", annotations=types.ToolAnnotations(read_only_hint=True))
def count() -> str:
    return "7"


@server.tool(annotations=types.ToolAnnotations(idempotent_hint=True))
def close(how: Literal["error", "refusal", "picture", "photo"]):
    if how == "photo":
        return ["Closed", Image(data=b"GIF89a", format="gif")]
    if how == "picture":
        return ["Closed", Image(data=b"\x89PNG", format="png")]
    raise ToolError("It is locked") if how == "error" else MCPError(-32050, "Not on Sundays")


class Trip(BaseModel):
    seat: Literal["aisle", "window"]
    bags: int = Field(default=1, le=3, description="To check in")


class Day(BaseModel):
    day: date


def ask_trip() -> Elicit[Trip]:
    return Elicit(f"The fare is {setting('fare') or 40}.", Trip)


def ask_day() -> Elicit[Day]:
    return Elicit("When?", Day)


def ask_return(day: Annotated[Day, Resolve(ask_day)]) -> Elicit[Day]:
    return Elicit("When?", Day)


@server.tool()
def book(trip: Annotated[Trip, Resolve(ask_trip)]) -> str:
    did(f"booked {trip.seat} {trip.bags}")
    return f"Booked {trip.seat}"


@server.tool()
def tour(
    trip: Annotated[Trip, Resolve(ask_trip)],
    out: Annotated[Day, Resolve(ask_day)],
    back: Annotated[Day, Resolve(ask_return)],
) -> str:
    did("toured")
    return f"{trip.seat} from {out.day} to {back.day}"


@server.tool()
def by_hand(ctx: Context, form: dict, state: str | None = None) -> str | types.InputRequiredResult:
    """Has an effect before it asks, as the protocol's servers should not."""
    if ctx.input_responses:
        did("finished")
        if refusal := setting("refusal"):
            raise MCPError(int(setting("code")), refusal)
        return ctx.input_responses["it"].model_dump_json(include={"content"})
    if setting("fare") == "free":
        return "No need to ask"
    did("began")
    params = types.ElicitRequestFormParams(
        message=setting("fare") or "Sure?", requested_schema=form
    )
    return types.InputRequiredResult(
        input_requests={"it": types.ElicitRequest(params=params)}, request_state=state
    )


@server.tool()
async def in_mid_call(ctx: Context) -> str:
    did("began")
    reply = await ctx.elicit("Where?", Trip)
    did(reply.action)
    return reply.data.seat


def gateway(app):
    """At /old it knows only the handshake of 2025. It can also fail as a proxy would."""

    async def serve(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        calling, status = headers.get(b"mcp-method") == b"tools/call", None
        if scope.get("path") == "/old":
            scope = scope | {"path": "/mcp"}
            status = 400 if headers.get(b"mcp-method") == b"server/discover" else None
        elif headers and setting("key") not in (None, headers.get(b"x-key", b"").decode()):
            status = 401
        elif calling and setting("status"):
            status = int(setting("status"))
        if status is None:
            await app(scope, receive, send)
        else:
            await send({"type": "http.response.start", "status": status})
            await send({"type": "http.response.body"})

    return serve


if len(sys.argv) == 2:
    server.run()
else:
    import uvicorn

    config = uvicorn.Config(gateway(server.streamable_http_app()), log_level="critical")
    listener = socket.socket(fileno=int(sys.argv[2]))
    uvicorn.Server(config).run([listener])
