"""Git worktrees that keep a run's work apart from the user's. Every call blocks."""

from summonr.workspace.worktrees.listing import WorktreeInfo, list_worktrees, prune_worktrees
from summonr.workspace.worktrees.tree import Committed, Worktree

__all__ = ["Committed", "Worktree", "WorktreeInfo", "list_worktrees", "prune_worktrees"]
