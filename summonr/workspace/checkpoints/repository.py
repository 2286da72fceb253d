"""What a checkpoint needs to know of the user's repository. Nothing here writes to it."""

import functools
from collections.abc import Collection
from pathlib import Path
from typing import Any

from summonr.errors import WorkspaceError
from summonr.workspace.checkpoints.disk import behind_link, fingerprint, status_of
from summonr.workspace.checkpoints.records import Heads
from summonr.workspace.checkpoints.store import Store
from summonr.workspace.git import NO_HELPERS, git, joined, split

# These count as ignored whether or not a rule says so, unless the repository tracks them.
CACHES = frozenset(
    {
        ".DS_Store",
        ".coverage",
        ".git",
        ".gradle",
        ".hypothesis",
        ".ipynb_checkpoints",
        ".mypy_cache",
        ".next",
        ".nox",
        ".nyc_output",
        ".pytest_cache",
        ".ruff_cache",
        ".tox",
        ".venv",
        "__pycache__",
        "node_modules",
    }
)
_ASK_IGNORED = ("check-ignore", "--no-index", "--stdin", "-z")


class Repository:
    """The repository around a workspace."""

    def __init__(self, root: Path, own: Path, common: Path) -> None:
        self.root = root
        self.own = own
        """The git directory of this worktree."""
        self.common = common

    @classmethod
    def around(cls, root: Path) -> "Repository | None":
        """`None` outside a repository, and in a folder that the repository ignores."""
        for top in (root, *root.parents):
            if status := status_of(top / ".git"):
                break
        else:
            return None
        try:
            found = cls(root, *_git_folders(root, fingerprint(status)))
            ignored = top != root and found.git(*_ASK_IGNORED, stdin=b".\0", ok=(0, 1))
        except WorkspaceError:  # A broken or foreign repository is just more files.
            return None
        return None if ignored else found

    def git(self, *args: str, **options: Any) -> str:
        return git(*NO_HELPERS, *args, cwd=self.root, **options)

    def tracked_though_ignored(self) -> set[str]:
        caches = (f"--exclude={name}" for name in CACHES)
        return set(split(self.git("ls-files", "-zci", "--exclude-standard", *caches)))

    def staged(self) -> dict[str, str | None]:
        """The blob of each path that is staged for the next commit; `None` for a deletion."""
        raw = ("--cached", "--raw", "-z", "--no-abbrev", "--no-renames", "--relative")
        fields = split(self.git("diff", *raw))
        rows = zip(fields[::2], fields[1::2], strict=True)
        return {path: None if row.endswith("D") else row.split()[3] for row, path in rows}

    def heads(self) -> Heads:
        """HEAD, and the branches other than those of other worktrees, which are given as ""."""
        fields = "--format=%(HEAD) %(refname) %(objectname) %(worktreepath)"
        heads = {}
        for line in self.git("for-each-ref", fields, "refs/heads").splitlines():
            name, commit, worktree = line[2:].split(" ", 2)
            heads[name] = "" if worktree and line[0] != "*" else commit
            if line[0] == "*":
                heads["HEAD"] = name
        if "HEAD" not in heads:
            unborn = self.git("symbolic-ref", "-q", "HEAD", ok=(0, 1))
            heads["HEAD"] = unborn or self.git("rev-parse", "HEAD")
        return heads


@functools.lru_cache(maxsize=64)
def _git_folders(root: Path, _fingerprint: str) -> tuple[Path, Path]:
    """A checkout's own git directory and the shared one. git is asked again if `.git` changes."""
    own, common = git("rev-parse", "--git-dir", "--git-common-dir", cwd=root).split("\n")
    return (root / own).resolve(), (root / common).resolve()


def is_cache(path: str) -> bool:
    return not CACHES.isdisjoint(path.split("/"))


def ignored(
    paths: Collection[str], root: Path, repository: Repository | None, store: Store
) -> set[str]:
    """Those of `paths` that are caches or match an ignore rule."""
    caches = set(filter(is_cache, paths))
    # The dot keeps a name that starts with a colon from being read as a pattern.
    asked = joined(f"./{path}" for path in set(paths) - caches if not behind_link(root, path))
    if not asked:
        return caches
    if repository:
        found = repository.git(*_ASK_IGNORED, stdin=asked, ok=(0, 1))
    else:
        found = store.text(*_ASK_IGNORED, root=root, stdin=asked, ok=(0, 1))
    return caches | {path[2:] for path in split(found)}
