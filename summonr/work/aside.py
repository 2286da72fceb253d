"""Puts other versions of files in place for a while, so that a crash can lose neither.

The versions that give way are first copied to the summonr home, with a list of them. Whoever finds
a list that no living process holds brings them back.
"""

import contextlib
import json
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from summonr.config import Config
from summonr.config.files import replace_file
from summonr.errors import WorkspaceError
from summonr.workspace.checkpoints import File, disk, put_back
from summonr.workspace.checkpoints.store import folder_key, object_id
from summonr.workspace.names import named

_FOLDER = ("set-aside", "v1")
_LIST = "list.json"


class Aside:
    """One exchange of files in `root`. Every method blocks."""

    def __init__(self, root: Path, config: Config) -> None:
        self._root, self._config = root, config
        self._parts = (*_FOLDER, folder_key(root), os.urandom(6).hex())
        self._folder = config.home.joinpath(*self._parts)
        self._lock = contextlib.ExitStack()

    def swap(self, files: Mapping[str, File | None]) -> None:
        """Make each path that file, or absent. Call `restore` afterwards, even if this fails."""
        try:
            self._lock.enter_context(disk.lock(self._config.folder(*self._parts) / "lock", "alone"))
            rows = {path: self._save(path, file) for path, file in files.items()}
            replace_file(self._folder / _LIST, json.dumps(rows).encode())
            _put(self._root, files)
        except OSError as error:
            raise WorkspaceError(
                f"Cannot put the original tests in place: {error}. Check the free space."
            ) from None

    def restore(self) -> None:
        with self._lock:
            _bring_back(self._root, self._folder, overwrite=True)

    def _save(self, path: str, stand_in: File | None) -> tuple[int, str]:
        """Copy a file away. Returns its mode, which is 0 for no file, and its stand-in's hash."""
        if disk.behind_link(self._root, path):
            return 0, _hash(stand_in)
        if file := File.read(self._root / path):
            (copy := self._folder / "files" / path).parent.mkdir(parents=True, exist_ok=True)
            replace_file(copy, file.data)
        return file.mode if file else 0, _hash(stand_in)


def recover(root: Path, config: Config, warn: Callable[[str], None]) -> None:
    """Bring back what a killed run had set aside in `root`."""
    for listed in config.home.joinpath(*_FOLDER, folder_key(root)).glob(f"*/{_LIST}"):
        folder = listed.parent
        with contextlib.suppress(BlockingIOError), disk.lock(folder / "lock", "alone or fail"):
            left = _bring_back(root, folder, overwrite=False)
            warn("A run was killed while its test changes were set aside. They are back now.")
            if left:
                warn(f"Changed since, so left: {named(left)}. The run's are in {folder / 'files'}.")


def _bring_back(root: Path, folder: Path, *, overwrite: bool) -> list[str]:
    """Returns the paths that were left alone, because someone has changed them since."""
    files, left = {}, []
    try:
        rows = json.loads((folder / _LIST).read_bytes()) if (folder / _LIST).exists() else {}
        for path, (mode, stand_in) in rows.items():
            file = File((folder / "files" / path).read_bytes(), mode) if mode else None
            if overwrite or _hash(File.read(root / path)) in (stand_in, _hash(file)):
                files[path] = file
            else:
                left.append(path)
        _put(root, files)
        (folder / _LIST).unlink(missing_ok=True)
    except OSError as error:
        raise WorkspaceError(
            f"Cannot bring back the run's test changes: {error}. They are safe in {folder}."
        ) from None
    if not left:
        shutil.rmtree(folder, ignore_errors=True)
    return left


def _put(root: Path, files: Mapping[str, File | None]) -> None:
    """Removals come first, since a file or link may have taken the place of a folder."""
    for path in sorted(files, key=lambda path: (files[path] is not None, path)):
        if disk.behind_link(root, path):
            continue
        if files[path] or disk.file_status(root / path):
            put_back(root / path, files[path])
        if files[path] is None:
            with contextlib.suppress(OSError):  # An empty folder is still a Python package.
                for folder in disk.parents(path):
                    with contextlib.suppress(FileNotFoundError):
                        (root / folder / "__pycache__").rmdir()
                    (root / folder).rmdir()


def _hash(file: File | None) -> str:
    return object_id(file.data) if file else ""
