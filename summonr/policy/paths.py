"""Which paths may be read and written."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from summonr.policy.decision import Decision

if TYPE_CHECKING:
    from summonr.policy.policy import Policy

POLICY_FILE = "policy.toml"
PROJECT_POLICY = f".summonr/{POLICY_FILE}"
USER_CREDENTIALS = (
    *(".ssh", ".gnupg", ".netrc", ".git-credentials", ".config/gh", ".npmrc", ".pypirc"),
    *(".aws", ".azure", ".config/gcloud", ".kube", ".docker/config.json"),
)


class PathRules:
    """A policy's objections to paths, which must be resolved. `home` is the summonr home."""

    def __init__(self, policy: Policy, workspace: Path, home: Path) -> None:
        self.workspace = workspace
        self._policy = policy
        self._home = home

    def on_read(self, path: Path) -> Iterator[Decision]:
        policy = self._policy
        if policy.strict and self._is_credential(path):
            yield Decision("deny", f"Strict mode: {path} may hold credentials.")
        if policy.read_roots and not self._within(path, *policy.read_roots, *policy.write_roots):
            yield Decision("deny", f"{path} is outside the workspace and read_roots.")

    def on_write(self, path: Path, *, by_command: bool = False) -> Iterator[Decision]:
        """Commands write to `.git` and temp folders daily, so only `strict` holds them back."""
        policy = self._policy
        if policy.read_only:
            yield Decision("deny", f"This run is read-only, so {path} cannot be written.")
        if self._governs_agent(path):
            yield Decision("ask", f"{path} is among summonr's own settings and records.")
        if by_command and not policy.strict:
            return
        confined = policy.strict or policy.sandbox or policy.read_roots
        if confined and not self._within(path, *policy.write_roots):
            yield Decision("deny", f"{path} is outside the workspace and write_roots (--add-dir).")
        if self._in_git_folder(path):
            yield Decision("ask", f"{path} is git's own: it can run code and is not undone.")

    def _within(self, path: Path, *roots: str | Path) -> bool:
        return inside(path, self.workspace) or inside(path, *resolved(roots, self.workspace))

    def _is_credential(self, path: Path) -> bool:
        return (
            (path.name.lower().startswith(".env") and not os.path.isdir(path))
            or self._in_home(path)
            or inside(path, *credentials(Path.home()))
            or (path.name == "environ" and inside(path, Path("/proc")))
        )

    def _governs_agent(self, path: Path) -> bool:
        """Whether a write here could loosen the rules of a later run."""
        project = real(self.workspace, PROJECT_POLICY)
        return (
            path.as_posix().lower().endswith(f"/{PROJECT_POLICY}")
            or path in (project, real(self._home, POLICY_FILE))
            or ((path / POLICY_FILE) == project and os.path.exists(project))
            or self._in_home(path)
        )

    def _in_git_folder(self, path: Path) -> bool:
        skipped = len(self.workspace.parts) if inside(path, self.workspace) else 0
        return ".git" in map(str.lower, path.parts[skipped:])  # Some disks ignore case.

    def _in_home(self, path: Path) -> bool:
        """A worktree that is kept under the summonr home is a workspace like any other."""
        if not inside(path, self._home):
            return False
        return not (inside(path, self.workspace) and self._home in self.workspace.parents)


def real(*parts: str | Path) -> Path:
    path = os.path.join(*parts)
    try:
        return Path(os.path.realpath(path))
    except OSError:  # A link that cannot be read, as in /proc, cannot be followed either.
        return Path(os.path.abspath(path))


def resolved(paths: Iterable[str | Path], workspace: Path) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(real(workspace, os.path.expanduser(path)) for path in paths))


def inside(path: Path, *folders: Path) -> bool:
    return any(path.parts[: len(folder.parts)] == folder.parts for folder in folders)


@functools.lru_cache(maxsize=1)
def credentials(user: Path) -> tuple[Path, ...]:
    return resolved(USER_CREDENTIALS, user)
