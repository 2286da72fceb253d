"""A run's worktrees and branches. Every method blocks."""

import contextlib
import itertools
import os
from pathlib import Path

from summonr.config import Config
from summonr.errors import WorkspaceError
from summonr.team.state import LaneResult, TeamResult
from summonr.team.store import Store
from summonr.work.aside import recover
from summonr.workspace.checkpoints.repository import is_cache
from summonr.workspace.git import joined, split
from summonr.workspace.names import named, printable
from summonr.workspace.worktrees import Worktree
from summonr.workspace.worktrees.checkout import Checkout
from summonr.workspace.worktrees.include import plain_files
from summonr.workspace.worktrees.registry import Route, branch_of, delete_tree, new_record, path_of

PREFIX = "team-"


class Trees:
    def __init__(self, run: TeamResult, user: Checkout, config: Config) -> None:
        self._run, self._config, self.user = run, config, user
        self._workspace = Path(run.workspace)
        self.rescued = Store(user).folder(run) / "ignored"
        """Keeps what workers made and git ignores, since no branch can."""

    def name(self, slug: str = "") -> str:
        return f"{PREFIX}{self._run.id}-{slug}".removesuffix("-")

    def fresh(self, slug: str, base: str) -> Worktree:
        """A held tree, in place of any that has no work in it. The merge's own has no slug."""
        self.discard(slug)
        route = Route(base, self._run.target, self._run.base)
        record = new_record(self.user, self._workspace, self.name(slug), route)
        return Worktree.add(self.user, record, self._config)

    def tip(self) -> str:
        """The commit of the user's branch; "" if the run's base is no longer in its history."""
        tip = self.user.tip(self._run.target)
        return tip if tip and self.user.contains(tip, self._run.base) else ""

    def kept(self, lane: LaneResult) -> Worktree | None:
        name = self.name(lane.slug)
        return Worktree.find(self.user, self._config, name) if lane.path else None

    def discard(self, slug: str) -> None:
        """Remove a tree that no worker's work is in, even one that a crash left half made."""
        path = path_of(self.user, self.name(slug))
        branch = branch_of(self.name(slug))
        if path.exists():  # A kill may have come while a check had its tests set aside.
            inside = self._workspace.relative_to(self.user.root)
            recover(path / inside, self._config, lambda _: None)
        if path.exists() or self.user.tip(branch):
            with self.user.locked(self._config):
                delete_tree(self.user, path, branch)

    def retire(self, lane: LaneResult) -> None:
        """Remove a lane's tree, once all that it holds is merged or on a named branch."""
        if tree := self.kept(lane):
            self._rescue(tree, lane)
            try:
                tree.remove()
            except WorkspaceError:
                self._keep_work(tree, lane)
                tree.remove()
        else:
            if lane.path:  # Someone has deleted its folder.
                self.keep(lane.slug, self.user.tip(branch_of(self.name(lane.slug))))
            self.discard(lane.slug)
        lane.path = ""

    def keep(self, label: str, commit: str) -> None:
        """Put `commit` on a branch of its own, unless the side branch has it."""
        parked = self.user.tip(self._run.side_branch) or self._run.base
        if commit and not (label and self.user.contains(parked, commit)):
            branch = "-".join(filter(None, [self._run.side_branch, label, commit[:7]]))
            self._point(branch, commit)
            self._run.saved = list(dict.fromkeys([*self._run.saved, branch]))

    def park(self, commit: str) -> None:
        """Move the side branch to `commit`. What that would drop gets a branch of its own."""
        run = self._run
        if (old := self.user.tip(run.side_branch)) and not self.user.contains(commit, old):
            self.keep("", old)
        if old != commit:
            self._point(run.side_branch, commit)
        if commit != run.commit:
            run.checks, run.validated, run.verified = [], "", False
        run.branch, run.commit = run.side_branch, commit

    def _keep_work(self, tree: Worktree, lane: LaneResult) -> None:
        tree.hold()
        with contextlib.closing(tree):
            seal(tree, lane)
        if tree.obstacle():
            self.keep(lane.slug, lane.commit)

    def _rescue(self, tree: Worktree, lane: LaneResult) -> None:
        """Save what the lane made and git ignores. What is large is taken for a build's output."""
        if lane.furnished is None:
            return
        made = {*ignored(tree)} - {*lane.furnished}
        most = self._config.limit.commit_file_bytes
        if small := {path for path in made if _fits(tree.path / path, most)}:
            self._run.note(tree.rescue(small, self.rescued / lane.slug))
        if large := made - small:
            self._run.note(f"Not kept, being ignored and over {most:,} bytes: {named(large)}")

    def _point(self, branch: str, commit: str) -> None:
        with self.user.locked(self._config):
            self.user.git("branch", "-qf", "--no-track", branch, commit)


def in_workspace(tree: Worktree, paths: list[str]) -> list[str]:
    """Paths from the tree's root, as seen from the workspace."""
    inside = tree.record.subfolder
    return [printable(os.path.relpath(path, inside).replace(os.sep, "/")) for path in paths]


def differing(tree: Worktree, *commits: str) -> list[str]:
    return split(tree.checkout.git("diff", "-z", "--name-only", "--no-renames", *commits, "--"))


def ignored(tree: Worktree) -> list[str]:
    """The files and whole folders that an ignore rule names, apart from tools' caches."""
    rows = split(tree.checkout.git("status", "--porcelain", "-z", "-unormal", "--ignored=matching"))
    paths = (row[3:].rstrip("/") for row in rows if row.startswith("!! "))
    return [path for path in paths if not is_cache(path)]


def _fits(path: Path, most: int) -> bool:
    sizes = (file.stat().st_size for file in plain_files(path))
    return all(total <= most for total in itertools.accumulate(sizes))


def seal(tree: Worktree, lane: LaneResult) -> None:
    """Make all that is new in the tree one commit, whatever its worker did with git."""
    git, last = tree.checkout.git, lane.accepted or lane.base
    if tree.checkout.resolve("HEAD") != lane.commit or tree.uncommitted():
        git("update-ref", f"refs/heads/{tree.branch}", last)
        git("symbolic-ref", "HEAD", f"refs/heads/{tree.branch}")
        message = f"{lane.slug}: {lane.instructions.strip().splitlines()[0]:.60}"
        committed = tree.commit(None, message.replace("\0", ""))
        lane.commit = committed.commit or tree.base
        if left := committed.left:
            files = named(f"{path} ({why})" for path, why in left.items())
            raise WorkspaceError(f"Cannot commit {files} in {tree.path}.")
    lane.changed = in_workspace(tree, differing(tree, lane.base, "HEAD"))


def take_back(tree: Worktree, lane: LaneResult, paths: list[str]) -> None:
    """Put `paths` back as the lane found them."""
    changed = differing(tree, lane.base, "HEAD")
    pairs = zip(changed, in_workspace(tree, changed), strict=True)
    if chosen := [path for path, shown in pairs if shown in paths]:
        source = (f"--source={lane.base}", "--pathspec-from-file=-", "--pathspec-file-nul")
        tree.checkout.git("--literal-pathspecs", "restore", "-SW", *source, stdin=joined(chosen))
