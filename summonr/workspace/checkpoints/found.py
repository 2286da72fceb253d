"""The workspace as a run found it, to compare with what is there now.

A turn's checkpoint tells the agent's changes from other people's. A verdict must not: a test
counts as changed whoever or whatever changed it, and whenever.
"""

import contextlib
import functools
import os
from collections.abc import Collection, Iterator

from summonr.errors import WorkspaceError
from summonr.workspace.checkpoints import disk, records
from summonr.workspace.checkpoints.checkpoints import Checkpoints
from summonr.workspace.checkpoints.disk import File
from summonr.workspace.checkpoints.records import Snapshot
from summonr.workspace.checkpoints.repository import Repository, is_cache
from summonr.workspace.checkpoints.saving import Progress
from summonr.workspace.checkpoints.snapshot import take
from summonr.workspace.checkpoints.store import Store, folder_key
from summonr.workspace.git import split

_NOT_SOURCE = {"node_modules", "build", "dist", "target", "vendor", "venv"}


class Found:
    """Every method blocks. `key` opens it again in a later run of the session."""

    def __init__(self, session: Checkpoints, progress: Progress, key: str | None = None) -> None:
        if key == "":
            raise WorkspaceError("The first run could take no checkpoint. Use a new session.")
        self._root, self._progress = session.root, progress
        repository = Repository.around(session.root)
        store = folder_key(repository.common if repository else session.root)
        self.key = key or f"{store}/{os.urandom(6).hex()}.suite"
        store, name = self.key.split("/")
        self._store = Store(session.config, store, session.session_id)
        with self._held():
            if not key:
                records.save(self._store.folder / name, self._take())
            self._then = self._now = records.load(self._store.folder / name, Snapshot)
        self._differing: dict[str, list[str]] = {self._then.tree: []}
        """For each tree seen since, the paths in which it differs."""

    @functools.cached_property
    def files(self) -> Collection[str]:
        """What was there, outside ignored folders."""
        return self._saved.keys() | self._then.unsaved.keys()

    def changed(self) -> set[str]:
        """The files that have been changed, added or deleted since."""
        with self._held():
            then, now = self._then, self._take()
            self._now = now
            if now.tree not in self._differing:
                command = ("diff-tree", "-r", "-z", "--name-only", then.tree, now.tree)
                self._differing[now.tree] = split(self._store.text(*command))
        paths = set(self._differing[now.tree])
        paths.update(path for path, _ in then.unsaved.items() ^ now.unsaved.items())
        for folder in now.skipped - then.skipped:  # Ignoring a folder must not hide its new files.
            paths.update(path for path in self._walk(folder) if path not in self.files)
        return {
            path
            for path in paths
            if path in self.files or then.skipped.isdisjoint(disk.parents(path))
        }

    @property
    def newly_ignored(self) -> set[str]:
        """The tracked files that an ignore rule had come to match by the last `changed`."""
        return self._now.tracked - self._then.tracked

    def originals(self, paths: Collection[str]) -> dict[str, File | None]:
        """Those files as they were, or `None` for a new one. One too large to save is left out."""
        files: dict[str, File | None] = {path: None for path in paths if path not in self.files}
        saved = [path for path in paths if path in self._saved]
        with self._held():
            contents = self._store.read([self._saved[path][1] for path in saved])
            for path, data in zip(saved, contents, strict=True):
                files[path] = File(data, self._then.mode_of(path, self._saved[path][0]))
        return files

    def drop_bytecode(self, trusted_until: float) -> None:
        """Python trusts bytecode whose source has the same size and second, so an edit can hide."""
        folders = (f for f in self._now.skipped if f.endswith("__pycache__"))
        for cached in (file for folder in folders for file in (self._root / folder).glob("*.pyc")):
            with contextlib.suppress(OSError):
                source = cached.parent.with_name(f"{cached.name.partition('.')[0]}.py")
                made = disk.changed_at(cached.stat())
                if not disk.changed_at(source.stat()) < made <= trusted_until:
                    cached.unlink()

    @functools.cached_property
    def _saved(self) -> dict[str, tuple[str, str]]:
        return self._store.files_in(self._then.tree)

    def _take(self) -> Snapshot:
        return take(self._root, Repository.around(self._root), self._store, self._progress)

    def _walk(self, folder: str) -> Iterator[str]:
        """The files in an ignored folder, unless it is a kind that test runners pass over."""
        path = self._root / folder
        installed = path.name in _NOT_SOURCE or (path / "pyvenv.cfg").exists()
        if not (installed or path.name.startswith(".") or is_cache(folder)):
            with contextlib.suppress(OSError):
                for name in (f"{folder}/{entry.name}" for entry in path.iterdir()):
                    yield from self._walk(name) if disk.is_folder(self._root, name) else [name]

    @contextlib.contextmanager
    def _held(self) -> Iterator[None]:
        try:
            with self._store.held():
                yield
        except OSError as error:
            raise WorkspaceError(f"{error}. Check the permissions and the free space.") from None
