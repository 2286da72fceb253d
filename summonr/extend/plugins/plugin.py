"""`Plugin`: what one plugin folder adds, with its variables filled in."""

import os
import re
from pathlib import Path

from summonr.config import Config, expect
from summonr.errors import ConfigError
from summonr.extend.json_file import Json
from summonr.extend.plugins import tables
from summonr.extend.plugins.layout import MANIFEST, Layout
from summonr.extend.variables import substituted
from summonr.ports import Extension

_NAME = re.compile(r"\w[\w.-]{0,63}", re.ASCII)
_USER_KEY = "user_config."


class Plugin(Extension):
    """A folder in Claude Code's plugin layout. Reading it runs nothing.

    `Agent(tools=[Plugin(path)])` loads it for that agent alone, from where it is.

    Args:
        path: The folder.
        name: Replaces the name from its manifest or its folder.
        config: Gives its data folder and its `user_config`. An agent supplies its own.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        name: str | None = None,
        config: Config | None = None,
    ) -> None:
        self.root = Path(os.path.abspath(os.path.expanduser(path)))
        if not os.path.isdir(self.root):
            raise ConfigError(f"{self.root} is not a folder. Name the folder of a plugin.")
        layout = Layout(self.root)
        manifest = layout.manifest
        self.name = _checked(name or manifest.name or self.root.name)
        self.version = str(manifest.version or "")
        self.description = manifest.description or ""
        self.identity = f"plugin {self.name} {self.version} {self.root}"

        config = config or Config()
        self.data = config.home.joinpath("plugin-data", self.name)
        """A folder for the plugin's own state, which outlasts a new install."""
        self.env = {
            "CLAUDE_PLUGIN_ROOT": str(self.root),
            "SUMMONR_PLUGIN_ROOT": str(self.root),
            "CLAUDE_PLUGIN_DATA": str(self.data),
        }
        self.user_keys: dict[str, list[str]] = {}
        """Each `${user_config.KEY}` that its servers use, under the table that sets it."""

        self.skills = layout.skills()
        self.commands = layout.documents("commands", manifest.commands)
        self.agents = layout.documents("agents", manifest.agents)
        self.bin = layout.bin()
        self.hooks = tables.hooks(layout, self.env)
        self.mcp = self._servers("mcp", tables.mcp(layout), config)
        self.lsp = self._servers("lsp", tables.lsp(layout), config)
        self.skipped = tuple(dict.fromkeys(layout.skipped))
        """What it has that summonr does not load."""

    def __repr__(self) -> str:
        return f"<Plugin {self.name} in {self.root}>"

    def adds(self) -> dict[str, list[str]]:
        """The names of what it adds, by kind. A hook is named by its event."""
        patterns = ("SKILL.md", "*/SKILL.md")
        found = {
            "skills": [f.parent.name for d in self.skills for p in patterns for f in d.glob(p)],
            "commands": _documents(self.commands),
            "agents": _documents(self.agents),
            "hooks": [event for event, hooks in self.hooks.items() for _ in hooks],
            "mcp": list(self.mcp),
            "lsp": list(self.lsp),
            "bin": [file.name for folder in self.bin for file in folder.glob("[!.]*")],
        }
        return {kind: sorted(names) for kind, names in found.items() if names}

    def _servers(self, kind: str, servers: dict[str, Json], config: Config) -> dict[str, Json]:
        filled = {}
        for server, table in servers.items():
            name = f"{self.name}-{server}"
            key = f"{kind}.{name}.user_config"
            given = getattr(config, kind).get(name, {}).get("user_config", {})
            values = expect(f"{key} in {config.file}", given, dict[str, str | int | float | bool])
            filled[name] = self._fill(table, key, table.get("user_config", {}) | values)
            if "command" in table:
                filled[name]["env"] = self.env | filled[name].get("env", {})
        return filled

    def _fill(self, server: Json, table: str, values: Json) -> Json:
        def look_up(name: str, default: str | None) -> str | None:
            if not name.startswith(_USER_KEY):
                return self.env.get(name)
            keys = self.user_keys.setdefault(table, [])
            if (key := name.removeprefix(_USER_KEY)) not in keys:
                keys.append(key)
            given = values.get(key, default or "")
            return str(given).lower() if isinstance(given, bool) else str(given)

        return dict(substituted(server, look_up))


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ConfigError(
            f"{name!r} cannot name a plugin. Set a name in {MANIFEST} with up to 64 letters, "
            "digits, dashes, underscores and dots."
        )
    return name


def _documents(places: tuple[Path, ...]) -> list[str]:
    return [
        f.stem for place in places for f in (place.rglob("*.md") if place.is_dir() else [place])
    ]
