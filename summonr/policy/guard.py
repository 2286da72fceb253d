"""Holds each command of a shell script against the policy and the rules."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from summonr.config import Limits
from summonr.policy import entries, rules
from summonr.policy.decision import Decision, strictest
from summonr.policy.paths import PathRules, real
from summonr.policy.readonly import is_read_only
from summonr.policy.redact import MARK, OVERWRITES_SECRET
from summonr.policy.secrets import holds_secrets, may_name_file
from summonr.policy.shell.command import UNKNOWN, Command, Script
from summonr.policy.shell.parse import Effort, TooComplex
from summonr.policy.shell.trace import trace
from summonr.policy.shell.wrappers import script_of
from summonr.policy.targets import Targets, is_vital

if TYPE_CHECKING:
    from summonr.policy.policy import Policy

_STREAMS = ("/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2")


class Guard:
    def __init__(
        self, policy: Policy, paths: PathRules, limit: Limits, env: Mapping[str, str]
    ) -> None:
        self._policy = policy
        self._paths = paths
        self._limit = limit
        self._env = env
        self._targets = Targets(paths.workspace, policy.write_roots, env)

    def judge(self, source: str, tool: str) -> Decision:
        policy = self._policy
        if re.search("[\0\ud800-\udfff]", source):
            return Decision("deny", "The command is not valid text. Send it without binary data.")
        try:
            script = trace(source, str(self._paths.workspace), self._env, self._limit)
            guards_reads = policy.strict or (policy.read_roots and not policy.sandbox)
            looks = guards_reads or may_name_file(source)
            named = list(self._files_named(script)) if looks else []
        except TooComplex:
            advice = "The command is too long, too deeply nested or too wide to check. Split it up."
            return Decision(
                "deny" if policy.strict or policy.read_only or policy.deny else "ask", advice
            )
        objections = [*self._on_script(script), *self._on_writes(script)]
        if MARK in source and any(map(os.path.isfile, _secret_files(_written(script)))):
            objections.append(Decision("deny", OVERWRITES_SECRET))
        for command in script.commands:
            objections += self._on_command(command)
        if policy.strict and not entries.names(policy.allow or (), tool):
            objections += self._unlisted(script)
        if guards_reads:
            for path in named:
                objections += self._paths.on_read(real(path))
        if (writer := _possible_writer(script)) and policy.read_only:
            objections.append(Decision("deny", f"This run is read-only, and {writer} may write."))
        return strictest(objections, Decision(read_only=not writer, dotenvs=_secret_files(named)))

    def _on_script(self, script: Script) -> Iterator[Decision]:
        if script.fork_bomb:
            yield Decision("ask", "The script is a fork bomb, which would hang the machine.")
        if any(map(is_vital, script.writes)):
            yield Decision("ask", f"The script {rules.OVERWRITES_VITAL}.")
        if self._policy.confirm != "risky":
            return
        if script.unseen:
            yield Decision("ask", "The script gives a shell commands that cannot be seen first.")
        for file in filter(None, map(self._targets.file_loss, _written(script))):
            yield Decision("ask", f"The script changes {file}.")

    def _on_command(self, command: Command) -> Iterator[Decision]:
        policy, program, arguments = self._policy, command.program, command.arguments
        for entry in policy.deny:
            if entries.describes(entry, program, arguments):
                yield Decision("deny", f"The policy denies `{entry}`.")
        for entry in policy.ask:
            if entries.describes(entry, program, arguments):
                yield Decision("ask", f"The policy asks before `{entry}`.")
        for reason in islice(rules.destruction(command, self._targets), 1):
            yield Decision("ask", f"`{command}` {reason}.")
        if policy.confirm == "risky":
            yield from (Decision("ask", f"`{command}` {why}.") for why in rules.risk(command))
            if command.stdin is not None and script_of(command) == [command.stdin]:
                yield Decision("ask", f"`{command}` runs its input as commands.")

    def _unlisted(self, script: Script) -> Iterator[Decision]:
        if script.garbled:
            yield Decision("deny", "Strict mode: the command cannot be parsed. Simplify it.")
        for command in script.commands:
            listed = (entries.leads(entry, command.words) for entry in self._policy.allow or ())
            if not command.delegated and not any(listed):
                yield Decision("deny", f"Strict mode: `{command}` is not on the user's allow list.")

    def _on_writes(self, script: Script) -> Iterator[Decision]:
        for path in _written(script):
            if UNKNOWN not in path:
                yield from self._paths.on_write(real(path), by_command=True)
            elif self._policy.strict:
                yield Decision("deny", "Strict mode: name each file that the command writes.")

    def _files_named(self, script: Script) -> Iterator[str]:
        """The existing files among the script's operands and inputs."""
        effort = Effort(self._limit)
        for pattern in _files(script, script.reads, lambda command: command.operands):
            yield from [pattern] if os.path.lexists(pattern) else _expand(pattern, effort)


def _expand(pattern: str, effort: Effort) -> list[str]:
    """A glob's matches, a level at a time: links can make even a fruitless search endless."""
    paths = ["/" if pattern.startswith("/") else ""]
    for part in pattern.split("/"):
        folders, paths = paths, []
        for folder in folders:
            for path in glob.iglob(os.path.join(glob.escape(folder), part)):
                effort.spend(len(path))
                paths.append(path)
    return paths


def _files(
    script: Script, redirected: list[str], pick: Callable[[Command], list[str]]
) -> list[str]:
    named = [path for each in script.commands for path in each.paths(pick(each))]
    return [path for path in dict.fromkeys(redirected + named) if path not in _STREAMS]


def _written(script: Script) -> list[str]:
    return _files(script, script.writes, rules.overwritten)


def _secret_files(paths: list[str]) -> tuple[Path, ...]:
    """A link counts by its own name and by its target's."""
    return tuple(file for path in paths for file in {Path(path), real(path)} if holds_secrets(file))


def _possible_writer(script: Script) -> str | None:
    """The first part of a script that is not known to leave everything as it is."""
    for command in script.commands:
        if not is_read_only(command):
            return f"`{command}`"
    if script.garbled or script.fork_bomb or any(path not in _STREAMS for path in script.writes):
        return "the script"
    return None
