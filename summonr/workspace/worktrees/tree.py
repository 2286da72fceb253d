"""`Worktree`: the one way to create, commit, land and remove a worktree."""

import contextlib
import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

import filelock
from msgspec import Struct

from summonr.config import Config
from summonr.errors import WorkspaceError
from summonr.workspace.checkpoints.disk import file_status
from summonr.workspace.git import joined, split
from summonr.workspace.names import named, printable
from summonr.workspace.worktrees import landing
from summonr.workspace.worktrees.checkout import Checkout
from summonr.workspace.worktrees.include import copy_ignored, covered, fingerprint, plain_files
from summonr.workspace.worktrees.record import FILE, Record
from summonr.workspace.worktrees.registry import (
    branch_of,
    delete_tree,
    new_record,
    register,
    route_to,
)


class Committed(Struct, frozen=True):
    commit: str | None
    """The tree's latest commit; `None` while it has none of its own."""
    left: dict[str, str]
    """The paths that are still uncommitted, each with the reason."""


class Worktree:
    """A second checkout, at `<repo>-worktrees/<name>`, on a branch of its own.

    The branch that the work is for, its `target`, moves only in `land` and only forward.
    """

    def __init__(self, user: Checkout, own: Path, record: Record, config: Config) -> None:
        self.record, self.config = record, config
        self.name, self.base, self.target = record.name, record.base, record.target
        self.branch = branch_of(record.name)
        self.path = Path(record.path)
        self.workspace = self.path / record.subfolder
        self.user = user
        self.checkout = Checkout(self.path, own, user.common)
        self._is_new = False
        self._once_ignored: set[str] = set()
        self._hold = filelock.FileLock(own / "summonr.held", blocking=False, thread_local=False)

    @classmethod
    def create(
        cls, workspace: Path, config: Config, name: str, *, branch: str | None = None
    ) -> "Worktree":
        """A new tree, already held. Its target is `branch`, or else the one that the user is on."""
        user = Checkout.holding(workspace := workspace.resolve())
        route = route_to(user, branch, name)
        return cls.add(user, new_record(user, workspace, name, route), config)

    @classmethod
    def add(cls, user: Checkout, record: Record, config: Config) -> "Worktree":
        """Make the tree that `record` describes, and hold it."""
        with contextlib.ExitStack() as rollback:
            try:
                with user.locked(config):
                    tree = cls(user, register(user, record, config, rollback), record, config)
                    tree.hold()
                    rollback.callback(tree.close)
                    tree.save()
                tree._fill()  # The slow part, which lanes do side by side.
            except OSError as error:
                raise WorkspaceError(
                    f"Cannot make the worktree {record.path}: {error}. "
                    "Check the permissions and the free space."
                ) from None
            rollback.pop_all()
        return tree

    @classmethod
    def all(cls, here: Checkout, config: Config) -> list["Worktree"]:
        """The repository's trees that summonr made, oldest first."""
        trees = []
        for file in here.common.glob(f"worktrees/*/{FILE}"):
            record = Record.load(file.parent)
            user = Checkout(Path(record.checkout), here.common, here.common)
            trees.append(cls(user if user.root.is_dir() else here, file.parent, record, config))
        return sorted(trees, key=lambda tree: tree.record.created)

    @classmethod
    def find(cls, here: Checkout, config: Config, name: str) -> "Worktree | None":
        """A kept tree. `hold` it before working in it."""
        trees = cls.all(here, config)
        return next((tree for tree in trees if tree.name == name and tree.path.is_dir()), None)

    def hold(self) -> None:
        """Mark the tree as in use, until `close` or the end of this process."""
        try:
            self._hold.acquire()
        except filelock.Timeout:
            raise WorkspaceError(f"A run is using {self.path}. Wait for it to end.") from None

    def close(self) -> None:
        self._hold.release(force=True)

    def save(self) -> None:
        self.record.save(self.checkout.own)

    def from_root(self, path: str) -> str:
        """A path of the workspace, as seen from the tree's root."""
        return Path(os.path.normpath(Path(self.record.subfolder, path))).as_posix()

    def uncommitted(self) -> list[str]:
        """Paths from the tree's root. What was copied in, or is as found, does not count."""
        paths = (path for path in self.checkout.dirty() if not covered(path, self.record.copied))
        found = self.record.as_found
        return [path for path in paths if path not in found or found[path] != self._state(path)]

    def start_work(self) -> None:
        """What has changed in a new tree so far is nobody's work.

        A set-up command makes files, and git calls a file changed straight after its checkout if
        it was committed with other line ends than its attributes ask for.
        """
        if self._is_new:
            self._is_new = False
            states = {path: self._state(path) for path in self.uncommitted()}
            self.record.as_found = {path: state for path, state in states.items() if state}
            if self.record.as_found:
                self.save()

    def ignored(self, paths: Iterable[str]) -> set[str]:
        """Those of `paths` that `commit` would pass over. They are relative to the workspace."""
        given = {self.from_root(path): path for path in paths}
        ask = ("check-ignore", "--no-index", "-z", "--stdin")
        if not (given and (found := self.checkout.git(*ask, stdin=joined(given), ok=(0, 1)))):
            return set()
        tracked = split(self.checkout.git("ls-tree", "-rz", "--name-only", "HEAD"))
        ignored = {*split(found)}.difference(tracked)
        self._once_ignored |= ignored
        return {given[path] for path in ignored}

    def commit(self, paths: Iterable[str] | None, message: str) -> Committed:
        """Commit the changes to `paths`, which are relative to the workspace; with `None`, all."""
        tree, most = self.checkout, self.config.limit.commit_file_bytes
        # No checkpoint lists a file that the run wrote while it was ignored.
        wanted = self._once_ignored.union(map(self.from_root, paths or ()))
        tree.git("read-tree", "--reset", "HEAD")  # What a command staged is judged like the rest.
        if wanted:
            self._reveal(wanted)
        chosen, left = [], {}
        for path in self.uncommitted():
            if (status := file_status(self.path / path)) and status.st_size > most:
                left[printable(path)] = f"it is over {most:,} bytes"
            elif path.endswith("/"):
                left[printable(path)] = "it has a .git of its own"
            elif paths is None or printable(path) in wanted:
                chosen.append(path)
            else:
                left[printable(path)] = "the run did not change it"
        if chosen:
            staging = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
            tree.git(*staging, stdin=joined(chosen))
            self._author("commit", "--cleanup=whitespace", "-F", "-", stdin=os.fsencode(message))
        head = tree.resolve("HEAD")
        return Committed(None if head == self.base else head, left)

    def merge(self, commit: str, message: str) -> None:
        """Merge other work in. A conflict is a `WorkspaceError`, and leaves the tree as it was."""
        options = ("--ff", "--commit", "--no-squash", "--no-autostash", "-m", message)
        try:
            self._author("merge", *options, "--end-of-options", commit)
        except WorkspaceError:
            conflicts = split(self.checkout.git("diff", "-z", "--name-only", "--diff-filter=U"))
            self.checkout.git("merge", "--abort", ok=(0, 128))
            if conflicts:
                raise WorkspaceError(f"{commit} conflicts in {named(conflicts)}.") from None
            raise

    def land(self) -> None:
        """Fast-forward the target to this tree's commit, or raise `WorkspaceError`."""
        with self.user.locked(self.config):
            landing.land(self.user, self.record, self.checkout.resolve("HEAD"))

    def obstacle(self) -> str:
        """What would be lost with the tree, or ""."""
        own = self.checkout.own
        if (own / "locked").exists():
            return "it is locked in git"
        if self.path.is_dir():
            if paths := self.uncommitted():
                return f"it holds uncommitted files: {named(paths)}"
            if paths := self._edited_copies():
                return f"it holds changed copies of ignored files: {named(paths)}"
        if self._has_unmerged_commits():
            return "it holds commits that no other branch has"
        return "git keeps its submodules' commits inside it" if (own / "modules").exists() else ""

    def rescue(self, paths: Collection[str], folder: Path) -> str:
        """Copy ignored paths, given from the tree's root, to `folder`. Returns a note for the user.

        No commit keeps them when the tree goes, and a broad rule such as `lib/` can hide real work.
        """
        try:
            for path in paths:
                for file in plain_files(self.path / path):
                    copy = folder / file.relative_to(self.path)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(file, copy)
        except OSError as error:
            raise WorkspaceError(
                f"Cannot save the ignored files of {self.path}: {error}."
            ) from None
        return f"git ignores {named(paths)}, so no commit has that. A copy is in {folder}"

    def remove(self) -> None:
        """Remove the tree and its own branch. If that would lose work, raise `WorkspaceError`."""
        self.hold()
        try:
            with self.user.locked(self.config):
                if obstacle := self.obstacle():
                    raise WorkspaceError(f"Kept the worktree {self.path}: {obstacle}.")
                self.close()
                delete_tree(self.user, self.path, self.branch)
        finally:
            self.close()

    def _reveal(self, paths: set[str]) -> None:
        """A command may have told git to overlook a file's changes."""
        rows = split(self.checkout.git("ls-files", "-vz"))
        if hidden := joined(row[2:] for row in rows if row[0] != "H" and row[2:] in paths):
            for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
                self.checkout.git("update-index", flag, "-z", "--stdin", stdin=hidden)

    def _state(self, path: str) -> str:
        hashed = fingerprint(file := self.path / path)
        return hashed and f"{hashed} {file.stat().st_mode:o}"

    def _fill(self) -> None:
        self._is_new = True
        self.checkout.git("reset", "-q", "--hard", "--no-recurse-submodules")
        self.workspace.mkdir(parents=True, exist_ok=True)
        self.record.copied = copy_ignored(self.user, self.path)
        if self.record.copied:
            self.save()

    def _author(self, command: str, *args: str, stdin: bytes = b"") -> None:
        options = (*self.checkout.identity, "-c", "maintenance.auto=false", command, "-q")
        self.checkout.git(*options, *args, stdin=stdin, timeout=self.config.limit.commit_secs)

    def _edited_copies(self) -> list[str]:
        copies = self.record.copied.items()
        return [name for name, was in copies if fingerprint(self.path / name) not in (was, "")]

    def _has_unmerged_commits(self) -> bool:
        # Named from outside, so that this works when the tree's folder has been deleted too.
        tips = (f"worktrees/{self.checkout.own.name}/HEAD", f"refs/heads/{self.branch}")
        saved = [f"--exclude={self.branch}", "--branches", "--remotes", self.base]
        saved += [] if self.user.branch() else ["HEAD"]
        return bool(
            self.user.git("rev-list", "-1", "--ignore-missing", *tips, "--not", *saved, "--")
        )
