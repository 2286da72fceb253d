"""A session's checkpoints."""

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from summonr.config import Config
from summonr.errors import SummonrError, WorkspaceError
from summonr.workspace.changes import TurnChanges
from summonr.workspace.checkpoints import recording, records
from summonr.workspace.checkpoints.disk import parents
from summonr.workspace.checkpoints.recording import ENDED, OPEN, Recording
from summonr.workspace.checkpoints.records import Change, Turn
from summonr.workspace.checkpoints.repository import Repository
from summonr.workspace.checkpoints.restore import Restore, Restored
from summonr.workspace.checkpoints.saving import Progress
from summonr.workspace.checkpoints.store import FOLDER, Store, folder_key, put_tree
from summonr.workspace.git import bounded_diff
from summonr.workspace.names import printable

Turns = Sequence[TurnChanges]


class Checkpoints:
    """Takes and reads the checkpoints of one session. Every method blocks."""

    def __init__(self, root: Path, config: Config, session_id: str) -> None:
        self.root = root
        self.config = config
        self.session_id = session_id

    def begin(self, progress: Progress) -> Recording:
        """Take the checkpoint before a turn's first write. `progress` tells the user."""
        root = self.root.resolve()
        repository = Repository.around(root)
        store = self._store(folder_key(repository.common if repository else root))
        with contextlib.suppress(OSError, SummonrError):  # Undoing that turn will report it.
            _close_killed(store)
        return Recording(root, repository, store, progress)

    def compare(
        self, turns: Turns, *, path: str = ".", stat: bool = False
    ) -> tuple[list[str], str]:
        """The paths that those turns changed in all, and the diff. `path` narrows both."""
        net = {
            name: change
            for name, change in self._net(turns).items()
            if path in (".", name, *parents(name))
        }
        if not net:
            return [], ""
        store = self._store_of(turns)
        with _failing(), store.held():
            before = put_tree({name: c.before for name, c in net.items() if c.before}, store.put)
            after = put_tree({name: c.after for name, c in net.items() if c.after}, store.put)
            command = ("diff-tree", "-r", "--stat" if stat else "-p", before, after)
            most = self.config.limit.diff_bytes
            diff = bounded_diff(store.run(*command, most=most + 1), most)
        return sorted(map(printable, net)), diff

    def failure(self, turns: Turns) -> str:
        """Why the changes of those turns are not fully known, or ""."""
        try:
            return next(filter(None, (self._turn(changes).failure for changes in turns)), "")
        except WorkspaceError as error:
            return str(error)

    def restore(self, changes: TurnChanges, *, forward: bool = False) -> Restored:
        """Put back the files and branches that a turn changed, or with `forward` redo that."""
        store = self._store(changes.store)
        with _failing(), store.held():
            _close_killed(store)
            if not (changes.paths or changes.open or self._record(changes, ENDED).exists()):
                return Restored()
            turn = self._turn(changes)
            report = Restore(turn, store, forward=forward).run()
        if report.restored and Path(turn.root) != self.root.resolve():
            report.notes.append(f"These files are in {printable(turn.root)}, where the turn ran.")
        return report

    def copy_to(self, session_id: str) -> None:
        """Give a fork checkpoints of its own, which outlive this session's."""
        with _failing():
            for store in self._stores():
                other = Store(self.config, store.name, session_id)
                with other.held():
                    shutil.copytree(store.refs, other.refs, dirs_exist_ok=True)
                    indexes = shutil.ignore_patterns("*.index*", "*.state", "*.tmp")
                    shutil.copytree(store.folder, other.folder, ignore=indexes, dirs_exist_ok=True)

    def discard(self) -> None:
        """Drop this session's checkpoints, and free the space that no other session needs."""
        with _failing():
            for store in self._stores():
                store.discard()

    def _store(self, name: str) -> Store:
        return Store(self.config, name, self.session_id)

    def _store_of(self, turns: Turns) -> Store:
        """Turns can span stores: after a `git init`, a folder has a new one."""
        names = [changes.store for changes in turns]
        return Store(self.config, names[-1], self.session_id, also=names)

    def _stores(self) -> list[Store]:
        folders = self.config.home.joinpath(*FOLDER).glob(f"*/sessions/{self.session_id}")
        return [self._store(folder.parents[1].name) for folder in folders]

    def _record(self, changes: TurnChanges, suffix: str) -> Path:
        return self._store(changes.store).folder / f"{changes.turn}{suffix}"

    def _turn(self, changes: TurnChanges) -> Turn:
        if (file := self._record(changes, OPEN)).exists():
            return recording.recover(file, self._store(changes.store))
        return records.load(self._record(changes, ENDED), Turn)

    def _net(self, turns: Turns) -> dict[str, Change]:
        net: dict[str, Change] = {}
        for changes in turns:
            if not any(self._record(changes, suffix).exists() for suffix in (ENDED, OPEN)):
                continue  # Its checkpoint failed, which was announced, or it has been discarded.
            turn = self._turn(changes)
            for path in turn.changes.keys() - turn.hidden:
                change = turn.changes[path]
                net[path] = Change(net.get(path, change).before, change.after)
        return {path: change for path, change in net.items() if change.before != change.after}


def _close_killed(store: Store) -> None:
    """Settle turns that never ended, before anything else changes their files."""
    for file in sorted(store.folder.glob(f"*{OPEN}")):
        if file.stem not in recording.live:
            recording.close(file, recording.recover(file, store))


@contextlib.contextmanager
def _failing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WorkspaceError(
            f"{printable(str(error))}. Check the permissions and the free space, then try again."
        ) from None
