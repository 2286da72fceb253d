"""Taking a snapshot, at about the cost of `git status`.

`git add -A` skips nested repositories and ignored files, and has no size limit. So git only says
what differs from the session's index, and the paths to save are chosen here.
"""

import contextlib
import copy
import os
import stat
import time
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from summonr.errors import WorkspaceError
from summonr.workspace.checkpoints import disk, quiet, records
from summonr.workspace.checkpoints.index import (
    NO_INDEX,
    State,
    last_state,
    state_file,
)
from summonr.workspace.checkpoints.records import Snapshot
from summonr.workspace.checkpoints.repository import Repository, ignored
from summonr.workspace.checkpoints.saving import Files, Progress, Saving
from summonr.workspace.checkpoints.store import Store
from summonr.workspace.git import split
from summonr.workspace.names import named

FOLDER_MODE = stat.S_IFDIR | 0o755
_GIT_CLOCK_SECS = 2  # git compares file times in whole seconds.


def take(root: Path, repository: Repository | None, store: Store, progress: Progress) -> Snapshot:
    """Save the workspace as it is now, in a store that is held."""
    home = Path(os.path.expanduser("~")).resolve()
    if home.is_relative_to(root) or root == store.config.home.resolve():
        raise WorkspaceError(f"{root} holds the whole home folder. Work in a project's folder.")
    with disk.lock(store.folder / "lock", "alone"):  # A diff can be asked for during a turn.
        fresh = State()
        if last := last_state(root, store):
            # An index is only a cache. A power cut can damage it, and git expires its shared half.
            with contextlib.suppress(WorkspaceError):
                return _Scan(root, repository, store, progress, last).take()
            fresh.snapshot.usual_mode = last.snapshot.usual_mode
        return _Scan(root, repository, store, progress, fresh).take()


