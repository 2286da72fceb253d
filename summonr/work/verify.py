"""Runs the checks, and finds out whether a pass depends on the run's own changes to the tests."""

import contextlib
import functools
import os
import posixpath
import re
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Sequence

from msgspec import Struct

from summonr.engine.run import Run
from summonr.errors import ConfigError, ToolError, WorkspaceError
from summonr.result import Check
from summonr.runtime import in_thread, to_the_end
from summonr.tools.globs import expand, matcher
from summonr.work import inline, suite, unseen
from summonr.work.aside import Aside
from summonr.work.checks import passed, record, require_installed, run_checks
from summonr.work.manifests import with_old_settings
from summonr.workspace.checkpoints import File
from summonr.workspace.checkpoints.disk import parents
from summonr.workspace.checkpoints.found import Found
from summonr.workspace.names import named

ORIGINAL = "original tests"
_COMMITTED = "committed files"
# Local settings and what a build makes are rightly ignored, and every checkout has its own.
_MADE = re.compile(
    r"(?:^|/)(?:\.|[^./]+$)|\.egg-info/|\.(?:so|o|a|dylib|dll|pyd|class|db|sqlite3?)$"
)
_UP_TO_DATE = r"^make: (?:Nothing to be done for .*(?:test|check)|.*(?:test|check).* is up to date)"
_NOTHING_TO_RUN = (
    r"No rule to make target|no makefile found|Missing script|no tests? (?:specified|ran|found)"
    r"|ENOENT.*package\.json"
)


class Outcome(Struct, frozen=True):
    checks: list[Check]
    """On the workspace as it is."""
    edits: str = ""
    """The changed tests, named, if the checks pass only with them."""
    original: Sequence[Check] = ()
    """On the tests as the run found them."""


