"""Where a plugin keeps its parts: the standard places, and those that its manifest names."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from summonr.config import expect, read_toml
from summonr.config.validate import reading
from summonr.errors import ConfigError
from summonr.extend.json_file import Json, read_json

MANIFEST = ".claude-plugin/plugin.json"
_MARKETPLACE = ".claude-plugin/marketplace.json"
# Each folder that is not loaded, and the manifest's key for the same thing.
_UNLOADED = {
    "monitors": "monitors",
    "output-styles": "outputStyles",
    "workflows": "workflows",
    "themes": "themes",
}
_Paths = str | list[str] | None
_Tables = str | Json | list[str | Json] | None


class Manifest(Struct, rename="camel"):
    name: str | None = None
    version: Any = None
    description: str | None = None
    skills: _Paths = None
    commands: _Paths | Json = None
    agents: _Paths = None
    hooks: _Tables = None
    mcp_servers: _Tables = None
    lsp_servers: _Tables = None


class Layout:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.skipped: list[str] = []
        """What the plugin has that summonr does not load, in words for the user."""
        self._top = _names_in(root)
        manifest = self._existing(MANIFEST)
        self.borrowed = {} if manifest else _from_marketplace(root)
        """Stands in for a missing manifest."""
        fields = read_json(*manifest) if manifest else self.borrowed
        self.manifest: Manifest = expect(f"{root}/{MANIFEST}", fields, Manifest)
        self._note_unloaded(fields)

    def skills(self) -> tuple[Path, ...]:
        """The manifest adds to `skills/`. With neither, the plugin may itself be one skill."""
        found = self._existing("skills") + self._named(self.manifest.skills)
        if not found and self._existing("SKILL.md"):
            return (self.root,)
        return tuple(dict.fromkeys(p.parent if p.name == "SKILL.md" else p for p in found))

    def documents(self, default: str, named: _Paths | Json) -> tuple[Path, ...]:
        """The places of commands or agents. Those in the manifest replace the standard one."""
        if isinstance(named, dict):
            self.skipped.append(f"{default} defined inside plugin.json")
            named = None
        return self._existing(default) if named is None else self._named(named)

    def bin(self) -> tuple[Path, ...]:
        return tuple(path for path in self._existing("bin") if path.is_dir())

    def tables(self, key: str, named: _Tables, *defaults: str) -> Iterator[tuple[Path, Json]]:
        """The JSON objects of one kind, each with its file. A file may wrap its own in `key`."""
        seen = set(files := self._existing(*defaults))
        sources: list[Path | Json] = list(files)
        for item in _as_list(named):
            if isinstance(item, dict):
                sources.append(item)
            elif item.endswith((".mcpb", ".dxt")):
                self.skipped.append(f"the bundle {item}")
            elif fresh := set(self._named(item)) - seen:
                seen |= fresh
                sources += fresh
        for source in sources:
            file = source if isinstance(source, Path) else self.root / MANIFEST
            table = read_json(source) if isinstance(source, Path) else source
            yield file, expect(f"{key} in {file}", table.get(key, table), Json)

    def toml(self, key: str) -> Json:
        """The table `key` of config.toml, from `key.toml`."""
        if not (files := self._existing(f"{key}.toml")):
            return {}
        (file,) = files
        data = read_toml(file)
        for stray in data.keys() - {key}:
            raise ConfigError(f"{file}: unknown key '{stray}'. Put its settings under '{key}'.")
        table: Json = expect(f"{key} in {file}", data.get(key, {}), Json)
        return table

    def _note_unloaded(self, fields: Json) -> None:
        if isinstance(more := fields.get("experimental"), dict):
            fields = fields | more
        for folder, key in _UNLOADED.items():
            if fields.get(key) or folder in self._top:
                self.skipped.append(f"{folder}/")
        self.skipped += [key for key in ("userConfig", "channels") if fields.get(key)]
        if fields.get("dependencies"):
            self.skipped.append("dependencies (install each one yourself)")

    def _existing(self, *names: str) -> tuple[Path, ...]:
        likely = (name for name in names if name.partition("/")[0].lower() in self._top)
        return tuple(self._inside(name) for name in likely if os.path.exists(f"{self.root}/{name}"))

    def _named(self, named: _Paths) -> tuple[Path, ...]:
        paths = [self._inside(n) for n in _as_list(named)]
        missing = [path for path in paths if not os.path.exists(path)]
        self.skipped += [f"{path.relative_to(self.root)} (it does not exist)" for path in missing]
        return tuple(path for path in dict.fromkeys(paths) if path not in missing)

    def _inside(self, name: str) -> Path:
        relative = name.removeprefix("${CLAUDE_PLUGIN_ROOT}/")
        path = os.path.normpath(os.path.join(self.root, relative))
        if "\0" not in path and _stays_in(str(self.root), path):
            return Path(path)
        raise ConfigError(
            f"The path {name!r} leads outside the plugin {self.root}. Move what it names inside."
        )


def _as_list(value: Any) -> list[Any]:
    """A manifest's key takes one thing or several."""
    if isinstance(value, list):
        return value
    return [value] if value else []


def _names_in(folder: Path) -> set[str]:
    with reading(folder):
        return {name.lower() for name in os.listdir(folder)}


def _stays_in(root: str, path: str) -> bool:
    """Links are resolved only where there is one: every agent reads every plugin."""
    if not f"{path}{os.sep}".startswith(f"{root}{os.sep}"):
        return False
    step = path
    while step != root and not os.path.islink(step):
        step = os.path.dirname(step)
    return step == root or Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))


def _from_marketplace(root: Path) -> Json:
    """Published language-server plugins are empty folders that their repository's list defines."""
    for folder in root.parents[:2]:
        if not os.path.exists(file := f"{folder}/{_MARKETPLACE}"):
            continue
        with contextlib.suppress(ConfigError):  # A broken list is not this plugin's fault.
            for entry in expect(file, read_json(Path(file)).get("plugins", []), list[Json]):
                if "lspServers" in entry and folder / str(entry.get("source")) == root:
                    return {key: entry.get(key) for key in ("version", "description", "lspServers")}
    return {}
