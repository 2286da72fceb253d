"""One turn's checkpoint, from before its first write to its end."""

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Iterator
from pathlib import Path

from summonr.errors import SummonrError
from summonr.workspace.changes import TurnChanges
from summonr.workspace.checkpoints import disk, records
from summonr.workspace.checkpoints.authorship import Authorship, Window
from summonr.workspace.checkpoints.ending import UNSAVED, Ending, version_now
from summonr.workspace.checkpoints.records import Kept, Snapshot, Turn
from summonr.workspace.checkpoints.repository import Repository
from summonr.workspace.checkpoints.saving import Progress
from summonr.workspace.checkpoints.snapshot import take
from summonr.workspace.checkpoints.store import Store
from summonr.workspace.names import named, printable

# A turn's files in its session's folder. `OPEN` gives way to `ENDED`.
OPEN, ENDED, FOUND = ".open", ".turn", ".found"
live: "weakref.WeakValueDictionary[str, Recording]" = weakref.WeakValueDictionary()


class Recording:
    """Watches one turn. A failure is announced and recorded, and never stops the turn."""

    def __init__(
        self, root: Path, repository: Repository | None, store: Store, progress: Progress
    ) -> None:
        self.opened = TurnChanges(store.name, f"{time.time_ns():x}{os.urandom(4).hex()}", open=True)
        self._store = store
        self._progress = progress
        self._file = store.folder / f"{self.opened.turn}{OPEN}"
        self._turn = Turn(str(root), time.time())
        self._windows: list[Window] = []
        self._before: Snapshot | None = None
        live[self.opened.turn] = self
        with _announcing(self._turn, progress), store.held():
            self._before = _take(root, repository, store, progress)
            records.save(self._file.with_suffix(FOUND), self._before)
        with contextlib.suppress(OSError):
            records.save(self._file, self._turn)
        ended = threading.Event()
        self._stop = weakref.finalize(self, ended.set)
        beat = (self._file, store.config.limit.checkpoint_beat_secs, ended)
        threading.Thread(target=_beat, args=beat, name="summonr-beat", daemon=True).start()

    def keep(self, path: Path) -> None:
        """Save a file that a tool is about to write, wherever it is."""
        root = Path(self._turn.root)
        key = (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
        if key in self._turn.kept or key in self._turn.left:
            return
        status = disk.status_of(path)
        try:
            with self._store.held():
                version = version_now(root, key, self._store)
                self._turn.kept[key] = Kept(version, disk.changed_at(status) if status else 0)
                records.save(self._file, self._turn)
        except (OSError, SummonrError) as error:
            self._turn.left[key] = UNSAVED
            self._progress(f"Undo cannot restore {printable(key)}: {_cause(error)}")

    def spare_edits(self) -> None:
        """Before a write: find the user's edits to kept files, which that write would hide.

        No job may have run since the last call of `writing`.
        """
        turn, since = self._turn, self._windows[-1].end
        for key in turn.kept.keys() - turn.left.keys():
            status = disk.file_status(os.path.join(turn.root, key))
            if status and disk.changed_at(status) > since:
                turn.left[key] = "you changed it while the turn ran"
                with contextlib.suppress(OSError):
                    records.save(self._file, turn)

    def writing(self, start: float, end: float, *, declared: bool = False) -> None:
        """Note that a tool or job ran then. `declared`: it wrote only what `keep` was given."""
        self._windows.append(Window(start, end, declared))

    def end(self, progress: Progress) -> TurnChanges:
        try:
            paths = conclude(self._turn, self._before, self._windows, self._store, progress)
            with _announcing(self._turn, progress):
                close(self._file, self._turn)
        finally:
            self._stop()
            live.pop(self.opened.turn, None)
        return TurnChanges(self.opened.store, self.opened.turn, paths)


def conclude(
    turn: Turn, before: Snapshot | None, windows: list[Window], store: Store, progress: Progress
) -> tuple[str, ...]:
    """Fill in `turn` from the workspace as it is now. Returns the paths that a diff shows."""
    root = Path(turn.root)
    repository = Repository.around(root)
    ending = Ending(turn, store, repository, Authorship(root, turn.began, windows))
    known = set(turn.left)
    if before:
        with _announcing(turn, progress), store.held():
            ending.compare(before, _take(root, repository, store, progress))
    with _announcing(turn, progress), store.held():
        ending.finish()
    if lost := turn.left.keys() - known - turn.changes.keys():
        progress(f"Changed, but not saved, so undo cannot restore: {named(lost)}")
    return tuple(sorted(map(printable, turn.changes.keys() - turn.hidden)))


def recover(file: Path, store: Store) -> Turn:
    """The record of a turn that never ended. Whatever changed while it lived counts as its own."""
    turn = records.load(file, Turn)
    before = None if turn.failure else records.load(file.with_suffix(FOUND), Snapshot)
    died = file.stat().st_mtime + 2 * store.config.limit.checkpoint_beat_secs
    conclude(turn, before, [Window(turn.began, died)], store, lambda _: None)
    return turn


def close(file: Path, turn: Turn) -> None:
    turn.kept = {}
    records.save(file.with_suffix(ENDED), turn)
    file.unlink(missing_ok=True)


def _take(root: Path, repository: Repository | None, store: Store, progress: Progress) -> Snapshot:
    """The files and the branches."""
    snapshot = take(root, repository, store, progress)
    snapshot.heads = repository.heads() if repository else {}
    return snapshot


def _beat(file: Path, secs: float, ended: threading.Event) -> None:
    """Keep the record's time fresh, so that it tells when a killed turn stopped."""
    while secs and not ended.wait(secs):
        with contextlib.suppress(OSError):
            os.utime(file)


@contextlib.contextmanager
def _announcing(turn: Turn, progress: Progress) -> Iterator[None]:
    try:
        yield
    except (OSError, SummonrError) as error:
        if not turn.failure:
            turn.failure = _cause(error)
            progress(f"No checkpoint, so undo cannot restore what commands change: {turn.failure}")


def _cause(error: Exception) -> str:
    return printable(str(error))
