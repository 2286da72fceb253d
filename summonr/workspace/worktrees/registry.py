"""Adding a worktree and its branch to the repository, and taking them out again."""

import contextlib
import os
import re
import time
from pathlib import Path

from msgspec import Struct, structs

from summonr.config import Config
from summonr.errors import ConfigError, WorkspaceError
from summonr.workspace.worktrees.checkout import Checkout
from summonr.workspace.worktrees.record import Record

_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}"


def path_of(user: Checkout, name: str) -> Path:
    return Path(f"{user.root}-worktrees", name)


def branch_of(name: str) -> str:
    return f"summonr-{name}"  # Under `summonr/`, it would clash with a branch named `summonr`.


class Route(Struct, frozen=True):
    """Where a tree starts and where its work goes. The fields are those of `Record`."""

    base: str
    target: str
    target_was: str
    aside: bool = False


def route_to(user: Checkout, branch: str | None, name: str) -> Route:
    """To `branch`, or else to the user's own. A new branch starts from the user's commit."""
    if branch is not None:
        _check_side_branch(user, branch, name)
    target = branch or user.branch()
    target_was = user.tip(target)
    if not (base := target_was or user.tip("")):
        raise ConfigError(
            f"A worktree starts from a commit, and {user.root} has none. Commit first."
        )
    return Route(base, target, target_was, aside=bool(branch))


def new_record(user: Checkout, workspace: Path, name: str, route: Route) -> Record:
    if not re.fullmatch(_NAME, name):
        raise ConfigError(f"{name!r} cannot name a worktree. Use letters, digits, - and _.")
    return Record(
        name=name,
        path=str(path_of(user, name)),
        checkout=str(user.root),
        subfolder=workspace.relative_to(user.root).as_posix(),
        created=time.time(),
        **structs.asdict(route),
    )


def _check_side_branch(user: Checkout, branch: str, name: str) -> None:
    """Refuse now what git would refuse after the work has been paid for."""
    valid = branch.isprintable() and user.git("check-ref-format", "--branch", branch, ok=(0, 128))
    if valid != branch or branch in ("", branch_of(name)):
        raise ConfigError(f"{branch!r} cannot name a branch. Try one like fix/login.")
    fields = "--format=%(refname:lstrip=2) %(worktreepath)"
    for row in user.git("for-each-ref", fields, "refs/heads").splitlines():
        other, _, folder = row.partition(" ")
        if other == branch and folder:
            raise ConfigError(f"The branch {branch} is checked out in {folder}. Name another.")
        if other.startswith(f"{branch}/") or branch.startswith(f"{other}/"):
            raise ConfigError(f"git cannot have a branch {branch} beside {other}. Name another.")


def register(
    user: Checkout, record: Record, config: Config, rollback: contextlib.ExitStack
) -> Path:
    """Add an empty worktree, and return its git directory."""
    path, branch = Path(record.path), branch_of(record.name)
    if os.path.lexists(path) or user.tip(branch):
        raise WorkspaceError(
            f"{path} or the branch {branch} exists already. See `summonr worktrees`."
        )

    @rollback.callback
    def take_back() -> None:
        with user.locked(config), contextlib.suppress(WorkspaceError):
            delete_tree(user, path, branch)

    user.git(
        "worktree", "add", "-q", "--no-checkout", "--no-track", "-b", branch, str(path), record.base
    )
    link = os.fsdecode((path / ".git").read_bytes())
    return (path / link.removeprefix("gitdir:").strip()).resolve()


def delete_tree(user: Checkout, path: Path, branch: str) -> None:
    ok = (0,) if path.exists() else (0, 128)  # A kill may have left the branch with no tree.
    try:
        # Forced, for the sake of caches.
        user.git("worktree", "remove", "--force", str(path), ok=ok)
    finally:
        user.git("branch", "-qD", branch, ok=(0, 1))  # git keeps it if the tree is still there.
        with contextlib.suppress(OSError):  # The folder goes with its last tree.
            path.parent.rmdir()
