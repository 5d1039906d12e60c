"""The server behind `purra mcp`. It needs the `mcp` extra."""

from purra_interaction.extras import needing

with needing("mcp", "The MCP server"):
    import mcp.server  # noqa: F401
