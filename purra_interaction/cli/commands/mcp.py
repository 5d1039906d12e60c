"""The mcp command."""

import os
import re
from collections.abc import Sequence
from ipaddress import ip_address
from typing import TYPE_CHECKING, Annotated

import anyio
import typer

from purra_interaction.api.agent import Agent
from purra_interaction.api.run import spec_of
from purra_interaction.base import limits
from purra_interaction.base.sockets import listen
from purra_interaction.base.times import SECOND, seconds
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.options import Grace, person
from purra_interaction.cli.process.load_agent import load
from purra_interaction.cli.process.sign_in import given_token
from purra_interaction.cli.process.web_server import HOST
from purra_interaction.cli.process.worker import GRACE, WorkerProcess, grace_of, logging_to_stderr
from purra_interaction.domain.types.people import ALL_SCOPES
from purra_interaction.errors import InvalidArgument
from purra_interaction.presentation import parsing

if TYPE_CHECKING:
    from purra_interaction.mcp_server.transports import Http

_PORT = 8401


def mcp(
    cli: Invocation,
    app: Annotated[
        str | None,
        typer.Argument(metavar="APP", help="module:name or file.py:name, of an agent or a list."),
    ] = None,
    http: Annotated[
        bool, typer.Option("--http", help="Serve HTTP, not stdio. It needs PURRA_MCP_TOKEN.")
    ] = False,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen.")] = HOST,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")
    ] = _PORT,
    by: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whom the calls are for. Else the OS user.")
    ] = None,
    wait: Annotated[
        str, typer.Option(metavar="TIME", help="How long before a call says 'still waiting'.")
    ] = "45s",
    join_for: Annotated[
        str, typer.Option(metavar="TIME", help="How long an identical call gets the last result.")
    ] = "10m",
    grace: Grace = GRACE,
) -> None:
    """Offer ask_user and an app's tools to MCP clients.

    Questions and approvals go to the inbox. A call that is sent again joins the first, even after
    a restart.
    """
    from purra_interaction.mcp_server import offer
    from purra_interaction.mcp_server.calls import Settings
    from purra_interaction.mcp_server.service import McpService
    from purra_interaction.mcp_server.transports import Stdio

    requester, allowed = limits.check_name("--by", person(by)), grace_of(grace)
    waits = seconds("--wait", parsing.seconds("--wait", wait)) or 0
    joins = seconds("--join-for", parsing.age("--join-for", join_for)) or 0
    if not http and (host, port) != (HOST, _PORT):
        raise InvalidArgument("--host and --port are for HTTP. Add --http.")
    transport = _http(cli, host, port) if http else Stdio()
    cli.cleanup.enter_context(logging_to_stderr())  # it tells of tools that are left out
    found = _load(app) if app else ()
    if isinstance(found, Agent):
        spec, own = spec_of(found), found.store
        expires_in = None if spec.request_timeout is None else spec.request_timeout / SECOND
        tools = offer.by_name(spec.tools)
        settings = Settings(requester, waits, joins, spec.deps, expires_in)
    else:
        tools, own, settings = offer.by_name(found), None, Settings(requester, waits, joins)
    scope = own.scope if own and own.scope is not ALL_SCOPES else "default"
    store = cli.open(create=True, like=own, scope=scope)
    anyio.run(store.__aenter__)
    if not isinstance(transport, Stdio):
        _announce(cli, transport)
    service = McpService(store, tools, settings, transport, allowed)
    WorkerProcess(service, False, allowed).work(store)


def _load(app: str) -> Agent | Sequence[object]:
    found, advice = load(app)
    if not isinstance(found, Agent | list | tuple):
        raise InvalidArgument(
            f"{app} is of type {type(found).__name__}, not an Agent or a list of tools. {advice}"
        )
    if isinstance(found, Agent) and spec_of(found).approve_plans:
        raise InvalidArgument(
            f"{app} has approve_plans, but MCP clients submit no plans, so its tools would run "
            "without that approval. Name a list of tools, and gate each that needs it."
        )
    return found


def _http(cli: Invocation, host: str, port: int) -> "Http":
    from purra_interaction.mcp_server.transports import Http

    token = os.environ.get("PURRA_MCP_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]{16,}", token):
        raise InvalidArgument(
            "--http needs a token. Set PURRA_MCP_TOKEN to 16 or more ASCII characters with no "
            "spaces, as from `openssl rand -hex 24`."
        )
    if token == given_token():
        raise InvalidArgument(
            "PURRA_MCP_TOKEN is the same as PURRA_TOKEN, so a client could approve its own calls. "
            "Give it another value."
        )
    return Http(cli.cleanup.enter_context(listen(host, port)), token)


def _announce(cli: Invocation, transport: "Http") -> None:
    from purra_interaction.mcp_server.transports import PATH

    host, port = transport.listener.getsockname()[:2]
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}{PATH}"
    cli.show({"url": url}, lambda: [f"MCP server: {url}"])
    if not ip_address(host).is_loopback:
        cli.advise("Other machines can reach this, over plain HTTP. Put a TLS proxy before it.")