class Verifier:
    def __init__(self, run: Run, protect: Iterable[str]) -> None:
        self._run = run
        self._protect = _matcher([p.removeprefix(f"{run.site.root}/") for p in protect])
        self._seen: set[str] = set()
        self._checked_at = 0.0
        self.found: Found | None = None
        self.since = 0.0
        """When the workspace was as found."""
        self.ignored: Callable[[Iterable[str]], set[str]] | None = None
        """In a worktree: picks out the paths that would not be committed."""
        self.blank = False
        """At the start, the check had nothing to run."""

    async def baseline(self, commands: Sequence[str]) -> list[Check]:
        checks = await self._check(commands, "baseline")
        self.blank = any(re.search(_NOTHING_TO_RUN, c.output, re.I) for c in checks if not c.ok)
        return checks

    async def watch(self, key: str | None = None, *, required: bool) -> None:
        """Remember the workspace as it is now, or with a `key` as an earlier run found it."""
        checkpoints, self.since = self._run.site.checkpoints, time.time()
        try:
            self.found = await to_the_end(in_thread(Found, checkpoints, self._run.tell, key))
        except WorkspaceError as error:
            problem = f"Changes to the tests cannot be seen, so no pass can be verified: {error}"
            if required or self._protect:
                raise WorkspaceError(problem) from None
            self._run.warn(problem)

    async def verify(self, commands: Sequence[str], stage: str, *, final: bool) -> Outcome:
        """Only a `final` pass is tried on the original tests, and can make the run verified."""
        self._run.verified = False
        changed = await self._changed()
        if breach := self._breach(changed, stage):
            return Outcome(breach)
        checks = await self._check(commands, stage)
        if not (checks and passed(checks) and self.found):
            return Outcome(checks)
        # A check can change files, or remove a cheat once it is used.
        after = await self._changed()
        if breach := self._breach(after, stage):
            return Outcome(checks + breach)
        if not final:
            return Outcome(checks)
        if stranded := await self._without_ignored(commands, after):
            return Outcome(checks + stranded)
        edits, original = await self._on_original_tests(self.found, commands, changed, after)
        self._run.verified = passed(original)
        return Outcome(checks, "" if passed(original) else named(edits), original)

    async def stranded(self, changed: Iterable[str] | None = None) -> set[str]:
        """The run's new files that would stay behind in its worktree."""
        if not (self.ignored and self.found):
            return set()
        paths = await self._changed() if changed is None else changed
        new = [path for path in paths if path not in self.found.files and not _MADE.search(path)]
        return await in_thread(self.ignored, new)

    async def _check(
        self, commands: Sequence[str], stage: str, *, rebuild: bool = False
    ) -> list[Check]:
        """With `rebuild`, make trusts nothing that it made before."""
        env = {}
        if rebuild:
            env["MAKEFLAGS"] = f"{self._run.site.shell.env.get('MAKEFLAGS', '')} -B"
        if self.found and commands:
            await in_thread(self.found.drop_bytecode, self._checked_at)
        elif stage != "baseline":  # With no snapshot to find stale bytecode by, none is read.
            env["PYTHONPYCACHEPREFIX"] = os.devnull
        checks = await run_checks(self._run, commands, stage, env)
        self._checked_at = time.time()
        for check in checks:
            if check.command not in self._seen:
                self._seen.add(check.command)
                require_installed(check)
        skipped = any(re.search(_UP_TO_DATE, check.output, re.M) for check in checks)
        if skipped and passed(checks) and not rebuild:  # A stamp file is no evidence.
            return await self._check(commands, stage, rebuild=True)
        return checks

    async def _changed(self) -> set[str]:
        return await to_the_end(in_thread(self.found.changed)) if self.found else set()

    def _breach(self, changed: Iterable[str], stage: str) -> list[Check]:
        """A failed check, if a protected path is among `changed`."""
        protect = self._protect
        paths = [p for p in changed if protect and any(map(protect.fullmatch, (p, *parents(p))))]
        return self._fail("protect", "These files are protected. Restore them", paths, stage)

    def _fail(self, name: str, problem: str, paths: Collection[str], stage: str) -> list[Check]:
        if not paths:
            return []
        return [record(self._run, Check(name, 1, f"{problem}: {named(paths)}", stage=stage))]

    async def _on_original_tests(
        self, found: Found, commands: Sequence[str], before: set[str], after: set[str]
    ) -> tuple[Collection[str], list[Check]]:
        """The changed files of the suite, and the checks without those changes."""
        site = self._run.site
        if above := await in_thread(unseen.settings_above, site.root, self.since):
            return above, self._fail(ORIGINAL, "Changed outside the workspace", above, ORIGINAL)
        files, lost = await in_thread(self._stand_ins, found, commands, before, after)
        if lost:
            return lost, self._fail(ORIGINAL, "Too large to put back", lost, ORIGINAL)
        files |= dict.fromkeys(await in_thread(unseen.startup_hooks, site.root, self.since))
        if not files:
            return (), []
        rebuild = any(map(suite.MAKEFILE.search, files))
        async with self._swapped(files):
            checks = await self._check(commands, ORIGINAL, rebuild=rebuild)
            again = await self._changed() if passed(checks) else ()
        rewritten = [p for p in again if p in files and files[p] and suite.is_test_code(p)]
        return files, checks + self._fail(ORIGINAL, "Changed by the check", rewritten, ORIGINAL)

    async def _without_ignored(self, commands: Sequence[str], changed: set[str]) -> list[Check]:
        """A failed check, if the pass needs new files that would stay behind in the worktree."""
        if not (paths := await self.stranded(changed)):
            return []
        async with self._swapped(dict.fromkeys(paths)):
            if passed(await self._check(commands, _COMMITTED)):
                return []
        problem = "The check needs files that git ignores. Move them, or change .gitignore"
        return self._fail(_COMMITTED, problem, paths, _COMMITTED)

    @contextlib.asynccontextmanager
    async def _swapped(self, files: dict[str, File | None]) -> AsyncIterator[None]:
        aside = Aside(self._run.site.root, self._run.site.config)
        try:
            await to_the_end(in_thread(aside.swap, files))
            yield
        finally:
            await to_the_end(in_thread(aside.restore))

    def _stand_ins(
        self, found: Found, commands: Sequence[str], before: set[str], after: set[str]
    ) -> tuple[dict[str, File | None], set[str]]:
        """What to put in the place of each changed file of the suite, and those that are lost."""
        if not (changed := before | after):
            return {}, set()
        root = self._run.site.root
        members = suite.Suite(commands, found.files, _reader(found), blank=self.blank)
        # A link can take the place of a whole folder of tests.
        edits = {path for path in changed if path in members}
        if found.newly_ignored:  # Linters pass over what git ignores.
            edits |= changed & {".gitignore"}
        edits |= changed & {folder for path in edits for folder in parents(path)}
        files = found.originals(edits)
        lost = edits - files.keys()
        sources = [p for p in changed - edits if p.endswith(inline.SUFFIXES) and p in found.files]
        mixed = found.originals(sources) | {p: files[p] for p in files if suite.is_manifest(p)}
        for path, old in mixed.items():
            if new := File.read(root / path):
                merge = with_old_settings if path in files else inline.with_old_tests
                data = merge(posixpath.basename(path), old.data if old else b"", new.data)
                files[path] = File(data, new.mode)
                if data == new.data and (path in after or path not in before):
                    del files[path]
        return files, lost


def _reader(found: Found) -> Callable[[str], str]:
    @functools.cache
    def read(path: str) -> str:
        file = found.originals([path]).get(path) if path in found.files else None
        return file.data.decode(errors="replace").replace("\r\n", "\n") if file else ""

    return read


def _matcher(globs: Sequence[str]) -> re.Pattern[str] | None:
    try:
        options = [each.strip("/") for glob in globs for each in expand(glob.replace("\\", "/"))]
        return matcher(options, exclude=False) if options else None
    except ToolError as error:
        raise ConfigError(f"`protect` has a bad entry. {error}") from None
