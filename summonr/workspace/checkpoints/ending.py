"""Working out what a turn changed, from its two snapshots and the files that its tools kept."""

import errno
import os
import stat
from pathlib import Path

from summonr.errors import WorkspaceError
from summonr.workspace.checkpoints import branches, disk
from summonr.workspace.checkpoints.authorship import Authorship, autosaved
from summonr.workspace.checkpoints.records import Change, Snapshot, Turn, Version
from summonr.workspace.checkpoints.repository import Repository, ignored, is_cache
from summonr.workspace.checkpoints.snapshot import FOLDER_MODE
from summonr.workspace.checkpoints.store import Store
from summonr.workspace.git import split

UNSAVED = "it was too large or unreadable, so it was not saved"
CHANGED_SINCE = "it has been changed since"


class Ending:
    """Fills in the record of a turn."""

    def __init__(
        self, turn: Turn, store: Store, repository: Repository | None, authors: Authorship
    ) -> None:
        self.turn = turn
        self.root = Path(turn.root)
        self.store = store
        self.repository = repository
        self.authors = authors
        self.found: dict[str, Change] = {}
        self.tracked: set[str] = set()
        self.snapshots: tuple[Snapshot, ...] = ()

    def compare(self, before: Snapshot, after: Snapshot) -> None:
        """Record what commands did."""
        self.snapshots = (before, after)
        self.turn.by_time = bool(self.authors.commands)
        self.tracked = before.tracked | after.tracked
        new_folders, old_folders = self._compare_trees(before, after)
        self._drop_unsaved(before, after)
        for path, change in self.found.items():
            if path in self.turn.kept:
                continue
            autosave = change.before and change.after and autosaved(path)
            if not autosave and self.authors.by_command(self.root / path, gone=not change.after):
                self.turn.changes[path] = change
            else:
                self.turn.others.append(path)
        self._spare_moved(before, after)
        self._compare_folders(before, after, new_folders, old_folders)
        self._compare_heads(before, after)

    def finish(self) -> None:
        """Record what file tools did, and which changes a diff leaves out."""
        for path in self.turn.kept:
            self._add_kept(path)
        paths = self.turn.changes.keys()
        outside = set(filter(os.path.isabs, paths))
        doubtful = paths - outside - self.tracked
        self.turn.hidden = outside | doubtful  # If git cannot tell, a secret must not show.
        self.turn.hidden = outside | ignored(doubtful, self.root, self.repository, self.store)

    def _compare_trees(self, before: Snapshot, after: Snapshot) -> tuple[set[str], set[str]]:
        """Find the files that differ. Returns the folders that only one tree has: new, old."""
        folders: dict[str, set[str]] = {"A": set(), "D": set(), "M": set()}
        fields = []
        if before.tree != after.tree:
            command = ("diff-tree", "-r", "-t", "-z", before.tree, after.tree)
            fields = split(self.store.text(*command))
        for row, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, letter = row[1:].split()
            if "040000" in (old_mode, new_mode):
                folders[letter].add(path)
            else:
                old = _version(before, path, old_mode, old_blob)
                self.found[path] = Change(old, _version(after, path, new_mode, new_blob))
        # A tree has only the executable bit, so other changes of mode do not show in it.
        chmodded = {path for path, _ in before.modes.items() ^ after.modes.items()}
        if chmodded := chmodded.difference(self.found, after.folders, before.folders):
            saved = self.store.files_in(after.tree)
            for path in chmodded & saved.keys():
                old, new = (_version(snapshot, path, *saved[path]) for snapshot in (before, after))
                self.found[path] = Change(old, new)
        return folders["A"], folders["D"]

    def _drop_unsaved(self, before: Snapshot, after: Snapshot) -> None:
        """A file that is missing from a snapshot only because it was not saved is not new."""
        for path, _ in before.unsaved.items() ^ after.unsaved.items():
            self.found.pop(path, None)
            if path not in self.turn.kept and self.authors.by_command(self.root / path):
                self.turn.left[path] = UNSAVED
        unseen = before.skipped
        for path, change in list(self.found.items()):
            was_unseen = change.before is None and not unseen.isdisjoint(disk.parents(path))
            if was_unseen or path in before.unsaved:
                del self.found[path]

    def _spare_moved(self, before: Snapshot, after: Snapshot) -> None:
        """An old file that came from somewhere unsaved may be the only copy, so it must stay."""
        vanished = [
            path
            for path in (before.skipped - after.skipped) | before.unsaved.keys()
            if not is_cache(path) and not os.path.lexists(self.root / path)
        ]
        for folder in before.skipped.intersection(vanished):
            self.turn.left[f"{folder}/"] = "the folder was ignored, so it was not saved"
        saved = {change.before.blob for change in self.found.values() if change.before}
        began, source = self.turn.began, min(vanished, default="a place that was not saved")
        for path, change in self.turn.changes.items():
            if change.before or not change.after or change.after.blob in saved:
                continue
            status = disk.status_of(self.root / path)
            # An unpacked or copied file can have an old time too, but it was born in the turn.
            old = status and status.st_mtime < began and status.st_nlink == 1
            if old and (vanished or disk.born_at(self.root / path) < began):
                self.turn.left[path] = f"it may have been moved from {source}"

    def _compare_folders(
        self, before: Snapshot, after: Snapshot, new: set[str], old: set[str]
    ) -> None:
        holding = disk.holding([*self.turn.kept, *self.turn.changes])
        new = new | after.folders | {folder for folder in after.skipped if not is_cache(folder)}
        for folder in new - old - before.folders - before.skipped:
            unseen = not before.skipped.isdisjoint(disk.parents(folder))
            if not unseen and (folder in holding or self.authors.by_command(self.root / folder)):
                self.turn.made[folder] = after.modes.get(folder, FOLDER_MODE)
        for folder in (old | before.folders) - after.folders - after.skipped:
            gone = not disk.is_folder(self.root, folder)
            if gone and self.authors.by_command(self.root / folder, gone=True):
                self.turn.removed[folder] = before.modes.get(folder, FOLDER_MODE)

    def _compare_heads(self, before: Snapshot, after: Snapshot) -> None:
        repository, old, new = self.repository, before.heads, after.heads
        if repository and old and (names := branches.moved(repository, old, new, self.authors)):
            self.turn.back = branches.move(repository, self.store, names, new, old)
            self.turn.forth = branches.move(repository, self.store, names, old, new)

    def _add_kept(self, path: str) -> None:
        kept = self.turn.kept[path]
        before = kept.version
        # The snapshot predates the turn's commands, but also an edit that the user made meanwhile.
        if not self.authors.by_user(kept.changed_at, declared=False):
            if path in self.found:
                before = self.found[path].before
            elif self._is_in_snapshots(path):
                return
        try:
            after = version_now(self.root, path, self.store)
        except (OSError, WorkspaceError):
            self.turn.left[path] = UNSAVED
            return
        if before != after:
            self.turn.changes[path] = Change(before, after)
            status = disk.status_of(self.root / path)
            if status and self.authors.by_user(disk.changed_at(status), declared=True):
                self.turn.left[path] = CHANGED_SINCE

    def _is_in_snapshots(self, path: str) -> bool:
        elsewhere = os.path.isabs(path) or ".git" in path.split("/")
        return (
            bool(self.snapshots)
            and not elsewhere
            and all(
                path not in snapshot.unsaved and snapshot.skipped.isdisjoint(disk.parents(path))
                for snapshot in self.snapshots
            )
        )


def version_now(root: Path, path: str, store: Store) -> Version | None:
    """Save a file outside any snapshot. Raises `OSError` if it is too large or unreadable."""
    status = disk.file_status(root / path)
    if status is None or disk.behind_link(root, path):
        return None
    if status.st_size > store.config.limit.checkpoint_file_bytes:
        raise OSError(errno.EFBIG, "it is over limits.checkpoint_file_bytes")
    mode = disk.LINK_MODE if stat.S_ISLNK(status.st_mode) else status.st_mode
    return Version(store.pin(store.put_file(root / path, status)), mode)


def _version(snapshot: Snapshot, path: str, git_mode: str, blob: str) -> Version | None:
    return None if git_mode == "000000" else Version(blob, snapshot.mode_of(path, git_mode))
