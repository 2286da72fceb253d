"""Putting a turn's files back, or forward again. Running it twice does no harm."""

import contextlib
import os
import shutil
import stat
import time
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct, field

from summonr.errors import WorkspaceError
from summonr.workspace.checkpoints import branches, disk
from summonr.workspace.checkpoints.disk import File
from summonr.workspace.checkpoints.ending import CHANGED_SINCE
from summonr.workspace.checkpoints.records import Move, Turn, Version
from summonr.workspace.checkpoints.repository import Repository
from summonr.workspace.checkpoints.store import Store, object_id
from summonr.workspace.names import named, printable

_UNKNOWN = Version("", 0)


class Restored(Struct):
    """What an undo or a redo did to the workspace."""

    restored: list[str] = field(default_factory=list)
    """The files that were written or removed."""
    left: dict[str, str] = field(default_factory=dict)
    """The turn's paths that were not touched, each with the reason."""
    notes: list[str] = field(default_factory=list)


class Restore:
    def __init__(self, turn: Turn, store: Store, *, forward: bool) -> None:
        self.turn = turn
        self.root = Path(turn.root)
        self.store = store
        self.forward = forward
        self.report = Restored()

    def run(self) -> Restored:
        turn = self.turn
        if not self.root.is_dir():
            return Restored(notes=[f"The turn worked in {printable(turn.root)}, which is gone."])
        for path, reason in turn.left.items():
            self._leave(path, reason)
        self._restore_files()
        if move := turn.forth if self.forward else turn.back:
            self._move_branches(move)
        if self.report.restored and not self.forward:
            self._name_staged()
        if turn.failure:
            self.report.notes.append(f"What its commands changed was not saved: {turn.failure}")
        if turn.others and not self.forward:
            self.report.notes.append(
                f"Changed meanwhile, but not by the turn: {named(turn.others)}"
            )
        self.report.restored.sort()
        return self.report

    def _restore_files(self) -> None:
        wanted = self._plan()
        writes = {path: version for path, version in wanted.items() if version}
        for _ in self.store.read([version.blob for version in writes.values()]):
            pass  # A damaged store must fail before the first file is touched.
        if self.turn.by_time and not self.forward:
            self._keep_copies(wanted)
        make, remove = self.turn.removed, self.turn.made
        if self.forward:
            make, remove = remove, make
        for path in wanted.keys() - writes.keys():
            self._write(path, None)
        for folder in sorted(remove, reverse=True):
            self._remove_folder(folder)
        for folder in sorted(make):
            self._make_folder(folder, make[folder])
        contents = self.store.read([version.blob for version in writes.values()])
        for (path, version), data in zip(writes.items(), contents, strict=True):
            self._write(path, File(data, version.mode))

    def _keep_copies(self, paths: Iterable[str]) -> None:
        """An edit that the user made beside a command looks like the command's, so none is lost."""
        present = [p for p in paths if self.turn.changes[p].after and not os.path.isabs(p)]
        if present:
            when = time.strftime("%Y%m%d-%H%M%S", time.localtime(self.turn.began))
            folder = self.store.config.folder("rescued", f"undo-{when}-{os.urandom(2).hex()}")
            for path in present:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                with contextlib.suppress(FileNotFoundError):  # A watcher has just removed it.
                    shutil.copy2(self.root / path, folder / path, follow_symlinks=False)
            self.report.notes.append(
                f"If you edited one of these during the turn, your version is in {folder}"
            )

    def _plan(self) -> dict[str, Version | None]:
        wanted = {}
        for path, change in self.turn.changes.items():
            if path not in self.turn.left:
                old, new = change.after, change.before
                if self.forward:
                    old, new = new, old
                now = self._version(path)
                if now == old:
                    wanted[path] = new
                elif now != new:
                    self._leave(path, CHANGED_SINCE)
        return wanted

    def _version(self, path: str) -> Version | None:
        status = disk.file_status(self.root / path)
        if status is None or disk.behind_link(self.root, path):
            return None
        if status.st_size <= self.store.config.limit.checkpoint_file_bytes:
            with contextlib.suppress(OSError):
                if file := File.read(self.root / path):
                    return Version(object_id(file.data), file.mode)
        return _UNKNOWN

    def _write(self, path: str, file: File | None) -> None:
        if disk.behind_link(self.root, path):
            return self._leave(path, "its folder is now a link")
        try:
            disk.put_back(self.root / path, file)
        except (FileExistsError, IsADirectoryError, NotADirectoryError):
            return self._leave(path, "something else is in its place")
        except PermissionError:
            return self._leave(path, "it cannot be written")
        return self.report.restored.append(printable(path))

    def _remove_folder(self, folder: str) -> None:
        if not disk.behind_link(self.root, f"{folder}/"):
            # A folder stays unless it is empty. `put_back` may have just emptied its cache.
            for path in (self.root / folder / "__pycache__", self.root / folder):
                with contextlib.suppress(OSError):
                    path.rmdir()

    def _make_folder(self, folder: str, mode: int) -> None:
        if not disk.behind_link(self.root, folder):
            with contextlib.suppress(OSError):
                (self.root / folder).mkdir(parents=True)
                (self.root / folder).chmod(stat.S_IMODE(mode) | stat.S_IRWXU)

    def _move_branches(self, move: Move) -> None:
        names = named(name.removeprefix("refs/heads/") for name in move.refs)
        try:
            if not (repository := Repository.around(self.root)):
                raise WorkspaceError("the repository is gone")
            branches.follow(repository, self.store, move)
        except WorkspaceError as error:
            self.report.notes.append(f"Left {names} in git: {printable(str(error))}")
        else:
            self.report.notes.append(
                f"Moved {names} {'forward' if self.forward else 'back'} in git."
            )

    def _name_staged(self) -> None:
        """The staging area is the user's, but a commit would bring the undone changes back."""
        with contextlib.suppress(WorkspaceError):
            repository = Repository.around(self.root)
            staged = repository.staged() if repository else {}
            undone = [
                path
                for path, change in self.turn.changes.items()
                if staged.get(path, "") == (change.after and change.after.blob)
                and printable(path) not in self.report.left
            ]
            if undone:
                self.report.notes.append(
                    f"Still staged as the turn left them: {named(undone)}. "
                    "`git restore --staged PATH` unstages one."
                )

    def _leave(self, path: str, reason: str) -> None:
        self.report.left[printable(path)] = printable(reason)
