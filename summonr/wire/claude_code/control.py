"""Answers what Claude Code asks of its host: permissions, and the methods of an MCP server."""

from collections.abc import Callable, Sequence

from summonr import __version__
from summonr.messages import Message, ToolSpec
from summonr.wire.claude_code.content import TOOL_PREFIX, tool_result
from summonr.wire.claude_code.program import SERVER
from summonr.wire.codec import Json

# Its ceiling. Past its default, it hands the model a file to read with a tool that is off.
_TOOL_META = {"anthropic/maxResultSizeChars": 500_000}


class Control:
    def __init__(self, send: Callable[[Json], None], tools: Sequence[ToolSpec]) -> None:
        self._send = send
        self._tools = {TOOL_PREFIX + tool.name: tool for tool in tools}
        self._results: dict[str, Message] = {}
        self.waiting: dict[str, Json] = {}
        """The requests for calls that have no result yet, by the id that the model gave."""

    def offers(self, name: str) -> bool:
        return name in self._tools

    def take(self, line: Json) -> None:
        match line["request"]:
            case {"subtype": "can_use_tool", "tool_name": name, "input": arguments}:
                # Allowing only routes the call here, where summonr's own policy judges it.
                allow = {"behavior": "allow", "updatedInput": arguments}
                deny = {"behavior": "deny", "message": f"{name} is not available here."}
                self._respond(line, response=allow if self.offers(name) else deny)
            case {"subtype": "mcp_message", "message": {"method": "tools/call", "params": params}}:
                self.waiting[params["_meta"]["claudecode/toolUseId"]] = line
                self.deliver({})
            case {"subtype": "mcp_message", "message": message}:
                self._respond_mcp(line, self._serve(message))
            case other:
                self._respond(line, "error", error=f"{other['subtype']} is not supported.")

    def deliver(self, results: dict[str, Message]) -> None:
        """It asks for one call at a time, so most results are here before it asks for them."""
        self._results |= results
        for key in self.waiting.keys() & self._results.keys():
            result = tool_result(self._results.pop(key))
            self._respond_mcp(self.waiting.pop(key), {"result": result})

    def _serve(self, message: Json) -> Json:
        method = message.get("method", "")
        if method == "initialize":
            version = message["params"]["protocolVersion"]
            about = {"serverInfo": {"name": SERVER, "version": __version__}}
            return {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, **about}}
        if method == "tools/list":
            return {"result": {"tools": [_listed(tool) for tool in self._tools.values()]}}
        if method == "ping" or "id" not in message:
            return {"result": {}}
        return {"error": {"code": -32601, "message": "Method not found"}}

    def _respond_mcp(self, line: Json, outcome: Json) -> None:
        head = {"jsonrpc": "2.0", "id": line["request"]["message"].get("id", 0)}
        self._respond(line, response={"mcp_response": head | outcome})

    def _respond(self, line: Json, subtype: str = "success", **fields: object) -> None:
        response = {"subtype": subtype, "request_id": line["request_id"], **fields}
        self._send({"type": "control_response", "response": response})


def _listed(tool: ToolSpec) -> Json:
    described = {"name": tool.name, "description": tool.description}
    return described | {"inputSchema": tool.parameters, "_meta": _TOOL_META}
