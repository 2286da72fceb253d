"""Writing a stored file so that no reader, crash or second writer sees half of it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from summonr.errors import ConfigError


def replace_file(path: Path, data: bytes, mode: int = 0o600) -> None:
    """Give `path` this content and mode in one step. A symbolic link keeps pointing at it."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".summonr-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(target)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


@contextlib.contextmanager
def locked(path: Path, wait_secs: float) -> Iterator[None]:
    """Keep other threads and processes from changing `path`. Failed writes become errors."""
    import filelock

    try:
        with filelock.FileLock(f"{path}.lock", timeout=wait_secs, mode=0o600):
            yield
    except filelock.Timeout:
        raise ConfigError(f"Another summonr is still changing {path}. Try again.") from None
    except OSError as error:
        raise ConfigError(
            f"Cannot write {path}: {error.strerror}. Check its permissions and the free space."
        ) from None
