"""`Policy`: which tool calls run, which ask first and which are refused."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from summonr.config import Config, Limits, coerce, expect
from summonr.config.config import default_home
from summonr.policy import entries, paths
from summonr.policy.decision import Decision, strictest
from summonr.policy.entries import SHELL_TOOL
from summonr.policy.files import with_files
from summonr.ports import Access

if TYPE_CHECKING:  # What a caller may pass, and then what is kept.
    Names = Sequence[str]
    Roots = Sequence[str | Path]
else:
    Names = tuple[str, ...]
    Roots = tuple[Path, ...]


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The rules for an agent's tool calls. An agent adds both `policy.toml` files to them.

    An entry of `allow`, `deny` or `ask` is a tool's name or a command's leading words, and may
    end in `*`. It is tried on every command in a script.
    """

    allow: Names | None = None
    """All that runs under `strict`. It never overrides another rule."""
    deny: Names = ()
    ask: Names = ()
    confirm: Literal["destructive", "risky"] = "destructive"
    """`risky` also asks before sudo, force pushes, pipes into a shell and history rewrites."""
    strict: bool = False
    """Run only what `allow` lists, write only inside the roots, and read no credential file."""
    read_only: bool = False
    """Refuse every tool and command that is not known to write nothing."""
    sandbox: bool = False
    """Have the operating system confine commands."""
    network: bool | None = None
    """Whether sandboxed commands reach the network. Unless a policy says so, they do not."""
    read_roots: Roots = ()
    """If given, the only folders that are read besides the workspace and `write_roots`."""
    write_roots: Roots = ()
    """Folders besides the workspace that may be written under `strict` and in the sandbox."""
    pass_env: Names = ()
    """Provider key variables that commands get after all."""

    def __post_init__(self) -> None:
        coerce(self)
        for entry in (*(self.allow or ()), *self.deny, *self.ask):
            entries.split(entry)

    def merged(self, config: Config, workspace: str | Path) -> "Policy":
        """This policy with both policy files and the config's roots. The strictest wins."""
        root = paths.real(workspace)
        policy = with_files(self, config.home, root)
        policy = replace(
            policy,
            read_roots=paths.resolved(policy.read_roots, root),
            write_roots=paths.resolved((*policy.write_roots, *config.write_roots), root),
        )
        vars(policy).update(_home=paths.real(config.home), _limit=config.limit)
        return policy

    def check(
        self, command: str, workspace: str | Path = ".", env: Mapping[str, str] | None = None
    ) -> Decision:
        """Judge a shell command without running it. `env` is this process's by default."""
        access = Access(command=expect("command", command, str))
        env = os.environ if env is None else env
        return self.check_call(SHELL_TOOL, False, access, workspace=paths.real(workspace), env=env)

    def check_call(
        self, tool: str, read_only: bool, access: Access, *, workspace: Path, env: Mapping[str, str]
    ) -> Decision:
        """Judge a tool call by its name and by what it would touch. `workspace` is resolved."""
        rules = paths.PathRules(self, workspace, self._home)
        objections = list(self._by_name(tool, read_only, access))
        # An edit reads its file too: the error for a near miss quotes it.
        for path in (*access.reads, *access.writes):
            objections += rules.on_read(path)
        for path in access.writes:
            objections += rules.on_write(path)
        if access.command is None:
            return strictest(objections, Decision(read_only=read_only and not access.writes))
        from summonr.policy.guard import Guard

        verdict = Guard(self, rules, self._limit, env).judge(access.command, tool)
        return strictest([*objections, verdict], verdict)

    def offers(self, tool: str, read_only: bool) -> bool:
        """Whether the model is told of a tool. It is not, if every call would be refused."""
        barred = self.read_only and not read_only and tool != SHELL_TOOL
        return not barred and not entries.names(self.deny, tool)

    def may_read(self, path: Path, workspace: Path) -> bool:
        """Whether the policy lets a file, or the file that it links to, be read."""
        if not self.strict and not self.read_roots:
            return True
        rules = paths.PathRules(self, workspace, self._home)
        return not any(rules.on_read(paths.real(workspace, path)))

    @cached_property
    def _home(self) -> Path:
        return paths.real(default_home())

    @cached_property
    def _limit(self) -> Limits:
        return Limits()

    def _by_name(self, tool: str, read_only: bool, access: Access) -> Iterator[Decision]:
        if entry := entries.names(self.deny, tool):
            yield Decision("deny", f"The policy denies `{entry}`.")
        if entry := entries.names(self.ask, tool):
            yield Decision("ask", f"The policy asks before `{entry}`.")
        if read_only or tool == SHELL_TOOL:  # Commands are judged one by one.
            return
        if self.read_only:
            yield Decision("deny", f"This run is read-only, and `{tool}` may write.")
        if self.strict and not access.writes and not entries.names(self.allow or (), tool):
            yield Decision("deny", f"Strict mode: `{tool}` is not on the user's allow list.")
