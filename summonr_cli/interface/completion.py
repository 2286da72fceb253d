"""What the composer suggests: commands after `/`, files and resources after `@`."""

import asyncio
import contextlib
import heapq
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from summonr import SummonrError
from summonr.workspace.git import NO_HELPERS, git
from summonr_cli.interface.composer import Suggestion

_MOST = 50
_MOST_WALKED = 10_000  # It may be a whole home.
_NOT_WALKED = ("node_modules", "site-packages", "__pycache__")


class Completer:
    """`names` gives all that can be named, with its `/` or `@`; `ready` is told of new files."""

    def __init__(
        self, root: Path, names: Callable[[], list[Suggestion]], ready: Callable[[], object]
    ) -> None:
        self._root, self._names, self._ready = root, names, ready
        self._named: list[Suggestion] | None = None
        self._files: asyncio.Future[list[str]] | None = None

    def forget(self) -> None:
        self._named = self._files = None

    def suggest(self, text: str) -> list[Suggestion]:
        word = text.split()[-1] if text[-1:].strip() else ""
        if not (word.startswith("@") or (word.startswith("/") and word == text)):
            return []
        if self._named is None:
            self._named = self._names()
        part = word[1:].lower()
        found = [e for e in self._named if e[0][0] == word[0] and part in e[0].lower()]
        found.sort(key=lambda entry: (entry[0] != word, not entry[0].startswith(word)))
        if word[0] == "/":  # Enter runs the choice, so a stray match must not be offered.
            return [entry for entry in found if entry[0].startswith(word) or ":" in entry[0]]
        paths = dict.fromkeys((*self._beside(word[1:]), *self._anywhere(part)))
        return [*((f'@"{path}"' if " " in path else f"@{path}", "") for path in paths), *found]

    def _beside(self, start: str) -> list[str]:
        """The entries of the folder being typed that begin as typed."""
        folder, name = os.path.split(start)
        with contextlib.suppress(OSError, ValueError):
            entries = os.scandir(self._root / os.path.expanduser(folder))
            names = (e.name + "/" * e.is_dir() for e in entries if e.name.startswith(name))
            shown = (each for each in names if name or not each.startswith("."))
            return [os.path.join(folder, each) for each in heapq.nsmallest(_MOST, shown)]
        return []

    def _anywhere(self, part: str) -> Iterable[str]:
        if self._files is None:
            self._files = asyncio.ensure_future(asyncio.to_thread(self._list_files))
            self._files.add_done_callback(lambda _: self._ready())
        files = self._files.result() if part and self._files.done() else []
        return heapq.nsmallest(_MOST, (path for path in files if part in path.lower()), key=len)

    def _list_files(self) -> list[str]:
        with contextlib.suppress(SummonrError):
            listing = git(*NO_HELPERS, "ls-files", "-zco", "--exclude-standard", cwd=self._root)
            return listing.split("\0")
        return [*itertools.islice(self._walk(), _MOST_WALKED)]

    def _walk(self) -> Iterator[str]:
        """The files of a folder that git does not know."""
        for folder, inner, names in os.walk(self._root):
            inner[:] = [name for name in inner if name[0] != "." and name not in _NOT_WALKED]
            yield from ((Path(folder) / name).relative_to(self._root).as_posix() for name in names)
