"""Brings the merged work's lockfiles up to date, and runs the repository's checks on it."""

import posixpath
import shlex
import shutil
import time
from typing import Self

from summonr.engine.run import Run
from summonr.result import Check
from summonr.team.crew import Crew, blocking
from summonr.team.shared import is_shared, stale_lockfiles
from summonr.team.trees import differing, in_workspace
from summonr.work.checks import detected, listed, npm_scripts, passed, run_checks
from summonr.work.isolate import prepare
from summonr.work.verify import Outcome, Verifier
from summonr.workspace.git import split
from summonr.workspace.worktrees import Worktree


class Checker:
    """For one worktree: enter it before anything is merged into that, and `check` after."""

    def __init__(self, crew: Crew, harness: Run, tree: Worktree) -> None:
        self._crew, self._harness, self._tree = crew, harness, tree
        self._protect = listed(crew.check_file.protect)
        self._verifier = Verifier(harness, self._protect)
        self._before: list[str] = []

    async def __aenter__(self) -> Self:
        self._before = self._commands()  # So that removing a script does not remove its check.
        if self._before or self._protect:
            await self._verifier.watch(required=False)
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._verifier.found:
            await blocking(self._harness.site.checkpoints.discard)

    async def check(self) -> Outcome:
        crew, run = self._crew, self._crew.run
        if not passed(locking := await self._regenerate_lockfiles()):
            outcome = Outcome(locking)
        else:
            if commands := list(dict.fromkeys([*self._before, *self._commands()])):
                await prepare(self._tree, self._harness.site, crew.check_file.setup)
                self._verifier.since = time.time()  # The new environment is no worker's edit.
            outcome = await self._verifier.verify(commands, "", final=True)
        run.checks = outcome.checks
        # Where the branch had no check of its own, there were no tests to weaken.
        run.verified = bool(run.checks) and passed(run.checks) and not self._before
        run.verified |= self._harness.verified
        scripts = npm_scripts(self._tree.workspace)
        starts = (f"npm run {name}" for name in ("dev", "start") if name in scripts)
        run.how_to_run = run.how_to_run or next(starts, "")
        return outcome

    def _commands(self) -> list[str]:
        crew, root = self._crew, self._tree.workspace
        for configured in (crew.run.settings["check"], crew.check_file.check):
            if configured is not None:
                return list(listed(configured))
        if not crew.config.trust:
            return []
        scripts = npm_scripts(root)
        declared = [f"npm run {name}" for name in ("typecheck", "build") if name in scripts]
        return [*declared, *detected(root)]

    async def _regenerate_lockfiles(self) -> list[Check]:
        crew, tree = self._crew, self._tree
        changed = await blocking(differing, tree, tree.base, "HEAD")
        if not any(map(is_shared, changed)):
            return []
        tracked = split(await blocking(tree.checkout.git, "ls-files", "-z"))
        commands = []
        for lockfile, command in stale_lockfiles(tracked, changed):
            if not (crew.config.trust and shutil.which(command.split()[0])):
                crew.note(f"{lockfile} may be out of date. Run `{command}` beside it.")
                continue
            (folder,) = in_workspace(tree, [posixpath.dirname(lockfile) or "."])
            commands.append(
                command if folder == "." else f"cd {shlex.quote(f'./{folder}')} && {command}"
            )
        if passed(checks := await run_checks(self._harness, commands, "lockfiles")):
            await blocking(self._commit_lockfiles)
        return checks

    def _commit_lockfiles(self) -> None:
        paths = filter(is_shared, in_workspace(self._tree, self._tree.uncommitted()))
        if commit := self._tree.commit(paths, "Update the lockfiles").commit:
            self._crew.trees.park(commit)