class _Scan:
    """One pass over the workspace."""

    def __init__(
        self,
        root: Path,
        repository: Repository | None,
        store: Store,
        progress: Progress,
        old: State,
    ) -> None:
        self.root = root
        self.repository = repository
        self.store = store
        self.progress = progress
        self.limit = store.config.limit
        self.began = time.time()
        self.file = state_file(root, store)
        self.old = old
        self.large = len(old.marks) > self.limit.checkpoint_listed_folders
        self.state = copy.copy(self.old)
        last = self.old.snapshot
        self.snapshot = self.state.snapshot = Snapshot(last.tree, last.usual_mode, dict(last.modes))

    def take(self) -> Snapshot:
        with ThreadPoolExecutor(1) as pool:
            differing = pool.submit(self._differing)
            others = self._others()
            self._ask_repository()
            new = self._new_files(others)
        changed, stale = self._changed_files(differing.result())
        files = self._within_limits(new | changed)
        stale |= self.snapshot.unsaved.keys() & changed.keys()
        self._note(files, stale)
        if files or stale or self.old.index == NO_INDEX:
            self._save(files, stale)
        self.store.pin(self.snapshot.tree)
        if self.state != self.old or not self.file.exists():
            records.save(self.file, self.state)
        if self.state.index != self.old.index:
            (self.store.folder / self.old.index).unlink(missing_ok=True)
        return self.snapshot

    def _git(self, *args: str) -> str:
        return self.store.text(*args, root=self.root, index=self.state.index)

    def _differing(self) -> dict[str, str]:
        """git's letter for each file that no longer matches the index."""
        if self.old.index == NO_INDEX:
            return {}
        fields = split(self._git("diff-files", "--name-status", "-z"))
        return dict(zip(fields[1::2], fields[::2], strict=True))

    def _others(self) -> list[str]:
        """The paths that are not in the index. A folder with no saved file ends in a slash."""
        old, state = self.old, self.state
        state.marks = quiet.marks(self.root, old.marks, self.began)
        same = quiet.unchanged(old.marks, state.marks) if self.large else set()
        listed = self._git("ls-files", "-z", "--others", "--directory", *map(quiet.exclusion, same))
        known = [path for path in old.others if not same.isdisjoint(disk.parents(path))]
        state.others = sorted(split(listed) + known)
        if left := {path[:-1] for path in state.others if path[-1] == "/"} & state.marks.keys():
            state.marks = {  # These folders have no entry in the index any more.
                folder: mark
                for folder, mark in state.marks.items()
                if left.isdisjoint(disk.parents(f"{folder}/"))
            }
        return state.others

    def _ask_repository(self) -> None:
        if not self.repository:
            self.state.user_index = ""
            return
        statuses = map(disk.status_of, (self.repository.own / "index", self.root / ".gitignore"))
        self.state.user_index = " ".join(map(disk.fingerprint, filter(None, statuses)))
        same = self.state.user_index == self.old.user_index
        tracked = self.old.snapshot.tracked if same else self.repository.tracked_though_ignored()
        self.snapshot.tracked = tracked

    def _ignored(self, paths: Iterable[str]) -> set[str]:
        return ignored(set(paths) - {""}, self.root, self.repository, self.store)

    def _new_files(self, others: list[str]) -> Files:
        """The files among `others`, and inside those that are folders, that are worth saving."""
        folders = [path[:-1] for path in others if path.endswith("/")]
        paths = [path for path in others if not path.endswith("/")]
        # A folder can be ignored and still hold saved files. Its other files stay out.
        shut = self._ignored([*folders, *map(os.path.dirname, paths)])
        self.snapshot.skipped |= shut
        paths = [path for path in paths if os.path.dirname(path) not in shut]
        paths += self._walk([folder for folder in folders if folder not in shut])
        listed = {path.rstrip("/") for path in others}
        for path in self.snapshot.tracked:
            unlisted = listed.isdisjoint([path, *disk.parents(path)])
            if not unlisted and not disk.behind_link(self.root, path):
                paths.append(path)
        return self._statuses(paths)

    def _walk(self, folders: list[str]) -> list[str]:
        """The files under `folders`. It asks git about a whole level of subfolders at once."""
        paths: list[str] = []
        while folders:
            inner: list[str] = []
            for folder in folders:
                for entry in self._entries(folder):
                    kind = inner if entry.is_dir(follow_symlinks=False) else paths
                    kind.append(f"{folder}/{entry.name}")
                if len(paths) > self.limit.checkpoint_files:
                    raise WorkspaceError(
                        f"{self.root} has over {self.limit.checkpoint_files:,} new files. "
                        "Ignore some in .gitignore, or raise limits.checkpoint_files."
                    )
            shut = self._ignored(inner)
            self.snapshot.skipped |= shut
            folders = [folder for folder in inner if folder not in shut]
        return paths

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        path = self.root / folder
        with contextlib.suppress(OSError):
            if not path.samefile(self.store.config.home):
                with os.scandir(path) as entries:
                    found = [entry for entry in entries if entry.name.lower() != ".git"]
                self.snapshot.folders.add(folder)
                self._set_mode(folder, path.stat().st_mode, FOLDER_MODE)
                return found
        self.snapshot.skipped.add(folder)
        return []

    def _statuses(self, paths: Iterable[str]) -> Files:
        found = ((path, disk.file_status(f"{self.root}/{path}")) for path in paths)
        return {path: status for path, status in found if status}

    def _changed_files(self, differing: dict[str, str]) -> tuple[Files, set[str]]:
        """The files to save again, and the index entries to drop first."""
        deleted = {path for path, letter in differing.items() if letter == "D"}
        recent = self._statuses(self.old.recent.keys() - differing.keys())
        missed = {
            path: status
            for path, status in recent.items()
            if disk.fingerprint(status) != self.old.recent[path]
        }
        files = self._statuses(differing.keys() - deleted) | missed
        gone = differing.keys() - files.keys()
        # git does not list a folder that has taken the place of a file.
        folders = [f"{path}/" for path in gone if disk.is_folder(self.root, path)]
        emptied = disk.holding(gone)
        self.snapshot.folders |= {path for path in emptied if disk.is_folder(self.root, path)}
        self.state.recent = self._fingerprints(recent)
        return files | self._new_files(folders), gone | missed.keys()

    def _fingerprints(self, files: Files) -> dict[str, str]:
        return {
            path: disk.fingerprint(status)
            for path, status in files.items()
            if disk.changed_at(status) > self.began - _GIT_CLOCK_SECS
        }

    def _within_limits(self, files: Files) -> Files:
        limit = self.limit
        large = {path for path in files if files[path].st_size > limit.checkpoint_ignored_bytes}
        unwanted = self._ignored(large - self.snapshot.tracked)
        room = limit.checkpoint_total_bytes
        for path in sorted(files, key=lambda path: files[path].st_size):
            status = files[path]
            fits = status.st_size <= min(room, limit.checkpoint_file_bytes)
            readable = stat.S_ISLNK(status.st_mode) or os.access(f"{self.root}/{path}", os.R_OK)
            if fits and readable and path not in unwanted:
                room -= status.st_size
            else:
                self.snapshot.unsaved[path] = disk.fingerprint(files.pop(path))
        if (size := limit.checkpoint_total_bytes - room) > limit.checkpoint_file_bytes:
            self.progress(f"Saving a checkpoint: {size >> 20:,} MiB")
        known = self.old.snapshot.unsaved if self.file.exists() else {}
        if news := self.snapshot.unsaved.keys() - known.keys() - unwanted:
            self.progress(f"Too large or unreadable, so undo cannot restore: {named(news)}")
        return files

    def _note(self, files: Files, stale: set[str]) -> None:
        modes = {path: s.st_mode for path, s in files.items() if stat.S_ISREG(s.st_mode)}
        if modes and not self.snapshot.usual_mode:
            self.snapshot.usual_mode = Counter(modes.values()).most_common(1)[0][0]
        for path in stale - self.snapshot.folders:
            self.snapshot.modes.pop(path, None)
            self.state.recent.pop(path, None)
        for path, mode in modes.items():
            self._set_mode(path, mode, self.snapshot.usual_mode)
        self.state.recent |= self._fingerprints(files)
        # These folders' entries in the index change, so git must list them next time.
        for folder in disk.holding(stale):
            if self.state.marks.pop(folder, ""):
                self.state.marks[folder] = quiet.UNSURE
        self.state.marks |= dict.fromkeys(disk.holding(files), quiet.UNSURE)

    def _set_mode(self, path: str, mode: int, usual: int) -> None:
        if mode == usual:
            self.snapshot.modes.pop(path, None)
        else:
            self.snapshot.modes[path] = mode

    def _save(self, files: Files, stale: set[str]) -> None:
        saving = Saving(self.root, self.store, self.progress)
        if self.old.index == NO_INDEX:
            saving.first(files)
        else:
            saving.update(self.old.index, files, stale, large=self.large)
        self.state.index, self.snapshot.tree = saving.index, saving.tree
