"""The part of a check's output that says what failed."""

import itertools
import re
from collections.abc import Iterable

from summonr.describe import plain

_FAILURE = (
    r"^E {2,}|^_{3,} |^not ok|\bFAIL|\bERROR\b|\berror(?:\[\w+\])?:|\berror TS|Error\b|Exception\b"
    r"|Traceback|panic|[Aa]ssertion|[✕✖✗●]"
)
_PASS = r"\bPASSED\b|\.\.\. ok$|^ok |[✓✔]"
_LINES_BEFORE, _LINES_AFTER, _LINE_CHARS = 3, 6, 500


def useful(output: str, most: int) -> str:
    """`output` without colours. Past about `most` bytes: its end, and its first failures."""
    text = plain(re.sub(r"\r\n?", "\n", output))
    if len(text.encode()) <= most:
        return text
    lines = [line[:_LINE_CHARS] for line in text.splitlines()]
    backwards = range(len(lines))[::-1]
    kept: set[int] = set()
    room = most - _keep(backwards, lines, kept, most // 4)
    room -= _keep(_around_failures(lines), lines, kept, room)
    _keep(backwards, lines, kept, room // 2)
    shown: list[str] = []
    for last, number in itertools.pairwise([-1, *sorted(kept)]):
        if gap := number - last - 1:
            shown.append(f"[{gap:,} lines cut]")
        shown.append(lines[number])
    return "\n".join(shown)


def _around_failures(lines: list[str]) -> Iterable[int]:
    failure, passing = re.compile(_FAILURE), re.compile(_PASS)
    for number, line in enumerate(lines):
        if failure.search(line) and not passing.search(line):
            yield from range(len(lines))[max(number - _LINES_BEFORE, 0) : number + _LINES_AFTER + 1]


def _keep(numbers: Iterable[int], lines: list[str], kept: set[int], room: int) -> int:
    """Add lines to `kept` while they fit in `room`. Returns the bytes used."""
    used = 0
    for number in numbers:
        if number not in kept:
            if used + (size := len(lines[number].encode()) + 1) > room:
                break
            used += size
            kept.add(number)
    return used
