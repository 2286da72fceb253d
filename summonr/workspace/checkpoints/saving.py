"""Putting the files that a snapshot has chosen into the store, and into a new index."""

import os
import stat
from collections.abc import Callable, Collection
from pathlib import Path

from summonr.workspace.checkpoints.index import NO_INDEX, copy_index, write_index
from summonr.workspace.checkpoints.pack import packing
from summonr.workspace.checkpoints.records import Version
from summonr.workspace.checkpoints.store import IN_MEMORY_BYTES, Put, Store, put_tree
from summonr.workspace.git import joined

Progress = Callable[[str], None]
Files = dict[str, os.stat_result]
_MOST_LOOSE = 100  # More new files than this go into a pack.


class Saving:
    """Afterwards, `index` names the new index and `tree` is what it holds."""

    def __init__(self, root: Path, store: Store, progress: Progress) -> None:
        self._root, self._store, self._progress = root, store, progress
        self.index, self.tree = NO_INDEX, ""

    def first(self, files: Files) -> None:
        with packing(self._store) as put:
            saved = self._put_small(files, put)
            self.tree = put_tree(saved, put)
        self.index = write_index(saved, files, self._store)
        if rest := files.keys() - saved.keys():
            self._add(rest, split=False)

    def update(self, index: str, files: Files, stale: Collection[str], *, large: bool) -> None:
        """Drop the `stale` entries from a copy of `index`, and add `files`."""
        self.index = copy_index(self._store.folder / index, self._store)
        if stale:
            self._git("update-index", "--force-remove", "-z", "--stdin", stdin=joined(stale))
        if many := len(files) > _MOST_LOOSE:
            with packing(self._store) as put:
                self._put_small(files, put)
        self._add(files, split=large and not many)

    def _put_small(self, files: Files, put: Put) -> dict[str, Version]:
        """Links, large files, and those that change meanwhile are left to git."""
        saved, batch = {}, max(self._store.config.limit.checkpoint_batch_files, 1)
        for count, (path, status) in enumerate(files.items()):
            if len(files) > batch and count % batch == 0:
                self._progress(f"Saving a checkpoint: {count:,} of {len(files):,} files")
            if stat.S_ISREG(status.st_mode) and status.st_size <= IN_MEMORY_BYTES:
                try:
                    with open(f"{self._root}/{path}", "rb", buffering=0) as file:
                        data = file.read(status.st_size + 1)
                except OSError:
                    continue
                if len(data) == status.st_size:
                    saved[path] = Version(put(data, "blob"), status.st_mode)
        return saved

    def _add(self, paths: Collection[str], *, split: bool) -> None:
        """A `split` index rewrites only the entries that changed."""
        add = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        self._git("-c", f"core.splitIndex={split}", *add, stdin=joined(sorted(paths)))
        self.tree = self._git("write-tree")

    def _git(self, *args: str, stdin: bytes = b"") -> str:
        return self._store.text(*args, root=self._root, index=self.index, stdin=stdin)
