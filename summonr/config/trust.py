"""The user's approvals of code that a project asks to run. They are kept in the home.

An approval holds for one workspace and one definition, so neither a changed command nor another
repository that reuses the name inherits it. A definition is any JSON-able value; only its hash is
stored, since it can hold a secret.
"""

import hashlib
import os
from pathlib import Path
from typing import Literal

import msgspec

from summonr.config.config import Config
from summonr.config.files import locked, replace_file
from summonr.errors import ConfigError

Kind = Literal["mcp", "bin", "setup"]
_FILE = "approvals.json"
_VERSION = 1


class _Approvals(msgspec.Struct):
    version: int
    workspaces: dict[str, dict[str, str]] = {}


def is_approved(config: Config, workspace: Path, kind: Kind, name: str, definition: object) -> bool:
    return _on_record(_load(config), workspace).get(f"{kind}:{name}") == _digest(definition)


def approve(config: Config, workspace: Path, kind: Kind, name: str, definition: object) -> None:
    """Approve this definition, in place of any other under the name."""
    _record(config, workspace, f"{kind}:{name}", _digest(definition), replace=True)


def approve_first(
    config: Config, workspace: Path, kind: Kind, name: str, definition: object
) -> bool:
    """Approve the first definition seen under the name. False if another is on record."""
    key, digest = f"{kind}:{name}", _digest(definition)
    known = _on_record(_load(config), workspace).get(key)
    return (known or _record(config, workspace, key, digest, replace=False)) == digest


def _record(config: Config, workspace: Path, key: str, digest: str, *, replace: bool) -> str:
    file = config.folder() / _FILE
    with locked(file, config.limit.lock_wait_secs):
        approvals = _load(config)
        entries = _on_record(approvals, workspace)
        if replace or key not in entries:
            entries[key] = digest
            replace_file(file, msgspec.json.format(msgspec.json.encode(approvals)))
        return entries[key]


def _on_record(approvals: _Approvals, workspace: Path) -> dict[str, str]:
    # A folder's name need not be UTF-8, which JSON must be.
    name = os.fsencode(os.path.realpath(workspace)).decode(errors="backslashreplace")
    return approvals.workspaces.setdefault(name, {})


def _digest(definition: object) -> str:
    return hashlib.sha256(msgspec.json.encode(definition, enc_hook=str, order="sorted")).hexdigest()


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
