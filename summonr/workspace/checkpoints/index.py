"""A session's git index of a folder, which lets a snapshot look only at what changed."""

import contextlib
import os
import shutil
from pathlib import Path

from msgspec import Struct, field

from summonr.errors import WorkspaceError
from summonr.workspace.checkpoints import records
from summonr.workspace.checkpoints.records import Snapshot
from summonr.workspace.checkpoints.store import Store, folder_key


class State(Struct):
    """A session's index and the snapshot that it holds.

    An update works on a copy of the index, so that one rename of this record commits both.
    """

    index: str = "none"
    snapshot: Snapshot = field(default_factory=Snapshot)
    recent: dict[str, str] = {}
    """Fingerprints of files so new that git could miss their next change."""
    user_index: str = ""
    """The fingerprint of the user's index when `snapshot.tracked` was read from it."""
    marks: dict[str, str] = {}
    """Each folder in the index, with its mark from just before `others` was listed."""
    others: list[str] = []
    """The paths that were not in the index."""


def state_file(root: Path, store: Store) -> Path:
    return store.folder / f"{folder_key(root)}.state"


def last_state(root: Path, store: Store) -> State | None:
    """The session's own, or else another's of this folder, which spares a full first pass."""
    file = state_file(root, store)
    with contextlib.suppress(WorkspaceError):
        state = records.load(file, State)
        if (store.folder / state.index).exists():
            return state
    with contextlib.suppress(WorkspaceError, OSError, ValueError):
        newest = max(store.path.glob(f"sessions/*/{file.name}"), key=os.path.getmtime)
        state = records.load(newest, State)
        state.index = copy_index(newest.parent / state.index, store)
        return state
    return None


def copy_index(source: Path | None, store: Store) -> str:
    name = f"{os.urandom(6).hex()}.index"
    if source:
        try:
            os.link(source, store.folder / name)
        except OSError:
            shutil.copy2(source, store.folder / name)
    return name
