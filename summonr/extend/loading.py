"""Finds an agent's extensions. A module is imported only once there is something for it to do."""

from __future__ import annotations

import copy
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from summonr.config import Config
from summonr.extend.base import Attached, Notes
from summonr.extend.modules import is_on, project_folder, read_project
from summonr.extend.skills.definitions import ChildAgent, Command, Definition, Skill
from summonr.ports import Extension

if TYPE_CHECKING:
    from summonr.extend.hooks import Hooks
    from summonr.extend.plugins import Plugin


class Source(Struct, frozen=True):
    """A folder of definitions, or one file."""

    path: str
    within: Path | None = None
    """The folder that its links may not lead out of."""
    plugin: Plugin | None = None


def load(
    config: Config,
    workspace: Path,
    hooks: Hooks | Mapping[str, Any] | None = None,
    given: Sequence[Extension] = (),
) -> list[Extension]:
    """All of an agent's extensions, `given` included, in the order that they are consulted."""
    loader = _Loader(config, workspace, given)
    found = [
        *loader.hooks(hooks),  # First, to see a prompt as it was typed.
        *loader.library(),
        *loader.children(),
        *loader.programs(),
        *loader.servers(),
        *loader.others(),
    ]
    return [Notes(loader.notes), *found] if loader.notes else found


class _Loader:
    def __init__(self, config: Config, workspace: Path, given: Sequence[Extension]) -> None:
        self.config, self.workspace, self.given = config, workspace, given
        self.notes = read_project(config, workspace)[1]
        self.plugins: Sequence[Plugin] = ()
        own = config.user_files and (config.plugins or os.path.isdir(f"{config.home}/plugins"))
        # Nobody can have made a `Plugin` without importing its package.
        if own or (given and "summonr.extend.plugins" in sys.modules):
            from summonr.extend.plugins import installed

            self.plugins = installed(config, given, self.notes)

    def hooks(self, given: Hooks | Mapping[str, Any] | None) -> Iterator[Extension]:
        if given is not None or self.config.hooks or any(p.hooks for p in self.plugins):
            from summonr.extend.hooks.runner import HookRunner
            from summonr.extend.hooks.table import gather

            yield HookRunner(gather(self.config, self.plugins, given))

    def library(self) -> Iterator[Extension]:
        folders = self._sources("skills") if is_on(self.config, "skills") else []
        skills = self._defined(Skill, folders)
        commands = self._defined(Command, self._sources("commands"))
        if skills or commands:
            from summonr.extend.skills.library import Library

            yield Library(skills, commands)

    def children(self) -> Iterator[Extension]:
        # Left unset, the module still lets a plugin's agents run.
        sources = self._from_plugins("agents") if self.config.modules.get("task", True) else []
        agents, ad_hoc = self._defined(ChildAgent, sources), is_on(self.config, "task")
        if agents or ad_hoc:
            from summonr.extend.children import Children

            yield Children(agents, ad_hoc=ad_hoc)

    def programs(self) -> Iterator[Extension]:
        config, project = self.config, project_folder(self.config, self.workspace)
        own = config.user_files and os.path.isdir(f"{config.home}/bin")
        folders = [config.home / "bin"] if own else []
        folders += [Path(source.path) for source in self._from_plugins("bin")]
        if folders or (project and os.path.isdir(f"{project}/bin")):
            from summonr.extend.programs import Programs

            yield Programs(folders, self.workspace)

    def servers(self) -> Iterator[Extension]:
        config, workspace, plugins = self.config, self.workspace, self.plugins
        listed = config.mcp or config.import_mcp or any(plugin.mcp for plugin in plugins)
        if is_on(config, "mcp") and (listed or self._in_project(".mcp.json")):
            from summonr.extend import mcp

            yield from mcp.load(config, workspace, plugins)
        if is_on(config, "lsp") and (config.lsp or any(plugin.lsp for plugin in plugins)):
            from summonr.extend import lsp

            yield from lsp.load(config, plugins)

    def others(self) -> Iterator[Extension]:
        for extension in self.given:
            if not isinstance(extension, Definition):
                # The caller may have passed the same one to many agents.
                yield copy.copy(extension) if isinstance(extension, Attached) else extension

    def _defined(self, kind: type[Definition], sources: list[Source]) -> list[Any]:
        """The definitions of one kind. Of two with one name, the earlier wins."""
        found = {each.name: each for each in self.given if isinstance(each, kind)}
        if sources:
            from summonr.extend.skills.discovery import discover

            for each in discover(kind, sources, self.config.limit.skill_bytes, self.notes.append):
                found.setdefault(each.name, each)
        return list(found.values())

    def _sources(self, kind: Literal["skills", "commands"]) -> list[Source]:
        own = []
        if self.config.user_files:
            shared = [f"~/.claude/{kind}", *(["~/.agents/skills"] if kind == "skills" else [])]
            own = [f"{self.config.home}/{kind}", *map(os.path.expanduser, shared)]
        project = [self._in_project(f"{folder}/{kind}") for folder in (".summonr", ".claude")]
        return [
            *(Source(path) for path in own if os.path.isdir(path)),
            *(Source(path, self._repository()) for path in project if path and path not in own),
            *self._from_plugins(kind),
        ]

    def _from_plugins(self, kind: str) -> list[Source]:
        return [Source(str(path), None, p) for p in self.plugins for path in getattr(p, kind)]

    def _in_project(self, name: str) -> str | None:
        path = f"{self.workspace}/{name}"
        return path if self.config.trust and os.path.exists(path) else None

    def _repository(self) -> Path:
        chain = (self.workspace, *self.workspace.parents)
        return next((at for at in chain if os.path.exists(f"{at}/.git")), self.workspace)
