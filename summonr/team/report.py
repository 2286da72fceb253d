"""A run in plain words: what happened, where the work is, and what to do next."""

from collections import defaultdict
from collections.abc import Iterator

from summonr.describe import counted
from summonr.team.plan import REPAIR
from summonr.team.shared import is_shared
from summonr.team.state import LaneResult, TeamResult

_CHECK_LINES = 20
_NEED_FIXES = ({"stray"}, {"conflict"}, {"stray", "conflict"})  # Resuming changes nothing.
_FIX = 'summonr team fix {} "WHAT TO CHANGE" --run {}'


def report(run: TeamResult) -> str:
    lanes = (f"  {lane.slug}: {lane.state}. {lane.reason or _files(lane)}" for lane in run.lanes)
    steps = [f"  {step}" for step in _next_steps(run)]
    lines = [
        f"Run {run.id}: {run.status}. {run.reason}".rstrip(),
        *lanes,
        *_contested(run),
        *_evidence(run),
        *_whereabouts(run),
        *(f"Note: {note}" for note in run.notes),
        *(["Next:", *steps] if steps else []),
    ]
    return "\n".join(lines)


def heartbeat(run: TeamResult) -> str:
    lanes = (f"{lane.slug} {lane.state} ({_files(lane)})" for lane in run.lanes)
    return f"{run.stage}: {', '.join(lanes) or 'in progress'}"


def _files(lane: LaneResult) -> str:
    return f"{counted(len(lane.changed), 'file')} changed"


def _contested(run: TeamResult) -> Iterator[str]:
    authors = defaultdict(list)
    for lane in run.lanes:
        for path in lane.changed:
            authors[path].append(lane)
    for path, lanes in authors.items():
        if len(lanes) > 1 and not is_shared(path) and any(path in lane.strays for lane in lanes):
            names = ", ".join(lane.slug for lane in lanes)
            if all(path in lane.strays for lane in lanes):
                yield f"{names} each made their own {path}. It is shared glue: give it to one lane."
            else:
                yield f"{path} is contested by {names}."


def _evidence(run: TeamResult) -> Iterator[str]:
    for check in run.checks:
        stage = f" ({check.stage})" if check.stage else ""
        yield f"Check `{check.command}`{stage}: {'passed' if check.ok else f'exit {check.status}'}"
        if not check.ok:
            yield from (f"  | {line}" for line in check.output.splitlines()[-_CHECK_LINES:])
    if run.validated and not run.checks:
        yield 'Unverified: there is no check to run. Put check = "CMD" in .summonr/check.toml.'


def _whereabouts(run: TeamResult) -> Iterator[str]:
    target = run.target or "HEAD"
    if run.status == "done" and not run.remote:
        yield f"Landed on {target} at {run.commit or '':.12}."
    elif run.remote:
        yield f"Pushed {run.branch} to {run.remote}. {target} is untouched."
    elif run.stage == "land" and run.status in ("interrupted", "aborted"):
        yield f"It stopped while landing {run.commit or '':.12}, which {target} may have."
    elif run.status != "running":
        parked = f"The clean work is on the branch {run.branch}. " if run.branch else ""
        yield f"{parked}{target} is untouched."
    if run.saved:
        yield f"Unmerged work is kept on {', '.join(run.saved)}."
    if run.status == "done" and run.how_to_run:
        yield f"To run it{f', on {run.branch}' if run.remote else ''}: {run.how_to_run}"


def _next_steps(run: TeamResult) -> Iterator[str]:
    """Each command names the run, since a later one may have begun by the time it is typed."""
    if run.remote:
        yield f"Review and merge {run.url}" if run.url else f"Open a pull request for {run.branch}."
    if run.over or run.status == "running":
        return
    for lane in run.lanes:
        if not lane.settled and lane.state != "waiting":
            yield f"Run {lane.slug} again: {_FIX.format(lane.slug, run.id)}"
            if lane.strays:
                yield "  That takes back its stray changes. To keep one, add --allow PATH."
            yield f"  Or look first: summonr team open {lane.slug} --run {run.id}"
            if any(other.ok for other in run.lanes):
                yield f"  Or land the rest: summonr team merge {run.id} --without {lane.slug}"
    if run.status in ("check_failed", "tests_changed"):
        yield f"Say what is wrong: {_FIX.format(REPAIR, run.id)}"
        yield f"Or commit a fix to {run.branch}, then: summonr team merge {run.id}"
        if run.status == "tests_changed":
            yield f"Or accept the changed tests: summonr team merge {run.id} --allow-test-edits"
    elif run.status == "review":
        yield f"Read it: git diff {run.target or 'HEAD'}...{run.branch}"
        yield f"Accept it: summonr team merge {run.id}"
    elif run.status == "not_landed":
        yield f"Once that is dealt with: summonr team merge {run.id}"
    elif {lane.state for lane in run.lanes if not lane.settled} not in _NEED_FIXES:
        yield f"Go on with all that is unfinished: summonr team resume {run.id}"
    yield f"Give up, keeping the work on branches: summonr team abort {run.id}"
