"""The user's approvals of code that a project asks to run. They are kept in the home.

An approval holds for one definition, in one folder, cloned from one address. So neither a changed
command nor another repository inherits it, even one cloned to the same place. A definition is any
JSON-able value; only its hash is stored, since it can hold a secret.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from summonr.config.config import Config
from summonr.config.files import locked, replace_file
from summonr.errors import ConfigError

Kind = Literal["mcp", "bin", "setup"]
_FILE = "approvals.json"
_VERSION = 1
_ORIGIN = rb'(?m)^\[remote "origin"\][^[]*?^\s*url\s*=\s*(.*)'


class _Approvals(msgspec.Struct):
    version: int
    workspaces: dict[str, dict[str, str]] = {}

    def knows(self, key: str) -> bool:
        return any(key in entries for entries in self.workspaces.values())

    def add(self, workspace: Path, key: str, definition: object) -> None:
        self.workspaces.setdefault(_name(workspace), {})[key] = _digest(workspace, definition)


def is_approved(config: Config, workspace: Path, kind: Kind, name: str, definition: object) -> bool:
    entries = _load(config).workspaces.get(_name(workspace), {})
    return entries.get(f"{kind}:{name}") == _digest(workspace, definition)


def approve(config: Config, workspace: Path, kind: Kind, name: str, definition: object) -> None:
    """Approve this definition, in place of any other under the name."""
    with _editing(config) as approvals:
        approvals.add(workspace, f"{kind}:{name}", definition)


def approve_first(
    config: Config, workspace: Path, kind: Kind, name: str, definition: object
) -> bool:
    """Approve this definition, unless the name has had an approval in any workspace.

    Returns whether the definition is now approved.
    """
    if not _load(config).knows(key := f"{kind}:{name}"):
        with _editing(config) as approvals:
            if not approvals.knows(key):
                approvals.add(workspace, key, definition)
    return is_approved(config, workspace, kind, name, definition)


def _name(workspace: Path) -> str:
    # A folder's name need not be UTF-8, which JSON must be.
    return os.fsencode(os.path.realpath(workspace)).decode(errors="backslashreplace")


def _digest(workspace: Path, definition: object) -> str:
    bound = msgspec.json.encode((_origin(workspace), definition), enc_hook=str, order="sorted")
    return hashlib.sha256(bound).hexdigest()


def _origin(workspace: Path) -> bytes:
    """Where the repository was cloned from, which nothing inside it can claim."""
    for folder in (root := workspace.resolve(), *root.parents):
        with contextlib.suppress(OSError):
            if (git := folder / ".git").is_file():  # It names the repository that it belongs to.
                return git.read_bytes()
            found = re.search(_ORIGIN, (git / "config").read_bytes())
            return found[1] if found else b""
    return b""


@contextlib.contextmanager
def _editing(config: Config) -> Iterator[_Approvals]:
    file = config.folder() / _FILE
    with locked(file, config.limit.lock_wait_secs):
        yield (approvals := _load(config))
        replace_file(file, msgspec.json.format(msgspec.json.encode(approvals)))


def _load(config: Config) -> _Approvals:
    file = config.home / _FILE
    try:
        approvals = msgspec.json.decode(file.read_bytes(), type=_Approvals)
    except FileNotFoundError:
        return _Approvals(_VERSION)
    except (OSError, ValueError) as error:
        # Read as empty, it would let `approve_first` accept a definition that has changed.
        raise ConfigError(f"Cannot read {file}: {error}. Delete it, then approve again.") from None
    if approvals.version > _VERSION:
        raise ConfigError(f"{file} was written by a newer summonr. Upgrade summonr.")
    return approvals
