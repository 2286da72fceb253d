"""A folder of checked-out files, the user's or a worktree, and what git says of it."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from summonr.config import Config
from summonr.config.files import locked
from summonr.errors import ConfigError
from summonr.workspace.checkpoints.disk import fingerprint, status_of
from summonr.workspace.checkpoints.repository import Repository, is_cache
from summonr.workspace.git import git, split

_IDENTITY = {"user.name": "summonr", "user.email": "summonr@localhost"}
# Threads queue here, since the file lock is polled and would keep a team's lanes waiting.
_queues: dict[tuple[int, Path], threading.Lock] = {}


class Checkout(Repository):
    @classmethod
    def holding(cls, workspace: Path) -> "Checkout":
        if not (found := Repository.around(workspace)):
            raise ConfigError(
                f"A worktree needs git, and {workspace} is not in a repository, or is ignored by "
                "it. Run `git init` there and commit, or work in the folder itself."
            )
        top = git("rev-parse", "--show-toplevel", cwd=workspace)
        return cls(Path(top).resolve(), found.own, found.common)

    @contextlib.contextmanager
    def locked(self, config: Config) -> Iterator[None]:
        """Take turns at what the worktrees of a repository share: its branches and their list."""
        queue = _queues.setdefault((os.getpid(), self.common), threading.Lock())
        with queue, locked(self.common / "summonr", config.limit.lock_wait_secs):
            yield

    def resolve(self, revision: str) -> str:
        """The commit that `revision` names, or ""."""
        wanted = ("--end-of-options", f"{revision}^{{commit}}")
        return self.git("rev-parse", "-q", "--verify", *wanted, ok=(0, 1))

    def tip(self, branch: str) -> str:
        """The commit of a branch, or of HEAD for ""."""
        return self.resolve(f"refs/heads/{branch}" if branch else "HEAD")

    def branch(self) -> str:
        """The branch that is checked out; "" when HEAD is detached."""
        return self.git("branch", "--show-current")

    def contains(self, commit: str, ancestor: str) -> bool:
        return commit == ancestor or not self.git("rev-list", "-1", ancestor, f"^{commit}", "--")

    def dirty(self, apart_from: str = "") -> list[str]:
        """The paths with uncommitted changes, less untracked caches and one file's real path."""
        options = ("--untracked-files=all", "--no-renames", "--ignore-submodules=none")
        rows = split(self.git("status", "--porcelain", "-z", *options))
        paths = (row[3:] for row in rows if not (row.startswith("??") and is_cache(row[3:])))
        return [path for path in dict.fromkeys(paths) if str(self.root / path) != apart_from]

    def stamps(self, paths: Iterable[str]) -> dict[str, str]:
        """For each path, a text that changes when its file does."""
        statuses = {path: status_of(self.root / path) for path in paths}
        return {path: fingerprint(status) if status else "" for path, status in statuses.items()}

    @functools.cached_property
    def identity(self) -> list[str]:
        """Options that name an author where git has none, as in CI."""
        known = self.git("config", "--name-only", "--get-regexp", r"^user\.", ok=(0, 1)).split()
        given = _IDENTITY | {"user.email": os.environ.get("EMAIL") or _IDENTITY["user.email"]}
        return [word for key in given if key not in known for word in ("-c", f"{key}={given[key]}")]
