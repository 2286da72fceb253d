"""File names in messages."""

import os
from collections.abc import Iterable


def named(paths: Iterable[str], most: int = 10) -> str:
    """The first few of `paths` in order, and how many more there are."""
    names = sorted(paths)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return printable(", ".join(names[:most]) + more)


def printable(path: str) -> str:
    """A file name that is not UTF-8, made fit for JSON and terminals."""
    return os.fsencode(path).decode(errors="replace")
