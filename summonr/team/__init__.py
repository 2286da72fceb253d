"""Teams: one approved plan, built in parallel worktrees, then merged, checked and landed."""

from summonr.team.plan import Lane, Plan
from summonr.team.state import LaneResult, TeamResult
from summonr.team.team import Team
from summonr.team.vendors import SERVER, VENDORS, WORKER_MARK

__all__ = ["SERVER", "VENDORS", "WORKER_MARK", "Lane", "LaneResult", "Plan", "Team", "TeamResult"]
