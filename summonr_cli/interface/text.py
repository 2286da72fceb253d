"""Styled lines, measured in cells. Text and style stay apart, so no text is ever markup."""

import re
from collections.abc import Iterable, Sequence

from prompt_toolkit.utils import get_cwidth

from summonr.describe import plain

Line = list[tuple[str, str]]
"""Pairs of a style and a text. A style is a prompt_toolkit one, such as those below."""

DIM, BOLD = "dim", "bold"
ACCENT, GOOD, BAD, WARN = "class:accent", "class:good", "class:bad", "class:warn"
ADDED, REMOVED, CODE, CHOSEN = "class:added", "class:removed", "class:code", "class:chosen"
POINTER = "\u203a "


def lines(text: str, style: str = "") -> list[Line]:
    return [[(style, line)] for line in plain(text).rstrip("\n").split("\n")]


def cells(text: str) -> int:
    # By character, because `get_cwidth` remembers every short string that it is given.
    return len(text) if text.isascii() else sum(map(get_cwidth, text))


def width_of(line: Line) -> int:
    return sum(cells(text) for _, text in line)


def printable(line: Line) -> Line:
    return [(style, plain(text).replace("\t", "    ").replace("\n", " ")) for style, text in line]


def fitting(text: str, room: int) -> int:
    """How many of the first characters of `text` fit in `room` cells."""
    for index, char in enumerate(text):
        room -= get_cwidth(char)
        if room < 0:
            return index
    return len(text)


def clip(line: Line, width: int) -> Line:
    """`line` on one row, with an ellipsis where it was cut."""
    if width_of(line := printable(line)) <= width:
        return line
    kept, room = [], width - 1
    for style, text in line:
        kept.append((style, text[: fitting(text, room)]))
        if (room := room - cells(text)) < 0:
            break
    return [*kept, (DIM, "…")]


def wrap(
    line: Line, width: int, lead: Sequence[tuple[str, str]] = (), hang: str = ""
) -> list[Line]:
    """`line` in rows, broken at spaces. `lead` starts the first row; later ones are indented."""
    indent = width_of([*lead])
    width = max(width - indent, 2)
    rows: list[Line] = [[]]
    room = width
    for style, text in printable(line):
        for word in re.findall(rf" +|[^ ]{{1,{width}}}", text):
            size = cells(word)
            if size > room and word[0] == " ":
                room = 0
                continue
            while size > room:
                if size > width and (count := fitting(word, room)):  # Wide text has no spaces.
                    rows[-1].append((style, word[:count]))
                    word, size = word[count:], cells(word[count:])
                rows.append([])
                room = width
            rows[-1].append((style, word))
            room -= size
    return [[*lead, *rows[0]], *([(DIM, hang.ljust(indent)), *row] for row in rows[1:])]


def columns(rows: Iterable[Sequence[str]], *styles: str) -> list[Line]:
    """Rows of texts, in columns as wide as their values, each column in its style."""
    table = [[" ".join(plain(text).split()) for text in row] for row in rows]
    widths = [max(map(cells, column)) for column in zip(*table, strict=True)]
    return [
        [
            (style, text + " " * (width + 2 - cells(text)) * (index < len(row) - 1))
            for index, (text, width, style) in enumerate(zip(row, widths, styles, strict=True))
            if width
        ]
        for row in table
    ]


def menu_row(line: Line, *, chosen: bool) -> Line:
    if chosen:
        return [(f"{ACCENT} {BOLD}", text) for _, text in [("", "▸ "), *line]]
    return [("", "  "), *line]


def amount(tokens: float) -> str:
    """A count in a few characters: 950, 12.5k, 1M."""
    if tokens >= 999_500:
        return f"{tokens / 1e6:.3g}M"
    return f"{tokens / 1000:.3g}k" if tokens >= 1000 else f"{tokens:.0f}"
