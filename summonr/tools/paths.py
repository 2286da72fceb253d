"""What the file tools share: finding a path, opening it, and saying why that failed."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from summonr.config import suggest
from summonr.errors import ToolError
from summonr.policy.paths import real
from summonr.tools.context import Site
from summonr.workspace.files import digest, open_regular

BOM = b"\xef\xbb\xbf"
SNIFF_BYTES = 8000  # As much as git looks at, to tell text from binary.


def resolve(site: Site, name: str) -> Path:
    """The real path that the model means, so that the policy judges a link by its target."""
    try:
        return real(site.root, os.path.expanduser(name))
    except ValueError:
        raise ToolError(f"{name!r} is not a valid path.") from None


def shown(site: Site, path: Path) -> str:
    return path.relative_to(site.root).as_posix() if path.is_relative_to(site.root) else str(path)


@contextlib.contextmanager
def explained(site: Site, verb: str, path: Path) -> Iterator[None]:
    """Turn an `OSError` into words for the model."""
    try:
        yield
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not path.exists():
            raise ToolError(f"{shown(site, path)} does not exist.{_near(site, path)}") from None
        raise ToolError(f"Cannot {verb} {shown(site, path)}: {error.strerror}.") from None


def _near(site: Site, path: Path) -> str:
    with contextlib.suppress(OSError):
        if site.policy.may_read(path.parent, site.root):
            return suggest(path.name, os.listdir(path.parent)[: site.config.limit.read_lines])
    return ""


@contextlib.contextmanager
def opened(site: Site, path: Path, most: int) -> Iterator[BinaryIO]:
    """A regular file of at most `most` bytes."""
    with open_regular(path) as file:
        if (size := os.fstat(file.fileno()).st_size) > most:
            raise ToolError(
                f"{shown(site, path)} has {size:,} bytes, over the limit of {most:,}. "
                "Use run_command on it."
            )
        site.redactor.watch([path])  # Its secrets must be known before any of it is cut.
        yield file


def fingerprint(site: Site, path: Path) -> bytes:
    """Differs once a file has changed. One too big for a model to rewrite goes by its times."""
    status = path.stat()
    if status.st_size <= site.config.limit.hashed_file_bytes:
        return digest(path)
    return b"%d %d %d" % (status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def require_text(site: Site, path: Path, start: bytes) -> None:
    if b"\0" in start[:SNIFF_BYTES]:
        kind = "UTF-16 text" if start.startswith((b"\xff\xfe", b"\xfe\xff")) else "a binary file"
        raise ToolError(f"{shown(site, path)} is {kind}, not UTF-8. Use run_command on it.")
