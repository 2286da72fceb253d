"""A lock on an open file. The system releases it when its holder dies, so it is never stale."""

import sys
from typing import IO

if sys.platform == "win32":
    import msvcrt

    def _set(file: IO[bytes], held: bool) -> None:
        # Windows keeps readers out of a locked range, so lock a byte far past the end.
        position = file.tell()
        file.seek(2**31 - 2)
        try:
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)
        finally:
            file.seek(position)

else:
    import fcntl

    def _set(file: IO[bytes], held: bool) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN)


def try_lock(file: IO[bytes]) -> bool:
    try:
        _set(file, True)
    except (BlockingIOError, PermissionError):
        return False
    return True


def unlock_and_close(file: IO[bytes]) -> None:
    """Closing alone would leave the lock with any child that was forked meanwhile."""
    with file:
        _set(file, False)
