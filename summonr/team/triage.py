"""Asks a model how to split a plan, and trusts none of its answer unchecked."""

import contextlib
import json
import re
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

from msgspec import Struct

from summonr.config import expect
from summonr.errors import ConfigError
from summonr.team import briefs
from summonr.team.crew import Crew, blocking
from summonr.team.lanes import work
from summonr.team.plan import EVERYTHING, TRIAGE, Lane, Plan
from summonr.team.state import LaneResult, TeamResult
from summonr.workspace.git import git, split

_WHOLE = Lane(slug="main", instructions="Build the whole plan.", files=EVERYTHING)


class _Answer(Struct):
    lanes: list[dict[str, Any]]
    integration: str | None = None
    how_to_run: str | None = None


async def triage(crew: Crew) -> None:
    """Give the run its lanes: those of a sound split, or else one for everything."""
    run = crew.run
    run.triage = lane = run.triage or LaneResult(slug=TRIAGE, instructions="", files=EVERYTHING)
    lane.base = run.base
    plan = await _ask(crew, lane)
    lane.state, lane.ended = "clean", time.time()
    if plan and (overlap := plan.overlap(await blocking(tracked, run))):
        crew.tell(f"The parts are tangled: {overlap}.")
        plan = None
    adopt(run, plan if plan and len(plan.lanes) > 1 else Plan(lanes=[_WHOLE]))
    await crew.save()


def adopt(run: TeamResult, plan: Plan) -> None:
    run.integration = (plan.integration or "").strip() or None
    run.lanes = [
        LaneResult(slug=x.slug, instructions=x.instructions, files=tuple(x.files), base=run.base)
        for x in plan.lanes
    ]


def tracked(run: TeamResult) -> Collection[str]:
    return split(git("ls-tree", "-rz", "--name-only", run.base, cwd=Path(run.workspace)))


async def _ask(crew: Crew, lane: LaneResult) -> Plan | None:
    run, limit, fault = crew.run, crew.config.limit, ""
    prompt = briefs.TRIAGE.format(most=limit.team_lanes_max, plan=run.plan)
    tree = await blocking(crew.trees.fresh, TRIAGE, run.base)
    try:
        for _ in range(limit.triage_attempts):
            again = fault and f"\n\n# Your last answer could not be used\n\n{fault}"
            text = await work(crew, lane, tree, prompt + again)
            try:
                return _read(text, run, limit.team_lanes_max)
            except ConfigError as error:
                fault = str(error)
    finally:
        tree.close()
        await blocking(crew.trees.discard, TRIAGE)
    crew.note(f"Triage gave no usable split, so one agent builds the whole plan. {fault}")
    return None


def _read(text: str, run: TeamResult, most: int) -> Plan:
    answer: _Answer = expect("the answer", _last_object(text), _Answer)
    if len(answer.lanes) > most:
        raise ConfigError(f"It has over {most} lanes.")
    fields = ("slug", "instructions", "files")
    lanes = [Lane(**{key: lane.get(key, "") for key in fields}) for lane in answer.lanes]
    plan = Plan(lanes=lanes, integration=answer.integration)
    run.how_to_run = " ".join((answer.how_to_run or "").split())
    return plan


def _last_object(text: str) -> object:
    """The answer, among whatever else a model or its program has printed."""
    for start in reversed([found.start() for found in re.finditer(r'\{\s*"', text)]):
        with contextlib.suppress(ValueError, RecursionError):
            if "lanes" in (value := json.JSONDecoder(strict=False).raw_decode(text, start)[0]):
                json.dumps(value, ensure_ascii=False).encode()  # A lone surrogate is refused.
                return value
    raise ConfigError('It holds no JSON object with "lanes".')
