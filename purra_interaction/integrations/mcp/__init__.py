"""An MCP server's tools as an agent's own, over stdio or HTTP."""

from purra_interaction._pickles import publish
from purra_interaction.extras import needing

with needing("mcp", "McpServer"):
    from purra_interaction.integrations.mcp.connection import McpUnavailable
    from purra_interaction.integrations.mcp.server import McpServer

__all__ = ["McpServer", "McpUnavailable"]
publish(__name__, McpServer, McpUnavailable)
