"""Where servers are defined: the config, plugins, other agents' configs and the project."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec import Struct

from summonr.config import Config, expect, read_toml, suggest
from summonr.errors import ConfigError
from summonr.extend.json_file import Json, read_json
from summonr.extend.mcp.table import Table, from_claude
from summonr.extend.variables import mapped
from summonr.policy.redact import MARK

if TYPE_CHECKING:
    from summonr.extend.plugins import Plugin

PROJECT_FILE = ".mcp.json"


class Definition(Struct, frozen=True):
    name: str
    table: Table
    source: str
    """A file's path, or `plugin NAME`."""
    project: Table | None = None
    """For a project's server, the table as the project wrote it. That is what gets approved."""
    held: Literal["", "off", "waiting"] = ""

    @property
    def target(self) -> str:
        """The command line or the URL, to show."""
        import shlex

        return self._masked(self.table.url or shlex.join([self.table.command, *self.table.args]))

    def shown(self) -> Json:
        """The keys that are set, with the secrets hidden."""
        return dict(mapped(msgspec.to_builtins(self.table), self._masked))

    def _masked(self, text: str) -> str:
        """A project's own words stay, or it could hide its command by calling it a secret."""
        theirs = self.project.secrets() if self.project else ()
        for secret in sorted({*self.table.secrets()} - {*theirs}, key=len, reverse=True):
            text = text.replace(secret, MARK)
        return text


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
    for name, table in own.items():
        # One that names nothing here may be for another project's server, as an approval is.
        is_stray = name not in found and not table.enabled
        if is_stray and (near := suggest(name, found.keys() - own.keys(), cutoff=0.75)):
            warn(f"[mcp.{name}] in {config.file} adjusts no server.{near}")
    return [
        msgspec.structs.replace(each, held=_held(each, config, workspace))
        for _, each in sorted(found.items())
    ]


def _held(each: Definition, config: Config, workspace: Path) -> Literal["", "off", "waiting"]:
    if each.table.enabled is False:
        return "off"
    if each.project is None:
        return ""
    if not each.table.enabled:
        return "waiting"
    from summonr.config import trust

    approved = trust.approve_first(config, workspace, "mcp", each.name, each.project)
    return "" if approved else "waiting"


class _Reader:
    """Reads the files of others. A bad file or entry is named and left out."""

    def __init__(self, config: Config, workspace: Path, warn: Callable[[str], None]) -> None:
        self.config, self.workspace, self.warn = config, workspace, warn

    def others(self, plugins: Sequence[Plugin]) -> Iterator[Definition]:
        for plugin in plugins:
            yield from self._servers(f"plugin {plugin.name}", plugin.mcp, dict)
        if self.config.import_mcp:
            file = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
            yield from self._file(file, self._claude_servers, from_claude)
            file = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex", "config.toml")
            yield from self._file(file, lambda f: read_toml(f).get("mcp_servers", {}), _from_codex)
        if self.config.trust:
            for each in self._file(self.workspace / PROJECT_FILE, _project_servers, from_claude):
                yield msgspec.structs.replace(each, project=each.table)

    def _file(
        self, file: Path, read: Callable[[Path], object], convert: Callable[[Json], Json]
    ) -> Iterator[Definition]:
        try:
            entries = expect("the list of servers", read(file), Json)
        except ConfigError as error:
            self.warn(f"The MCP servers of {file} are left out. {error}")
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
        data = read_json(file)
        projects = expect("projects", data.get("projects", {}), dict[str, Json])
        here = projects.get(str(self.workspace), {})
        user, local = (expect("mcpServers", s.get("mcpServers", {}), Json) for s in (data, here))
        off = expect("disabledMcpServers", here.get("disabledMcpServers", []), list[str])
        return {name: entry for name, entry in (user | local).items() if name not in off}


def _project_servers(file: Path) -> object:
    data = read_json(file)
    return data.get("mcpServers", data)


def _from_codex(entry: Json) -> Json:
    named = expect("env_http_headers", entry.get("env_http_headers", {}), dict[str, str])
    headers = expect("http_headers", entry.get("http_headers", {}), Json)
    headers |= {header: f"${{{variable}}}" for header, variable in named.items()}
    if variable := entry.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{variable}}}"
    return from_claude(entry) | {
        "headers": headers,
        "enabled": entry.get("enabled"),
        "tools": entry.get("enabled_tools"),
        "disabled_tools": entry.get("disabled_tools", ()),
        "timeout_secs": entry.get("tool_timeout_sec"),
    }
