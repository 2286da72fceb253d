"""A session's git index of a folder, which lets a snapshot look only at what changed."""

import contextlib
import os
import shutil
import struct
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, field

from summonr.errors import WorkspaceError
from summonr.workspace.checkpoints import records
from summonr.workspace.checkpoints.disk import place
from summonr.workspace.checkpoints.pack import checksummed
from summonr.workspace.checkpoints.records import Snapshot, Version
from summonr.workspace.checkpoints.store import Store, folder_key, git_mode

NO_INDEX = "none"
_ENTRY = struct.Struct(">10I20sH")
_WORD = 0xFFFFFFFF


class State(Struct):
    """A session's index and the snapshot that it holds.

    An update works on a copy of the index, so that one rename of this record commits both.
    """

    index: str = NO_INDEX
    snapshot: Snapshot = field(default_factory=Snapshot)
    recent: dict[str, str] = {}
    """Fingerprints of files so new that git could miss their next change."""
    user_index: str = ""
    """The fingerprints of the user's index and .gitignore when `snapshot.tracked` was read."""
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


def copy_index(source: Path, store: Store) -> str:
    name = _new_name()
    try:
        os.link(source, store.folder / name)
    except OSError:
        shutil.copy2(source, store.folder / name)
    return name


def write_index(
    files: Mapping[str, Version], statuses: Mapping[str, os.stat_result], store: Store
) -> str:
    """A first index (gitformat-index), so that git need not read `files` again to make one."""
    paths = sorted((os.fsencode(path), path) for path in files)
    entries = (_entry(raw, files[path].blob, statuses[path]) for raw, path in paths)
    header, name = struct.pack(">4sII", b"DIRC", 2, len(files)), _new_name()
    place(store.folder / name, checksummed(header + b"".join(entries)))
    return name


def _entry(path: bytes, blob: str, status: os.stat_result) -> bytes:
    changed, changed_ns = divmod(status.st_ctime_ns, 10**9)
    written, written_ns = divmod(status.st_mtime_ns, 10**9)
    about = _ENTRY.pack(
        changed & _WORD,
        changed_ns,
        written & _WORD,
        written_ns,
        status.st_dev & _WORD,
        status.st_ino & _WORD,
        git_mode(status.st_mode),
        status.st_uid,
        status.st_gid,
        status.st_size,
        bytes.fromhex(blob),
        min(len(path), 0xFFF),
    )
    return about + path + bytes(8 - (len(about) + len(path)) % 8)


def _new_name() -> str:
    return f"{os.urandom(6).hex()}.index"
