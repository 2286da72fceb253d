"""What summonr knows of a worktree that it made. It is kept in the tree's own git directory."""

import json
from pathlib import Path

import msgspec

from summonr.config.files import replace_file
from summonr.errors import WorkspaceError

FILE = "summonr.json"
_VERSION = 1


class Record(msgspec.Struct, kw_only=True):
    version: int = _VERSION
    name: str
    path: str
    checkout: str
    """The root of the user's checkout."""
    subfolder: str
    """The workspace, from that root."""
    created: float
    base: str
    target: str
    """The branch that the work is for; "" for the user's detached HEAD."""
    target_was: str
    """Its commit when the tree was made; "" if it did not exist."""
    aside: bool
    """The target is a side branch, so the user's files are never touched."""
    copied: dict[str, str] = {}
    """The ignored paths that were copied in, each file with a hash of its contents."""
    set_up: bool = False
    as_found: dict[str, str] = {}
    """The files that git called changed before any model worked, each with its hash and mode."""

    # Through `json`, which unlike msgspec keeps file names that are not UTF-8.
    def save(self, folder: Path) -> None:
        replace_file(folder / FILE, json.dumps(msgspec.structs.asdict(self)).encode())

    @classmethod
    def load(cls, folder: Path) -> "Record":
        file = folder / FILE
        try:
            record = msgspec.convert(json.loads(file.read_bytes()), cls)
        except (OSError, ValueError, msgspec.ValidationError) as error:
            raise WorkspaceError(
                f"Cannot read {file}: {error}. Delete it; the worktree is then yours to remove."
            ) from None
        if record.version > _VERSION:
            raise WorkspaceError(f"{file} was written by a newer summonr. Upgrade summonr.")
        return record
