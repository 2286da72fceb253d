"""Reading a user's files in pieces, and changing several of them all or not at all."""

import contextlib
import errno
import hashlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

CHUNK = 1 << 20


class Splice(Struct, frozen=True):
    """Bytes `start` to `end` of a file become `data`. They begin on `line`."""

    start: int
    end: int
    data: bytes
    line: int = 1


class Change(Struct, frozen=True):
    """`path` becomes the file `source` under `splices`; with `None` for those, it is deleted."""

    path: Path
    splices: Sequence[Splice] | None
    source: Path | None = None


def open_regular(path: Path) -> BinaryIO:
    """Open a file to read. A FIFO or a device, which could block for ever, is refused."""
    mode = path.stat().st_mode
    if not stat.S_ISREG(mode):
        kind = "a folder" if stat.S_ISDIR(mode) else "a pipe, socket or device"
        raise OSError(errno.EINVAL, f"it is {kind}, not a regular file", str(path))
    never_block = getattr(os, "O_NONBLOCK", 0)
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | never_block))


def chunks(file: BinaryIO, size: float = float("inf")) -> Iterator[bytes]:
    while size > 0 and (data := file.read(int(min(size, CHUNK)))):
        size -= len(data)
        yield data


def digest(path: Path) -> bytes:
    hasher = hashlib.sha256()
    with open_regular(path) as file:
        for data in chunks(file):
            hasher.update(data)
    return hasher.digest()


def apply(changes: Sequence[Change]) -> None:
    """Make every change, or raise an `OSError` with every file as it was."""
    with contextlib.ExitStack() as drafts, contextlib.ExitStack() as undo:
        ready = [_stage(change, drafts) for change in changes]
        # The last step needs no way back: nothing can fail after it.
        saved = [_save(change.path, drafts) for change in changes[:-1]]
        for index, (change, draft) in enumerate(zip(changes, ready, strict=True)):
            _install(change.path, draft)
            if index < len(saved):
                undo.callback(_install, change.path, saved[index])
        undo.pop_all()


def _stage(change: Change, drafts: contextlib.ExitStack) -> Path | None:
    """Write a change's result beside its file, where a failure harms nothing."""
    if change.splices is None:
        return None
    for folder in reversed(change.path.parents):
        if not folder.exists():
            folder.mkdir()
            drafts.callback(_remove_if_empty, folder)
    draft = _draft(change.path, drafts)
    # Until it has its mode, a private file's copy must not be open to others.
    mode = 0o600 if change.source else 0o666
    with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.writelines(_spliced(change.source, change.splices))
    if change.source:
        _copy_attributes(change.source, draft)
    return draft


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def _draft(path: Path, drafts: contextlib.ExitStack) -> Path:
    draft = path.with_name(f".summonr-{os.urandom(6).hex()}.tmp")
    drafts.callback(draft.unlink, missing_ok=True)
    return draft


def _spliced(source: Path | None, splices: Sequence[Splice]) -> Iterable[bytes]:
    if source is None:
        yield from (splice.data for splice in splices)
        return
    with open_regular(source) as file:
        for splice in splices:
            yield from chunks(file, splice.start - file.tell())
            yield splice.data
            file.seek(splice.end)
        yield from chunks(file)


def _copy_attributes(source: Path, draft: Path) -> None:
    status = source.stat()
    with contextlib.suppress(OSError, AttributeError):  # `_install` copes with another owner.
        os.chown(draft, status.st_uid, status.st_gid)
    with contextlib.suppress(PermissionError):  # Some file systems have no modes to set.
        shutil.copystat(source, draft)
    os.utime(draft)


def _save(path: Path, drafts: contextlib.ExitStack) -> Path | None:
    if not os.path.lexists(path):
        return None
    return Path(shutil.copy2(path, _draft(path, drafts), follow_symlinks=False))


def _install(path: Path, draft: Path | None) -> None:
    if draft is None:
        path.unlink()
    elif not path.exists() or _only_a_name(path.stat(), draft.stat()):
        try:
            draft.replace(path)
        except OSError as error:
            if error.errno != errno.EBUSY:  # A file that is mounted into a container.
                raise
            _overwrite(path, draft)
    else:
        _overwrite(path, draft)


def _only_a_name(old: os.stat_result, new: os.stat_result) -> bool:
    """Whether a rename loses nothing: no hard link, and no owner."""
    return old.st_nlink == 1 and (old.st_uid, old.st_gid) == (new.st_uid, new.st_gid)


def _overwrite(path: Path, draft: Path) -> None:
    """Copy in place. The part past the old end goes first, so a full disk spoils nothing."""
    size = path.stat().st_size
    with open(draft, "rb") as new:
        try:
            with open(path, "ab") as file:
                new.seek(size)
                file.writelines(chunks(new))
        except OSError:
            os.truncate(path, size)
            raise
        with open(path, "r+b") as file:
            new.seek(0)
            file.writelines(chunks(new, size))
    os.truncate(path, draft.stat().st_size)
