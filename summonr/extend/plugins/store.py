"""The plugins in the home: installing, listing, loading and removing them."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct, json

from summonr.config import Config, suggest
from summonr.config.files import locked
from summonr.errors import ConfigError
from summonr.extend.plugins.copying import check_links, copy_plugin
from summonr.extend.plugins.layout import MANIFEST, Layout
from summonr.extend.plugins.plugin import Plugin

# No plugin's name starts with a dot, so these are never taken for one.
_DRAFT, _EARLIER = ".draft", ".earlier"


class _Settings(Struct):
    off: list[str] = []


class Listed(Struct, frozen=True):
    """An installed plugin. One that can no longer be read has a `problem` and no `plugin`."""

    name: str
    off: bool
    plugin: Plugin | None = None
    problem: str = ""


def list_plugins(config: Config | None = None) -> list[Listed]:
    """Every installed plugin, by name, including those that are off."""
    config = config or Config.load()
    names, off = _names(config), config.table("plugins", _Settings).off
    for name in off:
        if name not in names:
            raise ConfigError(
                f"{config.file}: [plugins] off names '{name}', which is not installed."
                f"{suggest(name, names)} Correct the name, or take it out."
            )
    return [_listed(name, name in off, config) for name in names]


def installed(
    config: Config,
    given: Iterable[object] = (),
    problems: list[str] | None = None,
) -> list[Plugin]:
    """The plugins that an agent loads: the user's, and each `Plugin` in `given`, which wins.

    A line is added to `problems` for each of the user's that can no longer be read.
    """
    plugins = {}
    for row in list_plugins(config) if config.user_files else []:
        if row.plugin and not row.off:
            plugins[row.name] = row.plugin
        elif problems is not None and not row.off:
            problems.append(f"The plugin {row.name} was not loaded: {row.problem}")
    for item in given:
        if isinstance(item, Plugin):
            for folder in (*item.skills, *item.commands, *item.agents, *item.bin):
                check_links(item.root, folder)
            plugins[item.name] = Plugin(item.root, name=item.name, config=config)
    for plugin in plugins.values():
        if not os.path.isdir(plugin.data):
            config.folder("plugin-data", plugin.name)
    return list(plugins.values())


def install(path: str | os.PathLike[str], config: Config | None = None) -> Plugin:
    """Copy a plugin into the home, in place of any of the same name. It runs nothing.

    A plugin that is refused, or a copy that fails, leaves the earlier one as it was.
    """
    config = config or Config.load()
    source = Plugin(path, config=config)
    if not source.adds():
        skipped = f" It has only: {', '.join(source.skipped)}." if source.skipped else ""
        raise ConfigError(
            f"{source.root} adds nothing that summonr loads.{skipped} Name a folder with skills, "
            "commands, agents, hooks, servers or bin/."
        )
    with _changing(config) as store:
        target = store / source.name
        # Someone who works on a plugin where it is installed would lose its `.git` to a copy.
        if source.root.resolve() != target.resolve():
            _replace(target, source.root, config)
    config.folder("plugin-data", source.name)
    return Plugin(target, name=source.name, config=config)


def uninstall(name: str, config: Config | None = None) -> None:
    """Delete a plugin and its data, and take its name out of `[plugins] off`."""
    from summonr.config.edit import edit_config

    config = config or Config.load()
    with _changing(config) as store:
        names, off = _names(config), config.table("plugins", _Settings).off
        if name not in names + off:
            raise ConfigError(
                f"No plugin is named '{name}'.{suggest(name, names)} See `summonr install --list`."
            )
        with edit_config(config) as document:
            while name in document.get("plugins", {}).get("off", []):
                document.get("plugins", {})["off"].remove(name)
        if name in names:
            (store / name).rename(store / _DRAFT)  # Gone in one step, then deleted.
            _delete(config.home / "plugin-data" / name)


def _names(config: Config) -> list[str]:
    folders = (config.home / "plugins").glob("[!.]*")
    return sorted(folder.name for folder in folders if folder.is_dir())


def _listed(name: str, off: bool, config: Config) -> Listed:
    try:
        root = f"{config.home}/plugins/{name}"
        return Listed(name, off, Plugin(root, name=name, config=config))
    except ConfigError as error:
        return Listed(name, off, problem=str(error))


@contextlib.contextmanager
def _changing(config: Config) -> Iterator[Path]:
    store = config.folder("plugins")
    with locked(store, config.limit.lock_wait_secs):
        _tidy(store)  # The last change may have been killed.
        try:
            yield store
        finally:
            _tidy(store)


def _replace(target: Path, source: Path, config: Config) -> None:
    draft, earlier = target.with_name(_DRAFT), target.with_name(_EARLIER)
    try:
        copy_plugin(source, draft, config)
        if borrowed := Layout(source).borrowed:
            (draft / MANIFEST).parent.mkdir(exist_ok=True)
            (draft / MANIFEST).write_bytes(json.encode(borrowed))
    except OSError as error:
        raise ConfigError(f"Cannot copy {source}: {error}. Nothing changed.") from None
    if os.path.lexists(target):
        earlier.mkdir()
        target.rename(earlier / target.name)
    draft.rename(target)


def _tidy(store: Path) -> None:
    """Put back a copy whose replacement never arrived, and delete what is left over."""
    for earlier in (store / _EARLIER).glob("*"):
        if not os.path.lexists(store / earlier.name):
            earlier.rename(store / earlier.name)
    _delete(store / _EARLIER)
    _delete(store / _DRAFT)


def _delete(path: Path) -> None:
    if path.is_symlink():
        path.unlink()
    elif path.exists():
        shutil.rmtree(path)
