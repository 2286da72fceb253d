"""How a job ended: `JobResult` for the caller, and `Outcome` to store and to send."""

import os
from dataclasses import dataclass, field, fields
from typing import Any

from msgspec import Struct, structs

from summonr.config import Config
from summonr.errors import SummonrError
from summonr.fleet.job import Job
from summonr.messages import Usage
from summonr.result import Approval, Check, Result, Status
from summonr.session import Session
from summonr.session.journal import Journal

_EVIDENCE = [f.name for f in fields(Result) if f.name not in ("session", "output")]


@dataclass(frozen=True, slots=True, kw_only=True)
class JobResult(Result[None]):
    """A `Result`, and what only a fleet's job has."""

    error: Exception | None
    """What the job raised, when its status is `error`."""
    patch: bytes | None = field(repr=False)
    """For a job with a `url`: all its changes, exact and whole, for `git apply`."""

    def to_dict(self) -> dict[str, Any]:
        return Result.to_dict(self) | {"error": self.error and type(self.error).__name__}


class Outcome(Struct, kw_only=True):
    """State files depend on these names. With only `session`, it marks a job as begun."""

    session: str
    status: Status = "cancelled"
    reason: str = ""
    verified: bool = False
    text: str = ""
    checks: list[Check] = []
    changed: list[str] = []
    diff: str = ""
    denied: list[Approval] = []
    branch: str | None = None
    commit: str | None = None
    worktree: str | None = None
    usage: Usage = Usage()
    cost: float | None = 0.0
    patch: bytes | None = None
    error: Any = None
    """The exception. It is stored as text, and never read back: such a job runs again."""

    @classmethod
    def of(cls, result: Result[Any]) -> "Outcome":
        return cls(session=result.session.id, **{name: getattr(result, name) for name in _EVIDENCE})

    def failed(self, error: Exception) -> "Outcome":
        reason = str(error) if isinstance(error, SummonrError) else repr(error)
        return structs.replace(self, status="error", reason=reason, verified=False, error=error)

    @property
    def finished(self) -> bool:
        """The job came to an end of its own, good or bad, so a resumed fleet keeps it."""
        return self.status not in ("cancelled", "budget", "error")

    def result(self, job: Job, config: Config) -> JobResult:
        session = session_for(self.session, job.workspace or os.curdir, config)
        evidence: dict[str, Any] = structs.asdict(self) | {"session": session}
        return JobResult(output=None, **evidence)


def session_for(id: str, workspace: str | os.PathLike[str], config: Config) -> Session:
    """The stored session `id`, or an empty one that will be stored under that id."""
    journal = Journal(config, id)
    if not (journal.path.exists() or journal.archive.exists()):
        header = Journal.new(os.fspath(workspace), config).unwritten
        journal.unwritten = header and structs.replace(header, id=id)
    return Session(journal)
