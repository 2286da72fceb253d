"""Copying the ignored files that a project needs, such as `.env`, into a new worktree."""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from summonr.errors import ConfigError
from summonr.workspace.checkpoints.disk import behind_link, parents
from summonr.workspace.files import digest
from summonr.workspace.git import split
from summonr.workspace.worktrees.checkout import Checkout

_LIST = ".worktreeinclude"


def copy_ignored(user: Checkout, tree: Path) -> dict[str, str]:
    """Returns what was copied, each path with its `fingerprint`."""
    copied = {}
    for name in sorted(_wanted(user)):
        in_environment = any(_is_environment(user.root / folder) for folder in parents(name))
        if not (in_environment or os.path.lexists(tree / name) or behind_link(tree, name)):
            _copy(user.root / name, user.root, tree)
            copied[name] = fingerprint(tree / name)
    return copied


def fingerprint(path: Path) -> str:
    """A hash of a plain file; "" for anything else."""
    return digest(path).hex() if path.is_file() and not path.is_symlink() else ""


def covered(path: str, entries: Collection[str]) -> bool:
    """Whether `path` is one of the entries, or inside one."""
    return path in entries or any(folder in entries for folder in parents(path))


def plain_files(path: Path) -> Iterator[Path]:
    """The files at or under `path`. A link or a socket holds no work, and is left out."""
    if path.is_symlink():
        return
    if path.is_dir():
        for child in path.iterdir():
            yield from plain_files(child)
    elif path.is_file():
        yield path


def _wanted(user: Checkout) -> set[str]:
    ignored = _matching(user, "--exclude-standard")
    if not (listing := user.root / _LIST).is_file():
        return {name for name in ignored if Path(name).name.startswith(".env")}
    if re.search(rb"\0|\r[^\n]", listing.read_bytes()):  # git would silently match nothing.
        raise ConfigError(f"git cannot read {listing}. Save it as UTF-8 with LF or CRLF line ends.")
    listed = _matching(user, f"--exclude-from={listing}")
    return {name for name in ignored | listed if covered(name, ignored) and covered(name, listed)}


def _matching(user: Checkout, patterns: str) -> set[str]:
    """The untracked paths that match. A folder stands for all that is in it."""
    return {
        name.rstrip("/") for name in split(user.git("ls-files", "-zoi", "--directory", patterns))
    }


def _is_environment(folder: Path) -> bool:
    """The programs in a copy of a virtual environment would still install into the original."""
    return os.path.exists(folder / "pyvenv.cfg")


def _copy(source: Path, root: Path, tree: Path) -> None:
    if _is_environment(source):
        return
    copy = tree / source.relative_to(root)
    copy.parent.mkdir(parents=True, exist_ok=True)
    if source.is_symlink():  # A link into the user's checkout would test the user's code.
        target = Path(os.path.realpath(source))
        copy.symlink_to(tree / target.relative_to(root) if target.is_relative_to(root) else target)
    elif source.is_dir():
        copy.mkdir()
        for child in source.iterdir():
            _copy(child, root, tree)
    elif source.is_file():
        shutil.copy2(source, copy)
