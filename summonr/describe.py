"""Short, safe text about a run, for a terminal, a notebook or an editor to show."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from summonr.result import Approval, Check, Result

__all__ = [
    "counted",
    "diff_lines",
    "outcome",
    "plain",
    "spelt_out",
    "subject",
    "summary",
    "visible",
]

_VALUE_CHARS = 160
_UNSHOWN_HEADERS = ("index ", "--- ", "+++ ", "new file mode")
_ESCAPES = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
_CONTROL = re.compile(_ESCAPES + r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    """`text` without escape sequences and control characters, other than tab and newline."""
    return text if text.isprintable() else _CONTROL.sub("", text)


def visible(text: str) -> str:
    """All of `text`, with an escape in place of each character that cannot be seen."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def spelt_out(approval: Approval) -> str:
    """The whole of a call, for the user to agree to. Nothing in it is cut or hidden."""
    arguments = dict(approval.arguments)
    head = arguments.pop("command", "") if approval.tool == "run_command" else ""
    rows = (
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in arguments.items()
    )
    return visible("\n".join([str(head or approval.tool), *rows]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def summary(result: Result[Any]) -> str:
    """One line on how a run ended and what it took."""
    parts = [
        result.status + (", verified" if result.verified else ""),
        f"{counted(len(result.changed), 'file')} changed" if result.changed else "",
        f"on branch {result.branch}" if result.branch and result.commit else "",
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


def outcome(check: Check) -> str:
    """Without its stage, a second run on the original tests would look like a flaky check."""
    verdict = f"{'passed' if check.ok else f'exit {check.status}'} in {check.secs:.1f} s"
    return f"{verdict} ({check.stage})" if check.stage else verdict


def diff_lines(text: str) -> Iterator[tuple[str, str]]:
    """The lines of a unified diff, each after its kind, which in a hunk is its first character.

    A file's header becomes its name, of the kind `file`, and any line that says more is a `note`.
    """
    lines, in_header = [*text.rstrip("\n").split("\n"), "", ""], False
    for line, second, third in zip(lines, lines[1:], lines[2:], strict=False):
        is_pair = (line[:4], second[:4], third[:2]) == ("--- ", "+++ ", "@@")
        if line.startswith("diff ") or (is_pair and not in_header):
            in_header = True
            yield "file", _file_name(second if is_pair and second != "+++ /dev/null" else line)
        elif line.startswith("@@") or not in_header:
            in_header = False
            yield line[:1], line
        elif not line.startswith(_UNSHOWN_HEADERS):
            yield "note", line


def _file_name(header: str) -> str:
    """Git quotes an unusual name, and names a file twice unless it was renamed."""
    forms = r'diff --git "?a/(.+?)"? "?b/\1"?|diff .* "?b/(.+?)"?|[-+]{3} "?(?:[ab]/)?(.+?)"?'
    match = re.fullmatch(forms, header)
    return match[match.lastindex] if match and match.lastindex else header
