"""Turning "this text becomes that" into splices, a window of the file at a time."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from msgspec import Struct

from summonr.errors import ToolError
from summonr.tools import matching
from summonr.workspace.capture import Redact, excerpt
from summonr.workspace.files import CHUNK, Splice

_ASCII = set(map(chr, range(128)))
_REACH = 65536  # How far around a match its context is looked for.
_NEAR_LINES = 30
_NEAR_LINE_BYTES = 300
_NEAR_CANDIDATES = 200


class _Window(Struct):
    """Matches that begin in `data[first:last]` are this window's. The rest is context."""

    data: bytes
    offset: int
    first: int
    last: int
    line: int
    """The line that `first` is on."""


def _windows(file: BinaryIO, start: int, line: int, overlap: int) -> Iterator[_Window]:
    while True:
        offset = max(start - 8, 0)  # Enough to tell whether a line starts at `start`.
        file.seek(offset)
        first, size = start - offset, start - offset + CHUNK + overlap
        data = file.read(size)
        final = len(data) < size
        last = len(data) + 1 if final else first + CHUNK
        yield _Window(data, offset, first, last, line)
        if final:
            return
        start, line = offset + last, line + data.count(b"\n", first, last)


def find(
    file: BinaryIO,
    old: str,
    new: str,
    *,
    most: int,
    every: bool = False,
    whole_lines: bool = False,
    start: int = 0,
    line: int = 1,
) -> list[Splice]:
    """Up to `most` places from `start` on, by the strictest pattern that finds any.

    With `every` they do not overlap, and only an exact match counts.
    """
    landmarks = matching.landmarks(old)
    for level, pattern in enumerate(matching.patterns(old, whole_lines=whole_lines)):
        indented = level == 2  # The loosest pattern takes any indentation.
        splices: list[Splice] = []
        for window in _windows(file, start, line, 8 * len(old) + _REACH):
            if not all(landmark in window.data for landmark in landmarks):
                continue
            after = splices[-1].end if splices else 0
            for match, at in _matches(window, pattern, after, every):
                if splice := _splice(window, match, at, old, new, indented=indented):
                    if set(new) - set(old) - _ASCII:
                        _require_utf8(file, splice)
                    splices.append(splice)
                if len(splices) >= most:
                    return splices
        if splices or every:
            break
    return splices


def _matches(
    window: _Window, pattern: re.Pattern[bytes], after: int, every: bool
) -> Iterator[tuple[re.Match[bytes], int]]:
    data, counted, line = window.data, window.first, window.line
    position = max(window.first, after - window.offset) if every else window.first
    while position < window.last and (match := pattern.search(data, position)):
        start = match.start()
        if start >= window.last:
            return
        position = max(match.end() if every else 0, start + 1)
        if not (start and data[start - 1 : start + 1] == b"\r\n"):  # Never between CR and LF.
            line += data.count(b"\n", counted, start)
            counted = start
            yield match, line


def _splice(
    window: _Window, match: re.Match[bytes], line: int, old: str, new: str, *, indented: bool
) -> Splice | None:
    data, (start, end) = window.data, match.span()
    ending = ending_near(data, max(end - 1, start))
    result = matching.rewrite(match[0], old, new, ending, indented=indented)
    if result is None:
        return None
    return Splice(window.offset + start, window.offset + end, result, line)


def _require_utf8(file: BinaryIO, splice: Splice) -> None:
    start = file.seek(max(splice.start - _REACH, 0))
    piece = file.read(splice.end + _REACH - start)
    text = piece.decode(errors="surrogateescape")
    inner = text[3:-3] if len(piece) > _REACH else text  # A cut may have split a character.
    if re.search("[\udc80-\udcff]", inner):
        raise ToolError(
            "The file is not UTF-8, so the new non-ASCII text would be stored wrongly. "
            "Use run_command with the file's own encoding."
        )


def ending_near(data: bytes, position: int) -> bytes:
    """The ending of the line at `position`, or of the one before if it has none."""
    at = data.find(b"\n", position, position + _REACH)
    at = data.rfind(b"\n", max(position - _REACH, 0), position) if at < 0 else at
    return b"\r\n" if at > 0 and data[at - 1] == ord("\r") else b"\n"


def closest(file: BinaryIO, old: str, redact: Redact) -> str:
    """The passage most like `old`, numbered as `read` does, or "" when nothing is like it."""
    import difflib

    wanted = old.strip("\n").split("\n")[:_NEAR_LINES]
    matcher = difflib.SequenceMatcher(None, b=_words("\n".join(wanted)), autojunk=False)
    best: tuple[float, int, list[bytes]] = (0.4, 0, [])
    for line, passage in _candidates(file, wanted):
        matcher.set_seq1(_words(b"\n".join(passage).decode(errors="replace")))
        if matcher.quick_ratio() > best[0] and (score := matcher.ratio()) > best[0]:
            best = (score, line, passage)
    rows = (excerpt(row.removesuffix(b"\r"), 0, _NEAR_LINE_BYTES, redact) for row in best[2])
    return "\n".join(f"{number}\t{row}" for number, row in enumerate(rows, best[1]))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+|\S", text[:4000])[:400]


def _candidates(file: BinaryIO, wanted: list[str]) -> Iterator[tuple[int, list[bytes]]]:
    """Passages that have one of the longest words of `wanted` on the right line."""
    rows = {word: row for row, text in enumerate(wanted) for word in re.findall(r"\w+", text)}
    words = sorted(rows, key=len, reverse=True)[:8]
    left = dict.fromkeys(words, _NEAR_CANDIDATES // max(len(words), 1))
    for window in _windows(file, 0, 1, _REACH):
        lines: list[bytes] = []
        for word in words:
            at = window.first - 1
            while left[word] and 0 <= (at := window.data.find(word.encode(), at + 1)) < window.last:
                left[word] -= 1
                lines = lines or window.data[window.first :].split(b"\n")
                # Past the first window the top line may be a part of one, and half a secret.
                top = max(window.data.count(b"\n", window.first, at) - rows[word], window.first > 0)
                yield window.line + top, lines[top : top + len(wanted)]
