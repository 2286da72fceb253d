"""MCP servers. The `mcp` package is imported only when one has to start.

`sources` finds each server's `table`. `extension` offers its `tools` from the cached `lists`. A
call goes through a `link`, which opens a `connection` over `stdio` or to a `remote` server.
"""

from summonr.extend.mcp.extension import McpServer, load
from summonr.extend.mcp.manage import add, approve, connect, get, remove, sign_in, statuses
from summonr.extend.mcp.status import Status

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
