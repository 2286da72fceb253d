"""Copying a plugin's folder, so that nothing in the copy leads outside it."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from summonr.config import Config
from summonr.errors import ConfigError


def copy_plugin(root: Path, target: Path, config: Config) -> None:
    root, limit = root.resolve(), config.limit
    if target.resolve().is_relative_to(root):
        raise ConfigError(f"{root} holds summonr's home. Name the plugin's own folder.")
    entries, size = [], 0
    for entry in _walk(root):
        entries.append(entry)
        size += entry.stat(follow_symlinks=False).st_size
        if len(entries) > limit.plugin_files or size > limit.plugin_bytes:
            raise ConfigError(
                f"{root} has over {limit.plugin_files:,} files or {limit.plugin_bytes:,} bytes. "
                "If it is the right folder, raise limits.plugin_files or limits.plugin_bytes."
            )
    target.mkdir()
    for entry in entries:
        copy = target / os.path.relpath(entry, root)
        if entry.is_symlink():  # Made relative, or it could still point into the source.
            copy.symlink_to(os.path.relpath(_followed(entry, root), os.path.dirname(entry)))
        elif entry.is_dir():
            copy.mkdir()
        elif entry.is_file():
            shutil.copyfile(entry, copy)
            copy.chmod(0o755 if entry.stat().st_mode & 0o100 else 0o644)


def check_links(root: Path, folder: Path) -> None:
    """Refuse a link under `folder` that leads outside `root`."""
    for entry in _walk(folder) if folder.is_dir() else ():
        if entry.is_symlink():
            _followed(entry, root.resolve())


def _walk(folder: Path) -> Iterator[os.DirEntry[str]]:
    """Every entry but git's own, each folder before its contents. Links are not followed."""
    folders = [str(folder)]
    while folders:
        with os.scandir(folders.pop()) as scan:
            entries = [entry for entry in scan if entry.name != ".git"]
        yield from entries
        folders += [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]


def _followed(link: os.DirEntry[str], root: Path) -> Path:
    if not (target := Path(os.path.realpath(link))).is_relative_to(root):
        raise ConfigError(
            f"The link {link.path} leads outside the plugin, to {target}. "
            "Replace it with a copy, or remove it."
        )
    return target
