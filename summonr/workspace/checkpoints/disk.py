"""Reading and writing single files exactly: bytes, mode and symbolic links."""

import contextlib
import os
import stat
import struct
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

LINK_MODE = stat.S_IFLNK | 0o777
_TICK_SECS = 0.02
_COARSE_SECS = 2
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME = -100, 0x100, 0x800


class File(NamedTuple):
    """A file's bytes and its `st_mode`. A symbolic link's bytes are its target."""

    data: bytes
    mode: int

    @classmethod
    def read(cls, path: Path) -> "File | None":
        """What is at `path`, or `None` if that is neither a file nor a link."""
        status = file_status(path)
        if status is None:
            return None
        if stat.S_ISLNK(status.st_mode):
            return cls(os.fsencode(os.readlink(path)), LINK_MODE)
        return cls(path.read_bytes(), status.st_mode)


def put_back(path: Path, file: File | None) -> None:
    """Make `path` that file, or remove it, so that no build takes the old content for current."""
    if file is None:
        path.unlink(missing_ok=True)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        place(path, file.data, file.mode)
    if path.suffix == ".py":  # Bytecode is trusted when the size and the second are the same.
        with contextlib.suppress(OSError):
            for cached in (path.parent / "__pycache__").iterdir():
                if cached.name.startswith(f"{path.stem}.") and cached.suffix == ".pyc":
                    cached.unlink()


def place(path: Path, data: bytes, mode: int = 0o600, drafts: Path | None = None) -> None:
    """Write in one step. Unlike `replace_file`, it replaces a link and does not wait for a sync."""
    draft = (drafts or path.parent) / f".summonr-{os.urandom(6).hex()}.tmp"
    try:
        if stat.S_ISLNK(mode):
            os.symlink(os.fsdecode(data), draft)
        else:
            draft.touch(0o600, exist_ok=False)
            draft.write_bytes(data)
            _keep_owner(draft, path)
            draft.chmod(stat.S_IMODE(mode))
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def _keep_owner(draft: Path, path: Path) -> None:
    if sys.platform != "win32" and (old := status_of(path)):
        with contextlib.suppress(OSError):
            os.chown(draft, old.st_uid, old.st_gid)


def status_of(path: str | Path) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def file_status(path: str | Path) -> os.stat_result | None:
    """The status of a file or link; `None` for anything else."""
    status = status_of(path)
    return (
        status if status and stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFLNK) else None
    )


def changed_at(status: os.stat_result) -> float:
    return status.st_mtime if sys.platform == "win32" else status.st_ctime


def slack(when: float) -> float:
    """A file's time comes from a clock that lags by up to a tick, or is cut to whole seconds."""
    return _COARSE_SECS if when.is_integer() else _TICK_SECS


def born_at(path: Path) -> float:
    """When a file was made, which a move does not change; 0 where the system does not say."""
    if sys.platform != "linux":
        return getattr(status_of(path), "st_birthtime", 0)
    import ctypes

    found = ctypes.create_string_buffer(256)
    if statx := getattr(ctypes.CDLL(None), "statx", None):  # `os.stat` leaves this time out.
        statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, found)
    secs, nanosecs = struct.unpack_from("qI", found, 80)
    return float(secs + nanosecs / 1e9)


def fingerprint(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_mode}"


def parents(path: str) -> Iterator[str]:
    """The folders above a stored path, nearest first, without the workspace itself."""
    while path := path.rpartition("/")[0]:
        yield path


def holding(paths: Iterable[str]) -> set[str]:
    """Every folder above any of those paths."""
    nearest = {path.rpartition("/")[0] for path in paths} - {""}
    return nearest | {folder for path in nearest for folder in parents(path)}


def behind_link(root: Path, path: str) -> bool:
    """Whether one of a path's folders is now a link, so that the path leads somewhere else."""
    return any(os.path.islink(os.path.join(root, folder)) for folder in parents(path))


def is_folder(root: Path, path: str) -> bool:
    """Whether a real folder is there, reached through no link."""
    return (root / path).is_dir() and not behind_link(root, f"{path}/")


@contextlib.contextmanager
def lock(path: Path, how: Literal["shared", "alone", "alone or fail"]) -> Iterator[None]:
    """A lock that ends with its process. `filelock` has no shared kind, and is slow to import."""
    with open(path, "a") as file:
        if sys.platform != "win32":
            import fcntl

            kind = fcntl.LOCK_SH if how == "shared" else fcntl.LOCK_EX
            fcntl.flock(file, kind | fcntl.LOCK_NB if how == "alone or fail" else kind)
        yield
