"""The parser for OpenAI's patch format. It touches no file."""

import re
from typing import Literal

from msgspec import Struct

from summonr.errors import ToolError

_BEGIN, _END, _END_OF_FILE, _MOVE = (
    "*** Begin Patch",
    "*** End Patch",
    "*** End of File",
    "*** Move to:",
)
_HEADER = re.compile(r"\*\*\* (Add|Delete|Update) File:\s*(\S.*)")
_LINE_NUMBERS = re.compile(r"^-\d+(,\d+)? \+\d+(,\d+)? @@")


class Hunk(Struct):
    anchors: list[str] = []
    """Lines, such as a class and then a method, that come before it in the file."""
    old: list[str] = []
    new: list[str] = []
    at_end: bool = False


class Section(Struct):
    """What happens to one file. An added file's lines are the `new` of its one hunk."""

    action: Literal["Add", "Delete", "Update"]
    path: str
    move_to: str | None = None
    hunks: list[Hunk] = []


def parse(patch: str) -> list[Section]:
    lines = patch.replace("\r\n", "\n").split("\n")
    bare = [line.rstrip() for line in lines]
    begin = next((i for i, line in enumerate(bare) if line.lstrip() == _BEGIN), None)
    if begin is None or _END not in bare[begin:]:
        raise ToolError(f"A patch starts with the line '{_BEGIN}' and ends with '{_END}'.")
    end = len(bare) - 1 - bare[::-1].index(_END)
    starts = [i for i in range(begin, end) if _HEADER.fullmatch(bare[i])]
    if not starts or any(bare[begin + 1 : starts[0]]):
        raise ToolError(f"After '{_BEGIN}' comes '*** Add File: PATH', or Update or Delete.")
    return [_section(lines[a:b], a + 1) for a, b in zip(starts, [*starts[1:], end], strict=True)]


def _section(lines: list[str], number: int) -> Section:
    header = _HEADER.fullmatch(lines[0].rstrip())
    assert header
    section = Section(header[1], header[2])  # type: ignore[arg-type]
    while not lines[-1]:
        lines.pop()
    for at, line in enumerate(lines[1:], number + 1):
        if not _take(section, line):
            raise ToolError(f"Line {at} of the patch, {line[:80]!r}: {_EXPECTED[section.action]}")
    changes = section.move_to or any(hunk.old != hunk.new for hunk in section.hunks)
    if section.action == "Update" and not changes:
        raise ToolError(f"The patch changes nothing in {section.path}. Mark lines with + or -.")
    return section


_EXPECTED = {
    "Add": "each line of a new file starts with '+'.",
    "Delete": "no lines follow a Delete File.",
    "Update": "each line starts with '@@', ' ', '-' or '+'.",
}


def _take(section: Section, line: str) -> bool:
    """Add a line to its section, or return False if it has no place there."""
    hunks, mark = section.hunks, line[:1]
    if section.action == "Delete" or (section.action == "Add" and mark not in ("+", "")):
        return False
    if line.startswith(_MOVE) and not hunks:
        section.move_to = line.removeprefix(_MOVE).strip()
        return bool(section.move_to)
    if not hunks or (line.startswith("@@") and (hunks[-1].old or hunks[-1].new)):
        hunks.append(Hunk())
    hunk = hunks[-1]
    if line.startswith("@@"):
        anchor = line[2:].strip()
        # A unified diff's header: its numbers and its function name are only hints.
        hunk.anchors += [anchor] if anchor and not _LINE_NUMBERS.match(anchor) else []
    elif line.rstrip() == _END_OF_FILE:
        hunk.at_end = True
    elif mark in (" ", "", "-", "+"):
        hunk.old += [line[1:]] if mark != "+" else []
        hunk.new += [line[1:]] if mark != "-" else []
    else:
        return line.startswith("\\ No newline")
    return True
