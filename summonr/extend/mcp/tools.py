"""What the model sees: an alias for each tool, and one `mcp` tool in front of large servers."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from summonr.config import suggest
from summonr.errors import ToolError
from summonr.messages import ToolSpec
from summonr.tools.context import ToolContext
from summonr.tools.tool import Arguments, Tool

if TYPE_CHECKING:
    from summonr.engine.conversation import Conversation

_FRONT = "mcp"
_NAME_CHARS = 64  # The most that every provider takes.
_PARAMETERS = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "description": "Tool names or keywords, to get schemas"},
        "tool": {"type": "string", "description": "The tool to call"},
        "arguments": {"type": "object", "description": "Its arguments"},
    },
}


def aliases(server: str, names: Sequence[str], taken: set[str]) -> dict[str, str]:
    """A valid and unused `server__tool` for each name. A name that is valid as it is keeps it."""
    found = {}
    for name in sorted(names, key=lambda name: (_clean(name) != name, name)):
        alias = re.sub(r"^(?=[\d-])", "_", _clean(f"{server}__{name}"))
        if len(alias) > _NAME_CHARS or alias in taken:
            digest = hashlib.sha256(f"{server}\0{name}".encode()).hexdigest()[:8]
            alias = f"{alias[: _NAME_CHARS - len(digest) - 1]}_{digest}"
        taken.add(alias)
        found[name] = alias
    return found


def offered(servers: Sequence[Sequence[Tool]], conversation: Conversation) -> list[Tool]:
    """The tools of each small server, and the `mcp` tool for those of the others."""
    policy, prefix = conversation.site.policy, conversation.session.prefix
    promised = {spec.name for spec in prefix.tools} if prefix else set()
    direct: list[Tool] = []
    shown: list[Tool] = []
    for tools in servers:
        allowed = [tool for tool in tools if policy.offers(tool.name, tool.read_only)]
        is_small = schema_bytes(allowed) <= conversation.config.limit.mcp_schema_bytes
        # A resumed session keeps its aliases, even if the server has grown since.
        if is_small or any(tool.name in promised for tool in tools):
            direct += tools
        else:
            shown += allowed
    if (shown or _FRONT in promised) and policy.offers(_FRONT, True):
        direct.append(_Front(shown, [tool for tools in servers for tool in tools]).tool())
    return direct


def schema_bytes(tools: Sequence[Tool]) -> int:
    return sum(len(msgspec.json.encode(tool.spec)) for tool in tools)


def _clean(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


class _Front:
    """The `mcp` tool. A call to one that is not `shown` still reaches the policy's refusal."""

    def __init__(self, shown: Sequence[Tool], every: Sequence[Tool]) -> None:
        self._shown = {tool.name: tool for tool in shown}
        self._all = {tool.name: tool for tool in every}

    def tool(self) -> Tool:
        description = (
            "Use a tool of an MCP server. Get its schema with `query` first, then call it with "
            f"`tool` and `arguments`. The tools: {', '.join(self._shown)}"
        )
        spec = ToolSpec(_FRONT, description, _PARAMETERS)
        return Tool(
            spec=spec,
            invoke=self._look_up,
            read_only=True,
            behind=self._behind,
            fronted=tuple(self._all),
        )

    def _behind(self, arguments: Arguments) -> tuple[Tool, Arguments] | None:
        if not (name := arguments.get("tool")):
            return None
        tool = self._find(str(name))
        own = tool.spec.parameters.get("properties") or {}
        beside = {
            key: value
            for key, value in arguments.items()
            if key not in _PARAMETERS["properties"] or (key == "query" and key in own and value)
        }
        return tool, beside | _as_object(arguments.get("arguments") or {})

    def _find(self, name: str) -> Tool:
        if tool := self._all.get(name):
            return tool
        short = [tool for alias, tool in self._shown.items() if alias.endswith(f"__{_clean(name)}")]
        if len(short) != 1:
            near = suggest(name, self._shown)
            raise ToolError(f"No single MCP tool is named '{name}'.{near} Look it up with `query`.")
        return short[0]

    async def _look_up(self, context: ToolContext, arguments: Arguments) -> str:
        words = set(re.findall(r"[\w-]+", str(arguments.get("query") or "").lower()))
        if not words:
            raise ToolError("Give `query` to look tools up, or `tool` to call one.")
        scores = {name: _score(tool.spec, words) for name, tool in self._shown.items()}
        hits = sorted((name for name in scores if scores[name]), key=lambda name: -scores[name])
        most = context.site.config.limit.mcp_query_tools
        lines = [msgspec.json.encode(self._shown[name].spec).decode() for name in hits[:most]]
        if len(hits) > most:
            lines.append(f"Also matching: {', '.join(hits[most:])}")
        return "\n".join(lines) or "No tool matches. Query one of the names that `mcp` lists."


def _score(spec: ToolSpec, words: set[str]) -> int:
    name, description = spec.name.lower(), spec.description.lower()
    is_named = not words.isdisjoint([name, name.partition("__")[2]])
    return 100 * is_named + sum(3 * (word in name) + (word in description) for word in words)


def _as_object(arguments: object) -> dict[str, Any]:
    try:
        value = msgspec.json.decode(arguments) if isinstance(arguments, str) else arguments
    except (msgspec.DecodeError, RecursionError):
        value = None
    if not isinstance(value, Mapping):
        raise ToolError("Nothing ran: `arguments` must be a JSON object.")
    return dict(value)
