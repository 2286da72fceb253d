"""Where servers are defined: the config, plugins, other agents' configs and the project."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import Struct

from summonr.config import Config, expect, read_toml
from summonr.errors import ConfigError
from summonr.extend.mcp.table import Table

if TYPE_CHECKING:
    from summonr.extend.plugins import Plugin

Json = dict[str, Any]
PROJECT_FILE = ".mcp.json"
_SHARED_KEYS = ("command", "args", "env", "cwd", "type", "url", "headers")


class Definition(Struct, frozen=True):
    name: str
    table: Table
    source: str
    """A file's path, or `plugin NAME`."""
    project: tuple[str, Table] | None = None
    """For a project's server, what an approval is bound to: the workspace and its own table."""
    held: Literal["", "off", "waiting"] = ""


def definitions(
    config: Config, workspace: Path, plugins: Sequence[Plugin], warn: Callable[[str], None]
) -> list[Definition]:
    """Every server, by name. The project comes last, so it cannot take over a name in use."""
    own = config.table("mcp", dict[str, Table])
    found = {
        name: Definition(name, table.checked(f"{config.file}: [mcp.{name}]"), str(config.file))
        for name, table in own.items()
        if table.command or table.url
    }
    for each in _Reader(config, workspace, warn).others(plugins):
        table = each.table.under(own[each.name]) if each.name in own else each.table
        found.setdefault(each.name, msgspec.structs.replace(each, table=table))
    return [
        msgspec.structs.replace(each, held=_held(each, config, workspace))
        for _, each in sorted(found.items())
    ]


def approve_definition(each: Definition, config: Config, workspace: Path) -> None:
    from summonr.config import trust

    _is_first(each, config)
    trust.approve(config, workspace, "mcp", each.name, each.project)


def _held(each: Definition, config: Config, workspace: Path) -> Literal["", "off", "waiting"]:
    if each.table.enabled is False:
        return "off"
    if each.project is None:
        return ""
    if not each.table.enabled:
        return "waiting"
    from summonr.config import trust

    approved = trust.is_approved(config, workspace, "mcp", each.name, each.project)
    return "" if approved or _is_first(each, config) else "waiting"


def _is_first(each: Definition, config: Config) -> bool:
    """`enabled = true` holds in every workspace, so what it approves is filed under the home."""
    from summonr.config import trust

    return trust.approve_first(config, config.home, "mcp", each.name, each.project)


class _Reader:
    """Reads the files of others. A bad file or entry is named and left out."""

    def __init__(self, config: Config, workspace: Path, warn: Callable[[str], None]) -> None:
        self.config, self.workspace, self.warn = config, workspace, warn

    def others(self, plugins: Sequence[Plugin]) -> Iterator[Definition]:
        for plugin in plugins:
            yield from self._servers(f"plugin {plugin.name}", plugin.mcp, dict)
        if self.config.import_mcp:
            file = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
            yield from self._file(file, self._claude_servers, _from_claude)
            file = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex", "config.toml")
            yield from self._file(file, lambda f: read_toml(f).get("mcp_servers", {}), _from_codex)
        if self.config.trust:
            for each in self._file(self.workspace / PROJECT_FILE, _project_servers, _from_claude):
                yield msgspec.structs.replace(
                    each, project=(ascii(str(self.workspace)), each.table)
                )

    def _file(
        self, file: Path, read: Callable[[Path], object], convert: Callable[[Json], Json]
    ) -> Iterator[Definition]:
        try:
            entries = expect("the list of servers", read(file), Json) if file.is_file() else {}
        except (ConfigError, OSError, ValueError, RecursionError) as error:
            reason = "It is not UTF-8 text." if isinstance(error, UnicodeError) else error
            self.warn(f"The MCP servers of {file} are left out. {reason}")
        else:
            yield from self._servers(str(file), entries, convert)

    def _servers(
        self, source: str, entries: Json, convert: Callable[[Json], Json]
    ) -> Iterator[Definition]:
        for name, entry in entries.items():
            try:
                table = expect(name, convert(expect(name, entry, Json)), Table)
                yield Definition(name, table.checked("It"), source)
            except ConfigError as error:
                self.warn(f"The MCP server {name} of {source} is left out. {error}")

    def _claude_servers(self, file: Path) -> Json:
        data = _read_json(file)
        projects = expect("projects", data.get("projects", {}), dict[str, Json])
        scopes = (data, projects.get(str(self.workspace), {}))
        user, local = (expect("mcpServers", s.get("mcpServers", {}), Json) for s in scopes)
        return dict(user | local)


def _read_json(file: Path) -> Json:
    text = file.read_text("utf-8-sig").strip() or "{}"
    try:
        return msgspec.json.decode(text, type=Json)
    except msgspec.ValidationError:
        raise ConfigError("It must hold a JSON object.") from None
    except msgspec.DecodeError as error:
        raise ConfigError(f"It is not valid JSON: {_located(text) or error}.") from None


def _located(text: str) -> ValueError | None:
    """The standard library's complaint, which names the line."""
    import json

    try:
        json.loads(text)
    except ValueError as error:
        return error
    return None


def _project_servers(file: Path) -> object:
    data = _read_json(file)
    return data.get("mcpServers", data)


def _from_claude(entry: Json) -> Json:
    table = {key: entry[key] for key in _SHARED_KEYS if entry.get(key) is not None}
    if isinstance(env := table.get("env"), dict):
        table["env"] = {name: _as_text(value) for name, value in env.items()}
    return table


def _from_codex(entry: Json) -> Json:
    named = expect("env_http_headers", entry.get("env_http_headers", {}), dict[str, str])
    headers = expect("http_headers", entry.get("http_headers", {}), Json)
    headers |= {header: f"${{{variable}}}" for header, variable in named.items()}
    if variable := entry.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{variable}}}"
    return _from_claude(entry) | {
        "headers": headers,
        "enabled": entry.get("enabled"),
        "tools": entry.get("enabled_tools"),
        "timeout_secs": entry.get("tool_timeout_sec"),
    }


def _as_text(value: object) -> object:
    return msgspec.json.encode(value).decode() if isinstance(value, int | float) else value
