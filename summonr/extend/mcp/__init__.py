"""MCP servers. The `mcp` package is imported only when one has to start."""

from summonr.extend.mcp.extension import McpServer, Status, load
from summonr.extend.mcp.manage import add, approve, connect, get, remove, sign_in, statuses

__all__ = [
    "McpServer",
    "Status",
    "add",
    "approve",
    "connect",
    "get",
    "load",
    "remove",
    "sign_in",
    "statuses",
]
