"""What each of `Team`'s calls does to the stored state, before the pipeline takes the run on."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from summonr.config import Config, expect, suggest
from summonr.errors import ConfigError
from summonr.team import briefs
from summonr.team.pipeline import reopen
from summonr.team.plan import REPAIR, Plan, globs
from summonr.team.state import LaneResult, TeamResult
from summonr.team.store import Store
from summonr.team.trees import Trees
from summonr.team.triage import adopt, tracked
from summonr.work.checks import describe
from summonr.work.plan import TooLong, plan_file, plan_text
from summonr.workspace.names import printable
from summonr.workspace.worktrees.checkout import Checkout

PlanLike = Plan | str | os.PathLike[str]
Order = Callable[[Store, Checkout], TeamResult]
"""Finds or makes the run to go on with. It blocks, and is called with the store's lock held."""


class RunOptions(TypedDict, total=False):
    review: bool
    """Hold the checked work on a side branch until `merge`."""
    local: bool
    """Land on the current branch even if the repository has a remote."""
    attended: bool
    """Run each worker interactively in tmux, with no watchdog."""


class MergeOptions(TypedDict, total=False):
    local: bool
    """As for `run`."""
    allow_test_edits: bool
    """Accept a repair that passed by changing tests."""
    without: str | Sequence[str]
    """Lanes that are not clean, to go on without. Their work is kept on branches."""


def start(
    plan: PlanLike, options: RunOptions, workspace: Path, settings: dict[str, Any], config: Config
) -> Order:
    _refuse_unknown("run", options, RunOptions)
    text = _text(plan, config)

    def order(store: Store, user: Checkout) -> TeamResult:
        if not (base := user.tip("")):
            raise ConfigError(f"Workers start from a commit, and {user.root} has none. Commit.")
        run = TeamResult(
            id=os.urandom(3).hex(),
            plan=text,
            plan_file="" if isinstance(plan, Plan) else printable(plan_file(plan)),
            workspace=str(workspace),
            target=user.branch(),
            base=base,
            started=time.time(),
            settings=settings,
        )
        if isinstance(plan, Plan):
            if overlap := plan.overlap(tracked(run)):
                raise ConfigError(f"The lanes {overlap}. Give each file to one lane.")
            adopt(run, plan)
        same = (old for old in store.runs() if _task(old) == _task(run))
        run = next((old for old in same if old.status == "interrupted"), run)
        for key, value in options.items():
            setattr(run, key, bool(value) or getattr(run, key))
        return run

    return order


def fix(slug: str, correction: str, allow: Sequence[str], id: str | None, config: Config) -> Order:
    if not expect("correction", correction, str).strip():
        raise ConfigError("The correction is empty. Say what the worker should do differently.")
    added = globs(allow)

    def order(store: Store, user: Checkout) -> TeamResult:
        run = store.find(id, unfinished=True)
        trees = Trees(run, user, config)
        if slug == REPAIR and run.commit:
            reopen(run, trees, slug, briefs.repair(describe(run.checks)))
        if (lane := lane_of(run, slug)).state == "conflict":
            reopen(run, trees, slug, lane.instructions)
        lane.state, lane.files = "waiting", (*lane.files, *added)
        lane.corrections.append(correction)
        return run

    return order


def merge(id: str | None, options: MergeOptions) -> Order:
    _refuse_unknown("merge", options, MergeOptions)
    given = options.get("without", ())
    without = expect("without", [given] if isinstance(given, str) else given, tuple[str, ...])

    def order(store: Store, user: Checkout) -> TeamResult:
        held = (run.id for run in store.runs() if run.status == "review" and not without)
        run = store.find(id or next(held, None), unfinished=True)
        for slug in without:
            _drop(run, lane_of(run, slug), user)
        run.reviewed |= run.status == "review"
        run.local |= bool(options.get("local"))
        run.allow_test_edits |= bool(options.get("allow_test_edits"))
        return run

    return order


def _drop(run: TeamResult, lane: LaneResult, user: Checkout) -> None:
    if lane.ok:
        raise ConfigError(f"{lane.slug} is clean, so the run does not wait for it. Name another.")
    if not any(other.ok for other in run.lanes):
        raise ConfigError("No lane is clean, so nothing would land. Use `summonr team abort`.")
    if lane.accepted and (parked := user.tip(run.side_branch)):
        shared = user.git("merge-base", parked, lane.accepted)
        if not user.contains(lane.base, shared):
            raise ConfigError(
                f"Earlier work of {lane.slug} is merged already, and would land with the rest. "
                f'Use `summonr team fix {lane.slug} "WHAT TO CHANGE"`, or `summonr team abort`.'
            )
    lane.state, lane.reason = "dropped", "You left it out."


def resume(id: str | None) -> Order:
    def order(store: Store, _: Checkout) -> TeamResult:
        run = store.find(id, unfinished=True)
        for lane in run.lanes:
            lane.state = "waiting" if lane.state in ("failed", "hung") else lane.state
        return run

    return order


def _refuse_unknown(method: str, options: Mapping[str, object], kind: type) -> None:
    for key in options.keys() - (known := kind.__annotations__):
        raise ConfigError(f"`{method}` has no option {key}.{suggest(key, known)}")


def _text(plan: PlanLike, config: Config) -> str:
    """The plan as its workers read it."""
    most = config.limit.team_plan_bytes
    too_long = f"The plan is over {most:,} bytes. Split it up, or raise limits.team_plan_bytes."
    if not isinstance(plan, Plan | str | os.PathLike):
        raise ConfigError(f"`plan` must be a Plan, text or a path, not {type(plan).__name__}.")
    try:
        text = _written_out(plan, config) if isinstance(plan, Plan) else plan_text(plan, most)
    except TooLong:
        raise ConfigError(too_long) from None
    if not text.strip():
        raise ConfigError("The plan is empty. Say what to build.")
    if "\0" in text:
        raise ConfigError("The plan is not UTF-8 text. Save it as UTF-8.")
    if len(data := text.encode(errors="replace")) > most:
        raise ConfigError(too_long)
    return data.decode()


def _written_out(plan: Plan, config: Config) -> str:
    if len(plan.lanes) > (most := config.limit.team_lanes_max):
        raise ConfigError(f"The plan has over {most} lanes. Raise limits.team_lanes_max.")
    lines = [f"Build {', '.join(lane.slug for lane in plan.lanes)}", ""]
    lines += [
        f"- {lane.slug} ({', '.join(lane.files)}): {lane.instructions}" for lane in plan.lanes
    ]
    if plan.integration:
        lines.append(f"- At the end: {plan.integration}")
    return "\n".join(lines)


def _task(run: TeamResult) -> tuple[str, str, str]:
    return run.plan, run.workspace, run.target


def lane_of(run: TeamResult, slug: str) -> LaneResult:
    if not (lane := run.lane(slug)):
        lanes = ", ".join(lane.slug for lane in run.lanes) or "not chosen yet"
        raise ConfigError(f"Run {run.id} has no lane {slug!r}. Its lanes are {lanes}.")
    return lane
