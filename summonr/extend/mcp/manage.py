"""What `summonr mcp` does. By default, with the user's config and in the current folder."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from summonr import runtime
from summonr.config import Config, suggest, trust
from summonr.errors import ConfigError
from summonr.extend.mcp.extension import McpServer
from summonr.extend.mcp.link import Link, OpenUrl
from summonr.extend.mcp.lists import Cache
from summonr.extend.mcp.sources import PROJECT_FILE, Definition, definitions
from summonr.extend.mcp.status import Status
from summonr.extend.mcp.table import credential_name, make_table

Folder = str | os.PathLike[str] | None


def add(
    name: str,
    command: str | Sequence[str] = (),
    *,
    url: str = "",
    config: Config | None = None,
    workspace: Folder = None,
    open_url: OpenUrl | None = None,
    **table: Any,
) -> Status:
    """Write an `[mcp.NAME]` table and connect once. The table stays even if that fails."""
    from summonr.config.edit import edit_config

    data = msgspec.to_builtins(make_table(name, command, url, table))
    place = _Place(config, workspace)
    with edit_config(place.config) as document:
        servers = _servers_table(document)
        if {"command", "url"} & set(old := servers.get(name, {})):
            raise ConfigError(
                f"{place.config.file} already has a server named {name}. "
                f"To replace it, run `summonr mcp remove {name}` first."
            )
        servers[name] = data = (old.unwrap() if old else {}) | data
    return place.having(name, data).connect(name, open_url)


def remove(name: str, config: Config | None = None, workspace: Folder = None) -> None:
    """Delete the `[mcp.NAME]` table, with the server's cached lists and its sign-in."""
    from summonr.config.edit import edit_config

    place = _Place(config, workspace)
    with edit_config(place.config) as document:
        if name not in (servers := document.get("mcp", {})):
            source = place.find(name).source
            raise ConfigError(
                f"{name} comes from {source}. To turn it off, set enabled = false "
                f"under [mcp.{name}] in {place.config.file}."
            )
        del servers[name]
    with contextlib.suppress(ConfigError):  # A table that is broken, or names nothing, can go too.
        place.forget(place.find(name))


def approve(name: str, config: Config | None = None, workspace: Folder = None) -> Status:
    """Let the project's server run, as it is now defined in this workspace, and connect once."""
    from summonr.config.edit import edit_config

    place = _Place(config, workspace)
    if (definition := place.find(name)).project is None:
        raise ConfigError(
            f"{name} comes from {definition.source}. Only a server of {PROJECT_FILE} is approved."
        )
    trust.approve(place.config, place.root, "mcp", name, definition.project)
    with edit_config(place.config) as document:
        _servers_table(document).setdefault(name, {})["enabled"] = True
    return place.having(name, place.config.mcp.get(name, {}) | {"enabled": True}).connect(name)


def connect(name: str, config: Config | None = None, workspace: Folder = None) -> Status:
    """Start the server once, unless it is off or unapproved, and cache its lists."""
    return _Place(config, workspace).connect(name)


def sign_in(
    name: str, open_url: OpenUrl, config: Config | None = None, workspace: Folder = None
) -> Status:
    """`connect`, with `open_url` given a page to open if the server asks for a sign-in."""
    return _Place(config, workspace).connect(name, open_url)


def statuses(
    config: Config | None = None,
    workspace: Folder = None,
    *,
    refresh: bool = False,
    warn: Callable[[str], None] = lambda text: None,
) -> list[Status]:
    """Every server. Those with no tool list on record are asked for one; all, with `refresh`."""
    place = _Place(config, workspace)
    found = place.definitions(warn)
    place.relist([each for each in found if refresh or not place.has_lists(each)])
    return [place.status(each) for each in found]


def get(name: str, config: Config | None = None, workspace: Folder = None) -> dict[str, Any]:
    """A server's status, its table with secrets hidden, and its lists. It starts nothing."""
    place = _Place(config, workspace)
    definition = place.find(name)
    lists = Cache(definition, place.config, place.root).read()
    return msgspec.structs.asdict(place.status(definition)) | {
        "table": definition.shown(),
        "tool_names": [tool.name for tool in lists.tools] if lists else [],
        "prompts": [prompt.name for prompt in lists.prompts] if lists else [],
        "resources": list(lists.resources) if lists else [],
    }


def _servers_table(document: Any) -> Any:
    import tomlkit

    return document.setdefault("mcp", tomlkit.table(is_super_table=True))


class _Place:
    """The servers as they are seen from one workspace."""

    def __init__(self, config: Config | None, workspace: Folder) -> None:
        self.config = config or Config.load()
        self.root = Path(workspace or ".").expanduser().resolve()

    def having(self, name: str, table: dict[str, Any]) -> _Place:
        mcp = self.config.mcp | {name: table}
        return _Place(dataclasses.replace(self.config, mcp=mcp), self.root)

    def definitions(self, warn: Callable[[str], None]) -> list[Definition]:
        from summonr.extend.plugins import installed

        return definitions(self.config, self.root, installed(self.config), warn)

    def find(self, name: str) -> Definition:
        notes: list[str] = []
        found = {each.name: each for each in self.definitions(notes.append)}
        if name not in found:
            advice = suggest(name, found) or " See `summonr mcp list`."
            raise ConfigError("\n".join([f"There is no MCP server '{name}'.{advice}", *notes]))
        return found[name]

    def status(self, definition: Definition) -> Status:
        return McpServer.defined(definition, self.config, self.root).status()

    def has_lists(self, definition: Definition) -> bool:
        lists = Cache(definition, self.config, self.root).read()
        return bool(lists and not lists.error)

    def connect(self, name: str, open_url: OpenUrl | None = None) -> Status:
        self.relist([definition := self.find(name)], open_url)
        return self.status(definition)

    def relist(self, found: Sequence[Definition], open_url: OpenUrl | None = None) -> None:
        links = [Link(each, self.config, self.root, open_url) for each in found if not each.held]

        async def side_by_side() -> None:
            await asyncio.gather(*(link.relist() for link in links))
            await asyncio.gather(*(link.server.aclose() for link in links))

        if links:
            runtime.run_sync(side_by_side())

    def forget(self, definition: Definition) -> None:
        from summonr.endpoint.auth import store

        Cache(definition, self.config, self.root).delete()
        if definition.table.url:
            name = credential_name(definition.table.expanded(self.root).url)
            store.change(self.config, name, lambda entry: store.Entry())
