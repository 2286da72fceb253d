"""What a run returns."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from msgspec import to_builtins

from summonr.messages import Usage

if TYPE_CHECKING:
    from summonr.session import Session

T_co = TypeVar("T_co", covariant=True)
Status = Literal[
    "done",
    "check_failed",
    "tests_changed",
    "not_landed",
    "stalled",
    "impossible",
    "budget",
    "cancelled",
    "error",
]
_FIXED_EXIT_CODES = {"done": 0, "not_landed": 1, "error": 1, "tests_changed": 3}


@dataclass(frozen=True, slots=True)
class Check:
    """One run of a check command."""

    command: str
    status: int
    """The command's exit status."""
    output: str
    secs: float = 0.0
    stage: str = ""
    """When it ran, such as `baseline` or `turn 2`."""

    @property
    def ok(self) -> bool:
        return self.status == 0


@dataclass(frozen=True, slots=True)
class Approval:
    """A tool call that needs a yes, or in `Result.denied` one that was refused."""

    id: str
    session: str
    tool: str
    arguments: dict[str, Any]
    reason: str

    def to_dict(self) -> dict[str, Any]:
        return dict(to_builtins(self))


@dataclass(frozen=True, slots=True, kw_only=True)
class Result(Generic[T_co]):
    """How a run ended, and the evidence."""

    status: Status
    reason: str
    verified: bool
    """A check ran after the last change and passed on the tests as the run found them."""
    text: str
    output: T_co
    checks: list[Check] = field(repr=False)
    changed: list[str]
    diff: str = field(repr=False)
    denied: list[Approval]
    branch: str | None
    commit: str | None
    worktree: str | None = None
    """The folder of a worktree that was kept."""
    usage: Usage
    cost: float | None
    """Dollars, or `None` when a model has no price."""
    session: Session

    @property
    def ok(self) -> bool:
        return self.status == "done"

    @property
    def exit_code(self) -> int:
        red = bool(self.checks) and not self.checks[-1].ok
        return _FIXED_EXIT_CODES.get(self.status, 2 if red else 3)

    def write_report(
        self,
        path: str | os.PathLike[str],
        format: Literal["json", "markdown", "junit"] | None = None,
    ) -> None:
        """Write a report for CI: JSON, Markdown or JUnit, as `path` ends in .json, .md or .xml."""
        from summonr.work.report import write_report

        write_report(self, path, format)

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON-able data, with the session as its id."""
        from pydantic_core import to_jsonable_python

        names = [*(each.name for each in fields(Result)), "ok", "exit_code"]
        data = {name: getattr(self, name) for name in names}
        return dict(to_jsonable_python(data | {"session": self.session.id}, fallback=str))
