"""The stages of a run. Each is decided from the saved state, so a run can go on from anywhere."""

import asyncio
import time
from pathlib import Path

from summonr.errors import ConfigError, Stop, SummonrError, WorkspaceError
from summonr.runtime import to_the_end
from summonr.team import briefs
from summonr.team.checking import Checker
from summonr.team.cleanup import clear_away
from summonr.team.crew import Crew, blocking
from summonr.team.delivery import deliver
from summonr.team.lanes import notice_edits, run_lanes
from summonr.team.merging import assemble
from summonr.team.plan import EVERYTHING, INTEGRATION, REPAIR
from summonr.team.report import heartbeat
from summonr.team.state import LaneResult, TeamResult, TeamStatus
from summonr.team.trees import Trees
from summonr.team.triage import triage
from summonr.work import suite
from summonr.work.checks import CheckFile, describe, passed
from summonr.work.isolate import clear_setup
from summonr.workspace.names import named
from summonr.workspace.worktrees import Worktree

Ending = tuple[TeamStatus, str]


async def proceed(crew: Crew) -> None:
    """Take the run as far as it can go without a person."""
    run = crew.run
    with crew.harness(Path(run.workspace)) as harness:
        crew.check_file = CheckFile.read(harness.site)
        await clear_setup(harness, crew.check_file.setup)
    with await blocking(crew.store.live, run):
        run.status, run.reason, run.ended = "running", "", 0
        await crew.save()
        task = asyncio.ensure_future(_Stages(crew).through())
        try:
            run.status, run.reason = await _oversee(crew, task)
        except Stop as stop:
            run.status, run.reason = "budget" if stop.status == "budget" else "blocked", stop.reason
        except SummonrError as error:
            run.status, run.reason = "blocked", str(error)
            raise
        finally:
            task.cancel()
            await to_the_end(_wind_up(crew, task))


async def _oversee(crew: Crew, task: asyncio.Future[Ending]) -> Ending:
    """Wait for `task`. Meanwhile keep the saved state fresh, and mind the clock and `abort`."""
    limit, secs = crew.config.limit, crew.budget.secs
    began = saved = told = time.monotonic()
    shown = _ways_in(crew.run)
    while not (await asyncio.wait([task], timeout=limit.team_poll_secs))[0]:
        now = time.monotonic()
        if crew.run.stage == "land":  # A stop now would misreport where the work is.
            continue
        if crew.store.abort_flag(crew.run).exists():
            return "aborted", ""
        if secs is not None and now - began > secs:
            return "budget", f"The time budget of {secs:g} s ran out."
        if shown != (shown := _ways_in(crew.run)) or now - saved >= limit.team_look_secs:
            saved = now
            await crew.save()
        if now - told >= limit.team_heartbeat_secs:
            told = now
            crew.tell(heartbeat(crew.run))
    return task.result()


def _ways_in(run: TeamResult) -> list[tuple[str, str, str]]:
    """What `open` goes by, and so must not lag."""
    return [(lane.state, lane.session, lane.tmux) for lane in run.workers]


async def _wind_up(crew: Crew, task: asyncio.Future[Ending]) -> None:
    await asyncio.gather(task, return_exceptions=True)
    (run := crew.run).halt()
    run.ended = time.time()
    await crew.save()
    if run.over:
        await blocking(clear_away, run, crew.trees)
        await crew.save()


