"""Runs lanes, each in its worktree under a watchdog, and judges what they leave."""

import asyncio
import contextlib
import time
from collections.abc import Sequence

from summonr.errors import ConfigError, Stop, SummonrError
from summonr.fleet.runner import run_jobs
from summonr.runtime import to_the_end
from summonr.team import briefs
from summonr.team.crew import Crew, blocking
from summonr.team.plan import EVERYTHING, INTEGRATION, REPAIR, TRIAGE, Claim
from summonr.team.state import LaneResult, LaneState
from summonr.team.trees import differing, ignored, in_workspace, seal, take_back
from summonr.team.vendors import BUILT_IN, WORKER_MARK
from summonr.team.worker import Shift
from summonr.work.isolate import prepare
from summonr.workspace.names import named
from summonr.workspace.worktrees import Worktree
from summonr.workspace.worktrees.fence import Fence

Verdict = tuple[LaneState, str]


async def run_lanes(crew: Crew, lanes: Sequence[LaneResult]) -> None:
    """Run those of `lanes` that are waiting. Each is saved as it ends."""
    waiting = {lane.slug: lane for lane in lanes if lane.state == "waiting"}

    async def record(slug: str, verdict: Verdict) -> None:
        lane = waiting[slug]
        (lane.state, lane.reason), lane.ended = verdict, time.time()
        await crew.save()
        crew.tell(f"{slug}: {lane.state}. {lane.reason or named(lane.changed)}".rstrip())

    await run_jobs(
        waiting,
        lambda slug: _run_lane(crew, waiting[slug]),
        concurrency=max(crew.config.limit.team_lanes, 1),
        failed=lambda _, error: ("failed", str(error) or repr(error)),
        on_result=record,
    )


async def _run_lane(crew: Crew, lane: LaneResult) -> Verdict:
    with contextlib.closing(await blocking(_open, crew, lane)) as tree:
        await crew.save()  # From here on the tree holds work, and is never discarded.
        verdict: Verdict | None = None
        try:
            lane.text = await work(crew, lane, tree, briefs.brief(crew.run, lane))
            lane.text = lane.text[-crew.config.limit.check_output_bytes :]
        except Stop as stop:
            verdict = "hung" if stop.status == "stalled" else "waiting", stop.reason
        except SummonrError as error:
            verdict = "failed", str(error)
        await blocking(seal, tree, lane)
    return verdict or judge(lane)


def _open(crew: Crew, lane: LaneResult) -> Worktree:
    if tree := crew.trees.kept(lane):
        tree.hold()
        take_back(tree, lane, [path for path in lane.strays if path not in Claim(lane.files)])
    else:
        if lane.path:
            crew.trees.retire(lane)
        tree, lane.furnished = crew.trees.fresh(lane.slug, lane.commit or lane.base), None
    lane.path, lane.strays = str(tree.workspace), []
    return tree


def judge(lane: LaneResult) -> Verdict:
    """Whether a sealed lane may be merged. If so, its commit is accepted."""
    claim = Claim(lane.files)
    lane.strays = [path for path in lane.changed if path not in claim]
    if lane.strays:
        return "stray", f"It changed {named(lane.strays)}, outside its lane."
    if not lane.changed and lane.slug not in (INTEGRATION, REPAIR):
        return "failed", f"It changed no file. It said: {' '.join(lane.text.split())[-300:]}"
    lane.accepted = lane.commit
    return "clean", ""


def notice_edits(crew: Crew, lane: LaneResult) -> None:
    """Judge a lane again if someone has worked in its tree since it ended. It blocks."""
    if lane.state in ("waiting", "conflict", "dropped") or not (tree := crew.trees.kept(lane)):
        return
    tree.hold()
    with contextlib.closing(tree):
        before = lane.commit
        seal(tree, lane)
        if lane.commit != before:
            lane.state, lane.reason = judge(lane)


async def work(crew: Crew, lane: LaneResult, tree: Worktree, brief: str) -> str:
    """Have a worker do `brief` in `tree`, and return its final words."""
    lane.state, lane.session, lane.ended, crew.run.reviewed = "running", "", 0, False
    lane.started = lane.active = time.time()
    attended = crew.attended_worker if lane.slug != TRIAGE else None
    with crew.harness(tree.workspace) as harness:
        site, env = harness.site, harness.site.shell.env
        if lane.slug != TRIAGE:
            lane.activity = "setting up"
            await prepare(tree, site, crew.check_file.setup)
            if lane.furnished is None:
                lane.furnished = await blocking(ignored, tree)
        added = {name: value for name, value in site.shell.env.items() if env.get(name) != value}
        fence = await blocking(Fence, tree, site.shell)
        shift = Shift(lane, tree, brief, added | {WORKER_MARK: "1"}, fence, site.redactor.redact)
        shift.doing("starting")
        task = asyncio.ensure_future((attended or crew.worker)(shift))
        try:
            await _watch(crew, shift, task, patient=bool(attended))
        finally:
            task.cancel()
            await to_the_end(asyncio.wait([task]))
        await blocking(_inspect_checkout, crew, shift)
        return task.result()


async def _watch(crew: Crew, shift: Shift, task: asyncio.Future[str], *, patient: bool) -> None:
    """Wait for `task`, and keep the lane's list of files fresh. A hung worker is a `Stop`."""
    lane, limit, began = shift.lane, crew.config.limit, time.monotonic()
    seen: dict[str, str] = {}
    while not (await asyncio.wait([task], timeout=limit.team_look_secs))[0]:
        with contextlib.suppress(SummonrError):  # The worker may be in the middle of using git.
            if seen != (seen := await blocking(_stamps, shift.tree, lane)):
                lane.changed, lane.active = in_workspace(shift.tree, sorted(seen)), time.time()
        if patient:
            continue
        if time.monotonic() - began > limit.lane_secs:
            raise Stop("stalled", f"It ran for over {limit.lane_secs:g} s (limits.lane_secs).")
        if lane.quiet_secs > limit.lane_idle_secs:
            raise Stop(
                "stalled",
                f"It did nothing new for {limit.lane_idle_secs:g} s (limits.lane_idle_secs), "
                f"after: {lane.activity}",
            )


def _stamps(tree: Worktree, lane: LaneResult) -> dict[str, str]:
    return tree.checkout.stamps({*tree.uncommitted(), *differing(tree, lane.base, "HEAD")})


def _inspect_checkout(crew: Crew, shift: Shift) -> None:
    """Another program's writes cannot be told from the user's, except by being in its lane."""
    escaped, others = (set(in_workspace(shift.tree, list(p))) for p in shift.fence.inspect())
    if crew.run.settings["vendor"] != BUILT_IN and shift.lane.files != EVERYTHING:
        escaped |= set(filter(Claim(shift.lane.files).__contains__, others))
    if escaped:
        raise ConfigError(
            f"{named(escaped)} changed in your own checkout as it worked. Look at that first."
        )
    if others:
        crew.note(f"Changed in your checkout meanwhile, and not checked: {named(others)}")
