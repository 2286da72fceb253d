"""Markdown as it streams. Each line is drawn once, when it is whole, so the cost is linear."""

import functools
import itertools
import re
from typing import TYPE_CHECKING

from summonr.describe import plain
from summonr_cli.interface.table import table
from summonr_cli.interface.text import ACCENT, BOLD, CODE, DIM, Line, fitting, wrap

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

    from summonr_cli.interface.highlight import Highlighter

_LONGEST_LINE = 2000
_LONGEST_TABLE = 200
_FENCE = re.compile(r" *(`{3,}(?=[^`]*$)|~{3,}) *(\S*)")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,} *$")
_LEAD = re.compile(r"( *)((?:> ?)*)(?:(#{1,6}) +|([-*+]|\d{1,9}[.)]) +)?")
_MARKS = {"strong": BOLD, "em": "italic", "s": "strike", "link": "underline"}


class MarkdownStream:
    def __init__(self) -> None:
        self._unread: list[str] = []
        self._partial = ""
        self._table: list[str] = []
        self._fence = ""
        self._code: Highlighter | None = None

    def feed(self, text: str) -> None:
        self._unread.append(text)

    def take(self, width: int, *, end: bool = False) -> list[Line]:
        """The rows that are finished and not yet taken."""
        *whole, last = (self._partial + "".join(self._unread)).split("\n")
        self._unread.clear()
        pieces = [piece for line in whole for piece in _cut(plain(line), width)]
        *more, self._partial = _cut(last, width)
        pieces += map(plain, [*more, self._partial] if end and self._partial else more)
        rows: list[Line] = []
        for is_code, group in itertools.groupby(pieces, self._is_code):
            if is_code and self._code:
                rows += self._code.rows([*group])
            else:
                rows += (row for line in group for row in self._line(line, width))
        return rows + self._end_table(width) if end else rows

    def unfinished(self, width: int, most: int) -> list[Line]:
        """The last rows of what `take` still holds back."""
        rows: list[Line] = [[(DIM, line)] for line in self._table[-most:]]
        if partial := plain(self._partial):
            rows += wrap([("", partial)], width) if self._fence else _prose(partial, width)
        return rows[-most:]

    def _is_code(self, line: str) -> bool:
        closes = line.strip().startswith(self._fence) and not line.strip(f" {self._fence}")
        return bool(self._fence) and not closes

    def _line(self, line: str, width: int) -> list[Line]:
        if self._fence:
            self._fence, self._code = "", None
            return [[(DIM, line)]]
        is_row = line.lstrip().startswith("|")
        rows = [] if is_row and len(self._table) < _LONGEST_TABLE else self._end_table(width)
        if is_row:
            self._table.append(line.strip())
        elif fence := _FENCE.match(line):
            from summonr_cli.interface.highlight import Highlighter

            self._fence, self._code = fence[1], Highlighter(fence[2])
            rows.append([(DIM, line)])
        else:
            rows += _prose(line, width)
        return rows

    def _end_table(self, width: int) -> list[Line]:
        source, self._table = self._table, []
        rows = table(source, width, _inline)
        return rows or [row for line in source for row in _prose(line, width)]


def _cut(line: str, width: int) -> list[str]:
    """A huge line as rows, then a rest that is short enough to draw again with each frame."""
    pieces, start = [], 0
    while len(line) - start > _LONGEST_LINE:
        row = line[start : start + width]
        row = row[: max(fitting(row, width), 1)]
        pieces.append(row[: row.rfind(" ") + 1] or row)
        start += len(pieces[-1])
    return [*pieces, line[start:]]


def _prose(line: str, width: int) -> list[Line]:
    if _RULE.match(line):
        return [[(DIM, "─" * min(width, 40))]]
    lead = _LEAD.match(line)
    assert lead
    indent, quote, heading, bullet = lead.groups("")
    margin = indent + "│ " * quote.count(">")
    marker = bullet and ("• " if bullet in "-*+" else f"{bullet} ")
    text = _inline(line[lead.end() :], f"{ACCENT} {BOLD}" if heading else "")
    return wrap(text, width, [(DIM, margin), (ACCENT, marker)], margin)


def _inline(text: str, base: str) -> Line:
    if not re.search(r"[*_`~\[]", text):
        return [(base, text)]
    line: Line = []
    styles, link = [base], ""
    for token in _parser().parseInline(text)[0].children or ():
        if token.markup == "__":  # Far more often `__init__.py` than bold text.
            line.append((" ".join(styles), token.markup))
        elif token.nesting > 0:
            styles.append(_MARKS.get(token.type.removesuffix("_open"), ""))
            link = str(token.attrs.get("href", link))
        elif token.nesting < 0:
            styles.pop()
            if token.type == "link_close" and line[-1:] and line[-1][1] != link:
                line.append((DIM, f" ({link})"))  # Where a link leads is never hidden.
        else:
            line.append((" ".join([*styles, CODE * (token.type == "code_inline")]), token.content))
    return line


@functools.cache
def _parser() -> "MarkdownIt":
    """With HTML off, `List<String>` is text."""
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable("strikethrough")
