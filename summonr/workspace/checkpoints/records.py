"""What a checkpoint store keeps beside git's objects. Stored checkpoints depend on these names.

A path is relative to the workspace with forward slashes, or absolute when it lies outside.
"""

import json
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from summonr.errors import WorkspaceError
from summonr.workspace.checkpoints.disk import LINK_MODE, place

T = TypeVar("T")
Heads = dict[str, str]
"""Each branch's commit by its full name, and `HEAD`, which is a commit or a branch's name."""


class Version(Struct, frozen=True, array_like=True):
    """A file's content and its `st_mode`."""

    blob: str
    mode: int


class Snapshot(Struct, omit_defaults=True):
    """The workspace at one moment: a git tree, and what a tree cannot say."""

    tree: str = ""
    usual_mode: int = 0
    modes: dict[str, int] = {}
    """The `st_mode` of each file and folder that has an unusual one."""
    unsaved: dict[str, str] = {}
    """A fingerprint of each file that is too large or cannot be read."""
    skipped: set[str] = set()
    """Ignored and unreadable folders."""
    folders: set[str] = set()
    """Includes every other folder that holds no saved file."""
    tracked: set[str] = set()
    """Files that the user's repository tracks though they are ignored."""
    heads: Heads = {}

    def mode_of(self, path: str, git_mode: str) -> int:
        """The `st_mode` of a saved file."""
        return LINK_MODE if git_mode == "120000" else self.modes.get(path, self.usual_mode)


class Change(Struct, frozen=True, array_like=True):
    """`None` stands for no file."""

    before: Version | None
    after: Version | None


class Kept(Struct, frozen=True, array_like=True):
    """A file as a file tool found it, and when it had last changed."""

    version: Version | None
    changed_at: float


class Move(Struct, frozen=True):
    """Refs to set, each from one value to another ("" for none), and a pack of their commits."""

    refs: dict[str, tuple[str, str]]
    pack: str


class Turn(Struct, omit_defaults=True):
    """One writing turn. It is stored when it begins and again when it ends."""

    root: str
    began: float
    failure: str = ""
    """Why only the writes of file tools were saved."""
    kept: dict[str, Kept] = {}
    changes: dict[str, Change] = {}
    hidden: set[str] = set()
    """The changes that no diff shows: to ignored files, and outside the workspace."""
    left: dict[str, str] = {}
    """Paths that undo must not touch, each with the reason."""
    by_time: bool = False
    """Commands ran, so some changes count as the turn's only because of when they were made."""
    others: list[str] = []
    """Paths that changed during the turn, but not by it."""
    made: dict[str, int] = {}
    removed: dict[str, int] = {}
    """Folders, with their modes."""
    back: Move | None = None
    forth: Move | None = None


# The standard library's JSON, unlike msgspec's, carries file names that are not UTF-8.
def save(path: Path, record: Struct) -> None:
    place(path, json.dumps(msgspec.to_builtins(record)).encode())


def load(path: Path, shape: type[T]) -> T:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), shape)
    except (OSError, ValueError) as error:
        raise WorkspaceError(
            f"The checkpoint record {path} is missing or damaged ({error}), "
            "so that turn's files cannot be restored."
        ) from None
