"""Where a server is, which of its tools to take, and how far to trust them."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any

from mcp import types

from purra_interaction.base.json_schema import schema_flaw
from purra_interaction.base.log import log
from purra_interaction.base.times import Duration, seconds
from purra_interaction.concurrency.sync import Blocking, blocking
from purra_interaction.errors import InvalidArgument
from purra_interaction.integrations.mcp.addresses import Address, Endpoint, Program
from purra_interaction.integrations.mcp.connection import Connection, connected
from purra_interaction.integrations.mcp.listing import Listing
from purra_interaction.integrations.mcp.tool import McpTool, safe_name
from purra_interaction.runtime.tools.policy import Policy
from purra_interaction.runtime.tools.tool import Tool


class McpServer:
    """An MCP server. It holds no connection: each call opens its own, in any process or loop.

    Args:
        target: The URL of a Streamable HTTP endpoint, or a command as a list of words.
        headers: For a URL: sent with each request, and never stored.
        env: For a command: variables beyond HOME, LOGNAME, PATH, SHELL, TERM and USER.
        cwd: For a command: where it runs.
        connect_timeout: For starting or reaching the server, and listing its tools.
    """

    def __init__(
        self,
        target: str | Sequence[str | os.PathLike[str]],
        *,
        headers: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        connect_timeout: Duration = 30,
    ) -> None:
        _check_dicts(headers=headers, env=env)
        if (env or cwd) if isinstance(target, str) else headers:
            raise InvalidArgument("`headers` goes with a URL, and `env` and `cwd` with a command.")
        self._address: Address = (
            Endpoint(target, headers) if isinstance(target, str) else Program(target, env, cwd)
        )
        self._connect_timeout = seconds("connect_timeout", connect_timeout)

    def __repr__(self) -> str:
        return f"<McpServer {self._address.label}>"

    @property
    def sync(self) -> "SyncMcpServer":
        """The same method, blocking."""
        return SyncMcpServer(self)

    async def tools(
        self,
        *,
        only: Collection[str] | None = None,
        prefix: str = "",
        trust_annotations: bool = False,
        options: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> list[Tool]:
        """The server's tools as they are now. By default each is gated and not idempotent.

        Args:
            only: The names of the tools to take. By default, all.
            prefix: Put before each name, to keep two servers' tools apart.
            trust_annotations: Believe the server that a tool is read-only, or idempotent.
            options: From a tool's name to options of `@tool`, which override all else.

        Raises:
            McpUnavailable: The server could not be started or reached.
        """
        if isinstance(only, str):
            raise InvalidArgument(f"`only` must be a list, such as [{only!r}].")
        if not isinstance(trust_annotations, bool):  # the string "false" would skip approvals
            raise InvalidArgument(
                f"`trust_annotations` must be True or False, not {trust_annotations!r}."
            )
        _check_dicts(options=options)
        options = options or {}

        async def listed(connection: Connection) -> Listing:
            return connection.listing

        listing = await connected(self._address, self._connect_timeout, listed)
        offered = [*listing.tools, *listing.malformed]
        for name in (*(only or ()), *options):
            if name not in offered:
                raise InvalidArgument(
                    f"The MCP server {self._address.label} has no tool {name!r}. "
                    f"Use one of: {', '.join(map(repr, offered))}."
                )
        wanted = [name for name in offered if only is None or name in only]
        unusable = dict(_unusable(listing, wanted, prefix))
        for name, why in unusable.items():
            problem = f"The tool {name!r} of the MCP server {self._address.label} cannot be used"
            if only is not None:
                raise InvalidArgument(f"{problem}: {why}. Take it out of `only`.")
            log.warning("%s, and is left out: %s", problem, why)
        return [
            McpTool(
                self._address,
                self._connect_timeout,
                theirs,
                prefix,
                _policy(theirs, trust_annotations, options.get(name, {})),
            )
            for name, theirs in listing.tools.items()
            if name in wanted and name not in unusable
        ]


class SyncMcpServer(Blocking):
    tools = blocking(McpServer.tools, shared=True)


def _unusable(listing: Listing, names: list[str], prefix: str) -> Iterator[tuple[str, str]]:
    """Each of these tools that cannot be offered to a model, and why."""
    uses = Counter(safe_name(prefix + name) for name in names)
    for name in names:
        theirs, ours = listing.tools.get(name), safe_name(prefix + name)
        if theirs is None:
            yield name, listing.malformed[name]
        elif flaw := schema_flaw(theirs.input_schema):
            yield name, f"its schema is not valid JSON Schema ({flaw})"
        elif theirs.execution and theirs.execution.task_support == "required":
            yield name, "it runs only as an MCP task, and those are not supported"
        elif not ours:
            yield name, "it has no name"
        elif uses[ours] > 1 and name != safe_name(name):
            yield name, f"it would be named {ours!r}, as another tool is"


def _check_dicts(**given: object) -> None:
    for name, value in given.items():
        if not isinstance(value, Mapping | None):  # it is not quoted, since it may hold a key
            raise InvalidArgument(f"`{name}` must be a dict, not a {type(value).__name__}.")


def _policy(theirs: types.Tool, trusted: bool, options: Mapping[str, Any]) -> Policy:
    known = [field.name for field in fields(Policy)]
    if not isinstance(options, Mapping) or options.keys() - known:
        raise InvalidArgument(
            f"The options of {theirs.name!r} must be a dict with any of: {', '.join(known)}."
        )
    hints = (theirs.annotations if trusted else None) or types.ToolAnnotations()
    defaults = {
        # Not `destructive_hint`: sending a payment or a letter destroys nothing.
        "risk": "low" if hints.read_only_hint else "high",
        "idempotent": bool(hints.read_only_hint or hints.idempotent_hint),
        "timeout": 300,
    }
    return Policy(**{**defaults, **options})
