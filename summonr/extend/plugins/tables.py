"""A plugin's hooks and servers, turned from Claude Code's shapes into those of `config.toml`."""

import shlex
from collections.abc import Callable
from typing import Any

from msgspec import Struct, field

from summonr.config import expect
from summonr.extend.plugins.layout import Json, Layout

_EVENTS = {
    "PreToolUse": "pre_tool",
    "PostToolUse": "post_tool",
    "PreCompact": "compact",
    "Stop": "stop",
    "SessionStart": "session_start",
    "UserPromptSubmit": "user_prompt",
    "SessionEnd": "session_end",
}
_MCP_KEYS = ("command", "args", "env", "cwd", "type", "url", "headers")


class _Handler(Struct):
    type: str = "command"
    command: str = ""
    args: list[str] | None = None
    timeout: float | None = None
    only_if: str | None = field(default=None, name="if")
    detached: bool = field(default=False, name="async")


class _Group(Struct):
    hooks: list[_Handler]
    matcher: str | None = None


class _LanguageServer(Struct, rename="camel"):
    command: str
    extension_to_language: dict[str, str]
    args: list[str] = []
    env: dict[str, str] = {}
    initialization_options: Any = None
    settings: Json | None = None
    startup_timeout: float | None = None
    diagnostics: bool = True


def hooks(layout: Layout, expand: Callable[[str], str]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    named = layout.manifest.hooks
    for file, events in layout.tables("hooks", named, "hooks/hooks.json", "hooks.json"):
        for event, groups in events.items():
            if event in _EVENTS:
                for group in expect(f"{event} in {file}", groups, list[_Group]):
                    found.setdefault(_EVENTS[event], []).extend(_group(layout, group, expand))
            elif isinstance(groups, list):
                layout.skipped.append(f"{event} hooks")
    for key, value in layout.toml("hooks").items():
        found.setdefault(key, []).extend(value if isinstance(value, list) else [value])
    return {key: value for key, value in found.items() if value}


def _group(layout: Layout, group: _Group, expand: Callable[[str], str]) -> list[Json]:
    tables = []
    for handler in group.hooks:
        if handler.type != "command":
            layout.skipped.append(f"hooks of type {handler.type}")
            continue
        command = handler.command
        if handler.args is not None:  # No shell reads this form, so none expands its variables.
            command = shlex.join(map(expand, [command, *handler.args]))
        if handler.detached:  # Claude Code does not wait for its verdict.
            command = f"(\n{command}\n) >/dev/null 2>&1 || true"
        options = {"matcher": group.matcher, "timeout": handler.timeout, "if": handler.only_if}
        tables.append({"command": command, "dialect": "claude"} | _given(options))
    return tables


def mcp(layout: Layout) -> dict[str, Json]:
    found = {}
    for file, servers in layout.tables("mcpServers", layout.manifest.mcp_servers, ".mcp.json"):
        for name, server in _servers(file, servers, Json):
            found[name] = {key: server[key] for key in _MCP_KEYS if key in server}
    return found | dict(_servers(layout.root / "mcp.toml", layout.toml("mcp"), Json))


def lsp(layout: Layout) -> dict[str, Json]:
    found = {}
    for file, servers in layout.tables("lspServers", layout.manifest.lsp_servers, ".lsp.json"):
        for name, server in _servers(file, servers, _LanguageServer):
            found[name] = {
                "command": [server.command, *server.args],
                "extensions": server.extension_to_language,
                "env": server.env,
                "options": server.initialization_options,
                "settings": server.settings or {},
                "after_edit": server.diagnostics,
                "timeout_secs": server.startup_timeout / 1000 if server.startup_timeout else None,
            }
    return found


def _servers(file: object, servers: Json, shape: Any) -> list[tuple[str, Any]]:
    named = [name for name in servers if name != "$schema"]
    return [(name, expect(f"'{name}' in {file}", servers[name], shape)) for name in named]


def _given(options: Json) -> Json:
    return {key: value for key, value in options.items() if value}
