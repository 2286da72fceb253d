"""A server built on the `mcp` package, as the other end of the newest protocol version."""

import sys

from summonr import McpServer
from summonr.testing import call
from tests.extend.mcp.support import Seen

MODERN = """
from mcp.server import MCPServer
import json, sys
if sys.argv[1:]:  # The first process plays a server that knows no `initialize`.
    import os
    if not os.path.exists(sys.argv[1]):
        open(sys.argv[1], "w").close()
        error = {"code": -32601, "message": "Method not found"}
        reply = {"jsonrpc": "2.0", "id": json.loads(input())["id"], "error": error}
        print(json.dumps(reply), flush=True)
        sys.exit(sys.stdin.read())
from mcp.server.mcpserver import Context
server = MCPServer("modern")
@server.tool()
def version(context: Context) -> str:
    return context.protocol_version
server.run()
"""


def test_a_server_that_refuses_the_handshake_is_spoken_to_in_2026_07_28(tmp_path):
    server = McpServer("m", [sys.executable, "-c", MODERN, tmp_path / "refused"])
    assert Seen(call("m__version"), tools=[server]).outputs == ["2026-07-28"]
