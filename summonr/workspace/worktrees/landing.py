"""Moving a branch forward to a worktree's commit. It never drops a commit or an edit."""

from summonr.errors import WorkspaceError
from summonr.workspace.git import split
from summonr.workspace.names import named
from summonr.workspace.worktrees.checkout import Checkout
from summonr.workspace.worktrees.include import covered
from summonr.workspace.worktrees.record import Record

# Spelled out, because the user's git settings can turn each of them around.
_FORWARD_ONLY = ("--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore")


def land(user: Checkout, record: Record, commit: str) -> None:
    """Fast-forward the record's target, or raise `WorkspaceError` with nothing changed."""
    target, name = record.target, record.target or "HEAD"
    tip = user.tip(target)
    if commit == record.target_was or (tip and user.contains(tip, commit)):
        return
    if record.target_was and not (tip and user.contains(tip, record.target_was)):
        raise WorkspaceError(f"{name} has been rewritten or deleted since the worktree was made.")
    if tip and not user.contains(commit, tip):
        raise WorkspaceError(f"{name} has other commits now, so it cannot be fast-forwarded.")
    history = ("log", "-z", "--format=", "--name-only", "--no-renames", "--no-show-signature")
    touched = set(split(user.git(*history, commit, f"^{tip or record.base}", "--")))
    if private := [path for path in touched if covered(path, record.copied)]:
        raise WorkspaceError(f"A commit holds ignored files that were copied in: {named(private)}.")

    if not record.aside and user.branch() == target:
        if clashing := touched.intersection(user.dirty()):
            raise WorkspaceError(f"You have uncommitted changes to {named(clashing)}.")
        user.git("merge", "-q", *_FORWARD_ONLY, commit)
    elif target:  # git refuses this for a branch that is checked out anywhere.
        user.git("branch", "-qf", "--no-track", target, commit)
    else:
        raise WorkspaceError("You have checked out a branch since the worktree was made.")
