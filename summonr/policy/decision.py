"""The policy's answer."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct

STRICTNESS = ("allow", "ask", "deny")


class Decision(Struct, frozen=True):
    """Whether a command or a tool call may run, and why not."""

    action: Literal["allow", "ask", "deny"] = "allow"
    reason: str = ""
    read_only: bool = False
    """True only when the call is known to write nothing."""
    dotenvs: tuple[Path, ...] = ()
    """The `.env` and credential files that a command names, whose secrets it might print."""


def strictest(objections: Iterable[Decision], facts: Decision) -> Decision:
    """`facts` with the first denial, else the first question, else leave to run."""
    worst = max(objections, key=lambda each: STRICTNESS.index(each.action), default=Decision())
    return Decision(worst.action, worst.reason, facts.read_only, facts.dotenvs)
