"""What workers are told. The part that all lanes share comes first, for the provider's cache."""

from summonr.team.plan import EVERYTHING, INTEGRATION, REPAIR
from summonr.team.state import LaneResult, TeamResult

_RULES = """\
You are one worker of a team that builds the plan below. Each has a git worktree of its own: \
yours is the current folder, and you must change nothing outside it. Nobody can answer questions. \
Leave your changes in the files; the team commits, merges and checks them. \
Never use `git stash`, which all worktrees share, and never push."""
_LANE = """\
Change only these files: {files}
You may also add dependencies to a manifest; lockfiles are regenerated after the merge. The other \
lanes' work is not here, so do not write it, nor any code that connects lanes."""
_MERGED = "Every lane's work is merged in this folder. Read what is really there before you edit."
TRIAGE = """\
Decide how a team of coding agents should build the plan below. Look at the repository if you \
need to, but change nothing.

Split it into lanes only where the parts are sizeable and touch different files. If the work is \
small, or its parts need the same files or each other's code, give one lane. Each lane works alone \
and may change only its own files, so list all that it needs, tests included; at most {most} \
lanes. Leave out manifests and lockfiles, which all may edit. Code that connects the finished \
lanes, such as a router or an index, goes in no lane: describe it under "integration", for a last \
worker who sees them all.

Your final reply must be only JSON of this form:
{{"lanes": [{{"slug": "short-name", "instructions": "what to build, with the names and interfaces \
to use", "files": ["path", "folder/**"]}}], "integration": "what to connect, or null", \
"how_to_run": "the command that tries the result, or null"}}

# The plan

{plan}"""


def brief(run: TeamResult, lane: LaneResult) -> str:
    merged = lane.slug in (INTEGRATION, REPAIR)
    limits = "" if lane.files == EVERYTHING else _LANE.format(files=", ".join(lane.files))
    dropped = ", ".join(each.slug for each in run.lanes if each.state == "dropped")
    parts = [
        _RULES,
        f"# The plan\n\n{run.plan}",
        f"# Your lane: {lane.slug}\n\n{lane.instructions}",
        _MERGED if merged else limits,
        dropped and f"The user left out {dropped}. Do not build or connect that work.",
        "Earlier work on this lane may be in the folder. Go on from it." * bool(lane.started),
        lane.reason and f"The last attempt stopped: {lane.reason}",
        *(f"A correction from the user: {correction}" for correction in lane.corrections),
    ]
    return "\n\n".join(filter(None, parts))


def repair(evidence: str) -> str:
    return f"Make the merged work pass its check. Fix the code, not the tests.\n\n{evidence}"
