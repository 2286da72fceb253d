"""Short, safe text about a run, for a terminal, a notebook or an editor to show."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from summonr.result import Result

__all__ = ["plain", "subject", "summary"]

_VALUE_CHARS = 160
_ESCAPES = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
_CONTROL = re.compile(_ESCAPES + r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    """`text` without escape sequences and control characters, other than tab and newline."""
    return _CONTROL.sub("", text)


def summary(result: Result[Any]) -> str:
    """One line on how a run ended and what it took."""
    count = len(result.changed)
    parts = [
        result.status + (", verified" if result.verified else ""),
        f"{count} file{'s' * (count != 1)} changed" if count else "",
        f"on branch {result.branch}" if result.branch else "",
        f"{'about ' * result.usage.estimated}{result.usage.total:,} tokens",
        f"${result.cost:.4f}" if result.cost else "",
        f"session {result.session.short_id}",
    ]
    return " | ".join(filter(None, parts))


def subject(arguments: dict[str, Any]) -> str:
    """What a call is about, in a few words."""
    for key in ("command", "code", "pattern", "path", "glob"):
        if key in arguments:
            return str(arguments[key])
    return " ".join(f"{key}={str(value)[:_VALUE_CHARS]}" for key, value in arguments.items())
