"""Merges the clean lanes in a worktree, and settles the files that they share. It blocks."""

from summonr.errors import WorkspaceError
from summonr.team.shared import is_lockfile, is_shared, merged_document
from summonr.team.state import TeamResult
from summonr.team.trees import Trees, differing
from summonr.workspace.git import git_bytes
from summonr.workspace.names import named
from summonr.workspace.worktrees import Worktree


def assemble(run: TeamResult, trees: Trees, tree: Worktree) -> None:
    """Bring all clean work into `tree` and park it. A lane that does not merge is marked."""
    # It holds the user's own commits too. If it clashes with a moved branch, the lanes show why.
    if parked := trees.user.tip(run.side_branch):
        _merge(tree, parked, f"Merge {run.side_branch}")
    for lane in run.lanes:
        if lane.ok and (conflicts := _merge(tree, lane.accepted, f"Merge lane {lane.slug}")):
            lane.state = "conflict"
            lane.reason = (
                f"Its commit {lane.accepted:.12} conflicts in {named(conflicts)} "
                f"with another lane or with newer commits of {run.target or 'HEAD'}."
            )
    if (head := tree.checkout.resolve("HEAD")) != tree.base or parked:
        trees.park(head)


def _merge(tree: Worktree, commit: str, message: str) -> list[str]:
    """Merge `commit`, or leave the tree as it was and return the paths in conflict."""
    git, identity = tree.checkout.git, tree.checkout.identity
    try:
        tree.merge(commit, message)
        return []
    except WorkspaceError:
        git(*identity, "merge", "-q", "--no-ff", "--no-commit", "--no-squash", commit, ok=(0, 1))
        if not (paths := list(dict.fromkeys(differing(tree, "--diff-filter=U")))):
            raise
    if conflicts := [path for path in paths if not (is_shared(path) and _settle(tree, path))]:
        git("reset", "-q", "--hard")
    else:
        git("--literal-pathspecs", "add", "--", *paths)
        git(*identity, "commit", "-qm", message, timeout=tree.config.limit.commit_secs)
    return conflicts


def _settle(tree: Worktree, path: str) -> bool:
    """Write a shared file with both sides' changes, if that can be done."""
    shown = (("cat-file", "blob", f":{stage}:{path}") for stage in (1, 2, 3))
    base, ours, theirs = (git_bytes(*show, cwd=tree.path, ok=(0, 128)) for show in shown)
    if (file := tree.path / path).is_symlink() or not (ours and theirs):
        return False
    if is_lockfile(path):
        file.write_bytes(ours)  # It is regenerated once all lanes are in.
    elif path.endswith((".json", ".toml")):
        try:
            texts = (side.decode("utf-8-sig") for side in (base, ours, theirs))
            file.write_bytes(merged_document(path, *texts).encode())
        except ValueError:
            return False
    else:
        file.write_bytes(_union(tree, ours, base, theirs))
    return True


def _union(tree: Worktree, *sides: bytes) -> bytes:
    """Both sides' lines, for a manifest that is a list of lines."""
    files = [tree.checkout.own / f"side-{number}" for number in range(len(sides))]
    for file, side in zip(files, sides, strict=True):
        file.write_bytes(side)
    return git_bytes("merge-file", "-p", "--union", *files, cwd=tree.path)
