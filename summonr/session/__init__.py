"""Sessions: an append-only journal and its views, with retention and per-run logs."""

from summonr.session.listing import Listed, find
from summonr.session.logs import LoggedRun, RunLog, logged_runs
from summonr.session.profile import Profile
from summonr.session.retention import sweep
from summonr.session.session import Session
from summonr.session.state import Turn

__all__ = [
    "Listed",
    "LoggedRun",
    "Profile",
    "RunLog",
    "Session",
    "Turn",
    "find",
    "logged_runs",
    "sweep",
]
