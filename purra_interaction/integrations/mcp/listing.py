"""Reading a server's list of tools, so that one bad entry does not cost the others."""

from typing import Any

from mcp import Client, types
from mcp.shared.exceptions import MCPError
from mcp.types.methods import validate_server_result
from pydantic import ValidationError

from purra_interaction.base.jsontext import Json


class Listing:
    def __init__(self) -> None:
        self.tools: dict[str, types.Tool] = {}
        self.malformed: dict[str, str] = {}  # from a tool's name to what is wrong
        self._version = ""

    async def read(self, client: Client) -> None:
        self._version = client.protocol_version
        cursor, followed = None, set()
        while True:
            known = len(self.tools)
            try:
                page = await client.list_tools(cursor=cursor)
            except MCPError as error:
                if cursor == "" and error.code == types.INVALID_PARAMS:  # it meant "no more"
                    return
                raise
            self.tools |= {tool.name: tool for tool in page.tools}
            cursor = page.next_cursor
            if cursor is None or (cursor in followed and len(self.tools) == known):
                return
            followed.add(cursor)

    async def set_aside_malformed(self, message: Any, call_next: Any) -> Any:
        """Middleware for the client, which would refuse a whole page for one entry."""
        page = await call_next(message)
        if message.method != "tools/list" or not isinstance(page.get("tools"), list):
            return page
        validate_server_result("tools/list", self._version, page | {"tools": []})
        return page | {"tools": [tool for tool in page["tools"] if self._admit(tool, page)]}

    def _admit(self, tool: Any, page: Json) -> bool:
        try:
            validate_server_result("tools/list", self._version, page | {"tools": [tool]})
        except ValidationError as error:
            fault = error.errors()[0]
            name = tool.get("name") if isinstance(tool, dict) else None
            place = ".".join(map(str, fault["loc"][2:]))
            self.malformed[str(name)] = f"its entry breaks the protocol ({place}: {fault['msg']})"
            return False
        return True
