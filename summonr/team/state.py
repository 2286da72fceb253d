"""Where a team's run stands. These records are stored, so their field names are fixed."""

import time
from typing import Any, Literal

from msgspec import Struct, to_builtins

from summonr.messages import Usage
from summonr.result import Check

LaneState = Literal["waiting", "running", "clean", "failed", "hung", "stray", "conflict", "dropped"]
TeamStatus = Literal[
    "running",
    "interrupted",
    "blocked",
    "check_failed",
    "tests_changed",
    "budget",
    "review",
    "not_landed",
    "done",
    "aborted",
]
_EXIT_CODES = {"done": 0, "review": 0, "not_landed": 1, "check_failed": 2}


class LaneResult(Struct, kw_only=True):
    """One lane of a run."""

    slug: str
    instructions: str
    files: tuple[str, ...]
    state: LaneState = "waiting"
    reason: str = ""
    """Why it is not clean."""
    changed: list[str] = []
    strays: list[str] = []
    """The changed paths that are outside the lane."""
    activity: str = ""
    """What its worker did last."""
    text: str = ""
    """Its worker's final report."""
    corrections: list[str] = []
    path: str = ""
    """Its folder, while it has a worktree."""
    furnished: list[str] | None = None
    """The ignored paths that its worktree had before a worker started there."""
    session: str = ""
    tmux: str = ""
    """The name of its worker's tmux socket, while that runs."""
    base: str = ""
    commit: str = ""
    """Its work so far, clean or not."""
    accepted: str = ""
    """Its latest clean commit."""
    started: float = 0
    active: float = 0
    ended: float = 0
    usage: Usage = Usage()
    cost: float | None = None

    @property
    def ok(self) -> bool:
        return self.state == "clean"

    @property
    def settled(self) -> bool:
        """The run need not wait for it."""
        return self.state in ("clean", "dropped")

    @property
    def secs(self) -> float:
        """How long its worker has run."""
        return self.started and (self.ended or time.time()) - self.started

    @property
    def quiet_secs(self) -> float:
        """How long its running worker has done nothing new."""
        return time.time() - self.active if self.state == "running" else 0


class TeamResult(Struct, kw_only=True):
    """A run, finished or not. `str()` gives the report, with the next steps."""

    version: int = 1
    id: str
    plan: str
    plan_file: str = ""
    """The file that `plan` was read from, if any."""
    workspace: str
    target: str
    """The user's branch; "" for a detached HEAD."""
    base: str
    """The commit that the lanes start from."""
    started: float
    ended: float = 0
    status: TeamStatus = "running"
    stage: str = "triage"
    reason: str = ""
    lanes: list[LaneResult] = []
    triage: LaneResult | None = None
    integration: str | None = None
    how_to_run: str = ""
    branch: str | None = None
    """Where the work is: the side branch, or the user's once it has landed there."""
    commit: str | None = None
    validated: str = ""
    """The commit that last passed the checks."""
    verified: bool = False
    """Checks ran on `commit`, and passed on the tests as the run found them too."""
    checks: list[Check] = []
    remote: str = ""
    """The remote that has `branch`."""
    url: str = ""
    """The pull request."""
    saved: list[str] = []
    """Branches that keep work which was never merged."""
    notes: list[str] = []
    review: bool = False
    reviewed: bool = False
    """The user has accepted the work, and no worker has run since."""
    local: bool = False
    attended: bool = False
    allow_test_edits: bool = False
    repaired: set[str] = set()
    """The paths that repairs have changed."""
    settings: dict[str, Any] = {}
    """The arguments of `Team` that a later process needs to go on."""

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES.get(self.status, 3)

    @property
    def over(self) -> bool:
        """Nothing can continue it."""
        return self.status in ("done", "aborted")

    @property
    def usage(self) -> Usage:
        """Of built-in workers. Other programs keep their own accounts."""
        return sum((lane.usage for lane in self.workers), Usage())

    @property
    def cost(self) -> float | None:
        costs = [lane.cost for lane in self.workers if lane.cost is not None]
        return sum(costs) if costs else None

    @property
    def side_branch(self) -> str:
        return f"summon-{self.id}"

    @property
    def workers(self) -> list[LaneResult]:
        """The lanes, and triage."""
        return [*self.lanes, self.triage] if self.triage else self.lanes

    def lane(self, slug: str) -> LaneResult | None:
        return next((lane for lane in self.lanes if lane.slug == slug), None)

    def note(self, text: str) -> bool:
        """Add to the report. False if it says that already."""
        if new := text not in self.notes:
            self.notes.append(text)
        return new

    def halt(self) -> None:
        """Record that nothing of the run is running any more."""
        self.status = "interrupted" if self.status == "running" else self.status
        for lane in self.workers:
            if lane.state == "running":
                lane.state, lane.ended = "waiting", lane.active

    def to_dict(self) -> dict[str, Any]:
        return {**to_builtins(self), "ok": self.ok, "exit_code": self.exit_code, "cost": self.cost}

    def __str__(self) -> str:
        from summonr.team.report import report

        return report(self)
