"""Branches that a turn moved, and moving them back. Only `follow` writes to the repository."""

import os
from collections.abc import Collection

from summonr.errors import WorkspaceError
from summonr.workspace.checkpoints.authorship import Authorship
from summonr.workspace.checkpoints.records import Heads, Move
from summonr.workspace.checkpoints.repository import Repository
from summonr.workspace.checkpoints.store import Store
from summonr.workspace.git import NO_HELPERS, git_bytes


def moved(repository: Repository, before: Heads, after: Heads, authors: Authorship) -> list[str]:
    return [
        name
        for name in sorted(before.keys() | after.keys())
        if before.get(name) != after.get(name)
        and "" not in (before.get(name), after.get(name))
        and authors.by_command((repository.own if name == "HEAD" else repository.common) / name)
    ]


def move(repository: Repository, store: Store, names: list[str], old: Heads, new: Heads) -> Move:
    """The way from `old` to `new`, with the commits that `git gc` could drop meanwhile."""
    wanted = _commits([new.get(name, "") for name in names])
    revisions = [*wanted, *(f"^{commit}" for commit in _commits(old.values()))]
    pack = ""
    try:
        packing = (*NO_HELPERS, "pack-objects", "--revs", "--stdout", "-q", "--window=0")
        stdin = "".join(f"{line}\n" for line in revisions).encode()
        pack = store.pin(store.put(git_bytes(*packing, cwd=repository.root, stdin=stdin)))
    except WorkspaceError:
        pass  # The turn itself pruned them. `follow` says so if they are missed.
    return Move({name: (old.get(name, ""), new.get(name, "")) for name in names}, pack)


def follow(repository: Repository, store: Store, move: Move) -> None:
    """Set all the refs or none. Raises `WorkspaceError` with the reason for none."""
    now = repository.heads()
    refs = {name: pair for name, pair in move.refs.items() if now.get(name, "") != pair[1]}
    if any(now.get(name, "") != old for name, (old, _) in refs.items()):
        raise WorkspaceError("it has moved since")
    if move.pack:
        repository.git("unpack-objects", "-q", stdin=next(store.read([move.pack])))
    then = now | {name: new for name, (_, new) in refs.items()}
    old_commit, new_commit = _checked_out(now), _checked_out(then)
    if old_commit != new_commit:  # The index follows HEAD, and keeps what the user has staged.
        trees = (commit or repository.git("mktree") for commit in (old_commit, new_commit))
        repository.git("read-tree", "-i", "-m", *trees)
    _, head = refs.pop("HEAD", ("", ""))
    commands = "".join(
        f"update {name}\0{new}\0{old}\0" if new else f"delete {name}\0{old}\0"
        for name, (old, new) in refs.items()
    )
    repository.git("update-ref", "-m", "summonr", "-z", "--stdin", stdin=os.fsencode(commands))
    if head.startswith("refs/"):
        repository.git("symbolic-ref", "-m", "summonr", "HEAD", head)
    elif head:
        repository.git("update-ref", "-m", "summonr", "--no-deref", "HEAD", head)


def _checked_out(heads: Heads) -> str:
    head = heads["HEAD"]
    return heads.get(head, "") if head.startswith("refs/") else head


def _commits(values: Collection[str]) -> set[str]:
    return {value for value in values if value and not value.startswith("refs/")}
