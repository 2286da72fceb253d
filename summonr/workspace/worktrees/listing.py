"""Listing the worktrees that runs have left, and removing those that hold nothing."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from summonr.config import Config
from summonr.errors import WorkspaceError
from summonr.workspace.worktrees.checkout import Checkout
from summonr.workspace.worktrees.tree import Worktree


@dataclass(frozen=True, slots=True)
class WorktreeInfo:
    """A worktree that summonr made."""

    name: str
    path: Path
    branch: str
    kept: str
    """Why pruning keeps it; "" when it is clean, merged and idle."""


def list_worktrees(workspace: str | Path = ".", config: Config | None = None) -> list[WorktreeInfo]:
    """The worktrees of the workspace's repository, oldest first. The user's own are left out."""
    return [info for _, info in _survey(_trees(workspace, config))]


def prune_worktrees(
    workspace: str | Path = ".", config: Config | None = None
) -> list[WorktreeInfo]:
    """Remove each worktree that is clean, merged and idle. Returns all: see their `kept`."""
    return prune(_trees(workspace, config))


def prune(trees: list[Worktree]) -> list[WorktreeInfo]:
    infos = []
    for tree, info in _survey(trees):
        try:
            if not info.kept:
                tree.remove()
        except WorkspaceError as error:
            info = replace(info, kept=str(error))
        infos.append(info)
    return infos


def _trees(workspace: str | Path, config: Config | None) -> list[Worktree]:
    here = Checkout.holding(Path(workspace).expanduser().resolve())
    return Worktree.all(here, config or Config.load())


def _survey(trees: list[Worktree]) -> list[tuple[Worktree, WorktreeInfo]]:
    folders = _working_folders() if trees else {}
    return [(t, WorktreeInfo(t.name, t.path, t.branch, _why_kept(t, folders))) for t in trees]


def _why_kept(tree: Worktree, folders: dict[Path, int]) -> str:
    try:
        tree.hold()
    except WorkspaceError:
        return "a run is using it"
    tree.close()
    for folder, pid in folders.items():  # A worker can outlive the run that started it.
        if folder.is_relative_to(tree.path):
            return f"process {pid} is working in it"
    try:
        return tree.obstacle()
    except WorkspaceError as error:
        return str(error)


def _working_folders() -> dict[Path, int]:
    import psutil

    found = ((process.info["cwd"], process.pid) for process in psutil.process_iter(["cwd"]))
    return {Path(folder): pid for folder, pid in found if folder and os.path.isdir(folder)}
