"""Keeps a model's work inside its worktree, and away from what all worktrees share."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from summonr.policy import entries, rules
from summonr.policy.paths import real
from summonr.policy.readonly import is_read_only
from summonr.policy.shell.command import Command, Script
from summonr.policy.shell.parse import TooComplex
from summonr.policy.shell.trace import trace
from summonr.ports import Call, Extension, Ruling
from summonr.runtime import in_thread
from summonr.workspace.names import named

if TYPE_CHECKING:
    from summonr.tools.tool import ToolOutput
    from summonr.workspace.shell import Shell
    from summonr.workspace.worktrees.tree import Worktree

Stamps = dict[str, str]
_STASH = (
    "All worktrees of this repository share one stash, so `git stash` could take someone else's "
    "work. Make a commit instead, or read the old text with `git show HEAD:PATH`."
)


class Fence(Extension):
    """Refuses the writes to the user's checkout that it can foresee, and watches for the rest."""

    def __init__(self, tree: Worktree, shell: Shell) -> None:
        self._tree, self._shell = tree, shell
        self._watched: dict[str, Stamps] = {}
        self._escaped: set[str] = set()
        self._at_start = self._stamps()

    def inspect(self) -> tuple[set[str], set[str]]:
        """What has changed in the user's checkout: by the model's commands, and by anyone else."""
        now = self._stamps()
        changed = {path for path in _differing(self._at_start, now) if path in now}
        return changed & self._escaped, changed - self._escaped

    async def before_tool(self, call: Call) -> Ruling | None:
        script = self._trace(call.access.command or "")
        doers = [command for command in script.commands if not is_read_only(command)]
        if any(map(_uses_stash, doers)):
            return Ruling("deny", _STASH)
        for path in (*map(str, call.access.writes), *script.writes, *_targets(doers)):
            if own := self._counterpart(path):
                return Ruling("deny", f"{path} is in the user's checkout. Yours is {own}.")
        if any(map(self._names_checkout, doers)):
            self._watched[call.id] = await in_thread(self._stamps)
        return None

    async def after_tool(self, call: Call, output: ToolOutput) -> str | None:
        if (before := self._watched.pop(call.id, None)) is None:
            return None
        now = await in_thread(self._stamps)
        if not (changed := _differing(before, now) & now.keys()):
            return None
        self._escaped |= changed
        return (
            f"This changed {named(changed)} in the user's checkout, which is not yours to change. "
            f"Say so in your report, and work only in {self._tree.workspace}."
        )

    def _trace(self, source: str) -> Script:
        try:
            root, limit = str(self._tree.workspace), self._tree.config.limit
            return trace(source, root, self._shell.env, limit) if source else Script()
        except TooComplex:  # The policy refuses it, or asks the user.
            return Script()

    def _counterpart(self, path: str) -> Path | None:
        """The tree's side of a path in the user's checkout."""
        file, root = real(path), self._tree.user.root
        return self._tree.path / file.relative_to(root) if file.is_relative_to(root) else None

    def _names_checkout(self, command: Command) -> bool:
        mention = re.escape(str(self._tree.user.root)) + r"(?![\w-])"
        words = (*command.words, command.stdin or "")
        climbing = (path for word in words if ".." in word for path in command.located(word))
        return any(re.search(mention, w) for w in words) or any(map(self._counterpart, climbing))

    def _stamps(self) -> Stamps:
        return self._tree.user.stamps(self._tree.user.dirty())


def _uses_stash(command: Command) -> bool:
    def is_a(entry: str) -> bool:
        return entries.describes(entry, command.program, command.arguments)

    return is_a("git stash") and not is_a("git stash show")


def _targets(commands: list[Command]) -> Iterator[str]:
    """Where the commands run, and what they are known to overwrite."""
    for command in commands:
        yield from command.folders
        for word in rules.overwritten(command):
            yield from command.located(word)


def _differing(before: Stamps, after: Stamps) -> set[str]:
    return {path for path, _ in before.items() ^ after.items()}
