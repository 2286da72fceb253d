"""A plugin's hooks and servers, turned from Claude Code's shapes into those of `config.toml`."""

import shlex
from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

from summonr.config import expect, validate
from summonr.errors import ConfigError
from summonr.extend.claude_names import EVENTS
from summonr.extend.json_file import Json
from summonr.extend.plugins.layout import Layout
from summonr.extend.variables import PROJECT_DIR, filled

_EVENTS = {theirs: ours for ours, theirs in EVENTS.items()}


class _Handler(Struct):
    type: str = "command"
    command: str = ""
    args: list[str] | None = None
    timeout: float | None = None
    when: str | None = field(default=None, name="if")
    background: bool = field(default=False, name="async")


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


def hooks(layout: Layout, env: Mapping[str, str]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    named = layout.manifest.hooks
    for file, events in layout.tables("hooks", named, "hooks/hooks.json", "hooks.json"):
        for event, groups in events.items():
            if event in _EVENTS:
                for group in expect(f"{event} in {file}", groups, list[_Group]):
                    found.setdefault(_EVENTS[event], []).extend(_group(layout, group, env))
            elif isinstance(groups, list):
                layout.skipped.append(f"{event} hooks")
    for key, value in layout.toml("hooks").items():
        found.setdefault(key, []).extend(value if isinstance(value, list) else [value])
    if found:
        from summonr.extend.hooks import Hooks

        try:
            Hooks(**found)
        except ConfigError as error:
            raise ConfigError(f"{layout.root}: {error}") from None
    return {key: value for key, value in found.items() if value}


def _group(layout: Layout, group: _Group, env: Mapping[str, str]) -> list[Json]:
    tables = []
    for handler in group.hooks:
        if handler.type != "command":
            layout.skipped.append(f"hooks of type {handler.type}")
            continue
        if not handler.command.strip():
            raise ConfigError(f'{layout.root}: a hook has no "command". Give it one, or remove it.')
        options = {
            "matcher": group.matcher,
            "timeout": handler.timeout,
            "when": handler.when,
            "background": handler.background,
        }
        given = {key: value for key, value in options.items() if value}
        tables.append({"command": _command(handler, env), "dialect": "claude"} | given)
    return tables


def _command(handler: _Handler, env: Mapping[str, str]) -> str:
    if handler.args is not None:  # Every word is quoted, so each variable is let out of its quotes.
        command = shlex.join([handler.command, *handler.args])
        return str(filled(command, {name: f"'\"${name}\"'" for name in (*env, PROJECT_DIR)}))
    # Claude Code fills these in even between single quotes. A path that a shell would misread
    # is left to come from the environment.
    plain = {name: path for name, path in env.items() if path == shlex.quote(path)}
    return str(filled(handler.command, plain))


def mcp(layout: Layout) -> dict[str, Json]:
    found = {}
    for file, servers in layout.tables("mcpServers", layout.manifest.mcp_servers, ".mcp.json"):
        for name, server in _servers(file, servers, Json):
            try:
                found[name] = _mcp_table(server)
            except ConfigError as error:
                layout.skipped.append(f"the MCP server {name} ({str(error).rstrip('.')})")
    for name, table in layout.toml("mcp").items():
        from summonr.extend.mcp.table import Table

        file, key = layout.root / "mcp.toml", f"mcp.{name}"
        validate(table, Table, file, key).checked(f"{file}: [{key}]")
        found[name] = table
    return found


def _mcp_table(server: Json) -> Json:
    from summonr.extend.mcp.table import Table, from_claude

    table = from_claude(server)
    expect("it", table, Table).checked("it")
    return table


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
