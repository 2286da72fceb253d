"""Clears away what ended runs leave. It removes only what is merged or on a named branch."""

import shutil

from summonr.config import Config
from summonr.errors import WorkspaceError
from summonr.team.plan import TRIAGE
from summonr.team.state import TeamResult
from summonr.team.store import Store
from summonr.team.trees import PREFIX, Trees
from summonr.workspace.worktrees import Worktree
from summonr.workspace.worktrees.checkout import Checkout
from summonr.workspace.worktrees.listing import prune


def clear_away(run: TeamResult, trees: Trees) -> list[str]:
    """Remove a run's worktrees and its merged branches, and name them. It blocks."""
    removed = []
    for slug in ("", TRIAGE):
        trees.discard(slug)
    for lane in run.lanes:
        try:
            path = lane.path
            trees.retire(lane)
            if path:
                removed.append(f"worktree {path}")
        except WorkspaceError as error:
            run.note(str(error))
    user, target = trees.user, trees.user.tip(run.target)
    for branch in (run.side_branch, *run.saved):
        # A detached HEAD is no named branch.
        if run.target and target and (tip := user.tip(branch)) and user.contains(target, tip):
            user.git("branch", "-qD", branch, ok=(0, 1))  # git keeps one that is checked out.
            if not user.tip(branch):
                removed.append(f"branch {branch}")
    run.saved = [branch for branch in run.saved if user.tip(branch)]
    return removed


def collect(store: Store, user: Checkout, config: Config) -> list[str]:
    """Clear away every ended run, and forget the oldest. An unfinished run keeps its lanes."""
    removed = []
    for number, run in enumerate(run for run in store.runs() if run.over):
        removed += clear_away(run, trees := Trees(run, user, config))
        store.save(run)
        holds = any(lane.path for lane in run.lanes) or run.saved or trees.rescued.exists()
        if number >= config.limit.team_runs_kept and not holds:
            shutil.rmtree(store.folder(run))
            removed.append(f"record of run {run.id}")
    return [*removed, *_prune_orphans(store, user, config)]


def _prune_orphans(store: Store, user: Checkout, config: Config) -> list[str]:
    """Of the trees whose run's record has been deleted, remove those that hold nothing."""
    known = tuple(Trees(run, user, config).name() for run in store.runs())
    trees = (tree for tree in Worktree.all(user, config) if tree.name.startswith(PREFIX))
    pruned = prune([tree for tree in trees if not tree.name.startswith(known)])
    return [f"worktree {info.path}" for info in pruned if not info.kept]
