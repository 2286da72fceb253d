"""What goals and steps share: their options, their start, and taking up an unfinished run."""

import abc
import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

import msgspec
from msgspec import Struct

from summonr.config import coerce
from summonr.engine.conversation import Conversation
from summonr.engine.run import Run
from summonr.errors import ConfigError
from summonr.messages import Image, Text
from summonr.result import Check
from summonr.runtime import in_thread, to_the_end
from summonr.session import Session
from summonr.session.records import Noted
from summonr.work.aside import recover
from summonr.work.checks import CheckFile, listed, project_checks, require_programs
from summonr.work.driver import Driver
from summonr.work.task import Parts, Task
from summonr.work.verify import Verifier

if TYPE_CHECKING:
    from summonr.workspace.worktrees import Worktree


class Options(TypedDict, total=False):
    """The keywords that `run_steps` passes on."""

    check: str | Sequence[str] | None
    protect: str | Sequence[str]
    worktree: bool
    branch: str | None


class Identity(NamedTuple):
    kind: str
    text: str
    """What the same task is known again by."""
    title: str
    """For a commit."""


class Unfinished(Struct):
    """The session's note on a run that has not ended `done`. Journals depend on these names."""

    task: str
    workspace: str
    options: dict[str, Any]
    file: CheckFile
    """The check file as first read, since the run may have edited it."""
    commands: tuple[str, ...]
    first_turn: int
    tree: str | None = None
    found: str | None = None
    """The key of the workspace as found; empty if that could not be saved."""
    blank: bool = False
    steps: list[int] = []
    """For each finished step, how many turns the session then had."""

    @classmethod
    def read(cls, session: Session, kind: str) -> "Unfinished | None":
        return msgspec.convert(note, cls) if (note := session.notes.get(kind)) else None

    def write(self, session: Session, kind: str) -> None:
        session.append(Noted(kind, msgspec.to_builtins(self)))


@dataclass(frozen=True, kw_only=True)
class CheckedTask(Task):
    """Work that a check decides."""

    check: str | Sequence[str] | None = None
    """Replaces the project's own check. An empty list runs none."""
    protect: str | Sequence[str] = ()
    """Globs that the run may not change, besides those in the check file."""
    worktree: bool = False
    """Work in a git worktree, and fast-forward the current branch when done."""
    branch: str | None = None
    """Work in a git worktree, commit to this branch, and leave the current one alone."""

    def __post_init__(self) -> None:
        coerce(self)
        listed(self.check, "`check`")
        listed(self.protect, "`protect`")
        if self.branch is not None and not self.branch.strip():
            raise ConfigError("`branch` is empty. Name the branch for the work.")

    @abc.abstractmethod
    def _identity(self) -> Identity: ...

    @abc.abstractmethod
    async def _work(self, driver: Driver, state: Unfinished, baseline: list[Check]) -> None: ...

    @property
    def _own_commands(self) -> Sequence[str]:
        """The checks that it has besides the project's."""
        return ()

    @property
    def _file(self) -> str:
        """The real path of the file that its text came from, or ""."""
        return ""

    @property
    def _needs_original_tests(self) -> bool:
        return False

    async def perform(self, conversation: Conversation, attachments: Parts) -> None:
        run = conversation.run
        kind, text, _ = self._identity()
        state = self._state(run)
        first, *rest = (await conversation.rewritten(text, attachments)).parts
        objective = first.text if isinstance(first, Text) else text
        parts = [part for part in rest if isinstance(part, Text | Image)]
        # Made before the move to a worktree, as `protect` may name paths in the checkout.
        verifier = Verifier(run, listed(state.file.protect) + listed(self.protect))
        async with self._site(conversation, state) as tree:
            await to_the_end(in_thread(recover, run.site.root, run.site.config, run.warn))
            baseline = await self._survey(run, state, verifier)
            verifier.ignored = tree.ignored if tree else None
            state.write(run.session, kind)
            earlier = run.session.turns[state.first_turn :]
            if earlier:
                verifier.since = earlier[0].at
            run.changes += [turn.changes for turn in earlier if turn.changes]
            driver = Driver(conversation, verifier, objective, parts)
            if not earlier:
                await driver.scout()
            await self._work(driver, state, baseline)
            if tree and (paths := await verifier.stranded()):
                from summonr.work.isolate import rescue

                await to_the_end(in_thread(rescue, run, tree, paths))
        run.session.append(Noted(kind, None))

    async def _survey(self, run: Run, state: Unfinished, verifier: Verifier) -> list[Check]:
        """Run the baseline, and fix what later passes are compared with."""
        await require_programs(run, [*state.commands, *self._own_commands])
        baseline = await verifier.baseline(state.commands)
        required = self._needs_original_tests and bool(state.commands)
        await verifier.watch(state.found, required=required)
        if state.found is None:
            state.found, state.blank = verifier.found.key if verifier.found else "", verifier.blank
        verifier.blank = state.blank
        return baseline

    def _state(self, run: Run) -> Unfinished:
        """Where the same task last stopped in this session, or a fresh start."""
        kind, text, _ = self._identity()
        session, root = run.session, str(run.site.root)
        options = {f.name: getattr(self, f.name) for f in fields(self) if f.kw_only and f.init}
        old = Unfinished.read(session, kind)
        if not old or (old.task, old.workspace) != (text, root):
            old, file = None, CheckFile.read(run.site)
        else:
            file = old.file if run.site.config.trust else CheckFile()
        if self.check is not None:
            commands = listed(self.check)
        elif old and old.options["check"] is None and run.site.config.trust:
            commands = old.commands
        else:
            commands = project_checks(run, file)
        if not old:
            return Unfinished(text, root, options, file, commands, len(session.turns))
        if (self.worktree or self.branch) and not old.tree:
            raise ConfigError(
                "This work was begun outside a worktree. Resume it there, or use a new session."
            )
        run.tell("Resuming, against the check file and the tests as the first run found them.")
        options["branch"] = self.branch or old.options["branch"]
        old.options, old.commands = options, commands
        old.steps = [count for count in old.steps if count <= len(session.turns)]  # Not undone.
        old.first_turn = min(old.first_turn, len(session.turns))
        return old

    @contextlib.asynccontextmanager
    async def _site(
        self, conversation: Conversation, state: Unfinished
    ) -> "AsyncIterator[Worktree | None]":
        if not (self.worktree or self.branch or state.tree):
            yield None
            return
        from summonr.work.isolate import isolated

        async with isolated(
            conversation,
            title=self._identity().title,
            branch=state.options["branch"],
            setup=state.file.setup,
            name=state.tree,
            plan_file=self._file,
        ) as tree:
            if tree.name != state.tree:  # A new one has none of the earlier work.
                state.tree, state.found, state.steps = tree.name, None, []
                state.first_turn = len(conversation.session.turns)
            yield tree