class _Stages:
    def __init__(self, crew: Crew) -> None:
        self._crew, self._run = crew, crew.run
        self._repairs = crew.config.limit.team_repairs
        self._rechecks = crew.config.limit.team_rechecks

    async def through(self) -> Ending:
        crew, run = self._crew, self._run
        if run.stage == "triage" and (
            dirty := await blocking(crew.trees.user.dirty, run.plan_file)
        ):
            crew.note(f"The workers do not see your uncommitted changes to {named(dirty)}.")
        if not run.lanes:
            await triage(crew)
        crew.tell(f"Run {run.id} has the lanes {', '.join(lane.slug for lane in run.lanes)}.")
        for lane in run.lanes:
            await blocking(notice_edits, crew, lane)
        while True:
            await crew.begin("lanes")
            await run_lanes(crew, run.lanes)
            if repair := run.lane(REPAIR):
                run.repaired |= set(repair.changed)
            await crew.begin("merge")
            tree = await blocking(crew.trees.fresh, "", await blocking(crew.trees.tip) or run.base)
            try:
                with crew.harness(tree.workspace) as harness:
                    async with Checker(crew, harness, tree) as checker:
                        if ending := await self._merge(tree, checker):
                            return ending
            finally:
                tree.close()
                await blocking(crew.trees.discard, "")

    async def _merge(self, tree: Worktree, checker: Checker) -> Ending | None:
        """Merge, check and land. `None` says that there is more for a worker or a check to do."""
        crew, run = self._crew, self._run
        await blocking(assemble, run, crew.trees, tree)
        if stuck := [lane for lane in run.lanes if not lane.settled]:
            return _decision(stuck)
        if run.integration and not run.lane(INTEGRATION):
            return await self._add_lane(INTEGRATION, run.integration)
        if run.commit != run.validated:
            run.validated = ""
            await crew.begin("check")
            try:
                outcome = await checker.check()
            except ConfigError as error:  # No worker can mend the set-up of a check.
                return "blocked", str(error)
            if not passed(outcome.checks):
                return await self._repair()
            if outcome.edits and (ending := self._weigh_test_edits(outcome.edits)):
                return ending
            run.validated = run.commit or ""
        return await self._land(tree)

    async def _repair(self) -> Ending | None:
        self._repairs -= 1
        if self._repairs < 0:
            return "check_failed", f"`{self._run.checks[-1].command}` fails on the merged work."
        return await self._add_lane(REPAIR, briefs.repair(describe(self._run.checks)))

    def _weigh_test_edits(self, edits: str) -> Ending | None:
        """A lane may change tests, as its plan was approved. A repair needs the user's word."""
        problem = f"The check passes only with the changes to {edits}."
        touched = (suite.is_test(path) or suite.is_manifest(path) for path in self._run.repaired)
        if any(touched) and not self._run.allow_test_edits:
            return "tests_changed", problem
        self._crew.note(f"{problem} So it is not verified.")
        return None

    async def _add_lane(self, slug: str, instructions: str) -> Ending | None:
        await blocking(reopen, self._run, self._crew.trees, slug, instructions)
        self._crew.tell(f"Starting the {slug} worker on the merged lanes.")
        return None

    async def _land(self, tree: Worktree) -> Ending | None:
        crew, run = self._crew, self._run
        target = run.target or "HEAD"
        if not (tip := await blocking(crew.trees.tip)):
            return "not_landed", (
                f"{target} has been rewritten or deleted, and landing would bring its old commits "
                f"back. Move the work with: git rebase --onto {target} {run.base:.12} {run.branch}"
            )
        if tip != tree.base:
            self._rechecks -= 1
            crew.tell(moved := f"{target} has moved during the check.")
            return None if self._rechecks >= 0 else ("not_landed", moved)
        if run.review and not run.reviewed:
            return "review", "The work is merged, and waits for you."
        await crew.begin("land")
        try:
            await deliver(crew, tree)
        except WorkspaceError as error:
            return "not_landed", str(error)
        return "done", ""


def reopen(run: TeamResult, trees: Trees, slug: str, instructions: str) -> None:
    """Set a lane to start from the merged work, adding it if it is new. It blocks."""
    if lane := run.lane(slug):
        trees.retire(lane)
    else:
        run.lanes.append(lane := LaneResult(slug=slug, instructions="", files=EVERYTHING))
    lane.base = run.commit or trees.tip() or run.base
    lane.instructions, lane.state, lane.commit, lane.accepted = instructions, "waiting", "", ""


def _decision(stuck: list[LaneResult]) -> Ending:
    if unpaid := next((lane for lane in stuck if lane.state == "waiting"), None):
        return "budget", unpaid.reason
    return "blocked", f"It needs your decision on {', '.join(lane.slug for lane in stuck)}."
