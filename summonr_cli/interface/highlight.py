"""Colours a block of code while it arrives."""

import contextlib

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, String
from pygments.util import ClassNotFound

from summonr_cli.interface.text import ACCENT, ADDED, CODE, DIM, GOOD, REMOVED, WARN, Line

_CONTEXT_LINES = 100
_STYLES = {
    Comment: DIM,
    Keyword: ACCENT,
    String: GOOD,
    Number: WARN,
    Name.Function: CODE,
    Name.Class: CODE,
    Name.Builtin: CODE,
    Name.Tag: CODE,
    Generic.Inserted: ADDED,
    Generic.Deleted: REMOVED,
}


class Highlighter:
    def __init__(self, language: str) -> None:
        self._lexer: Lexer | None = None
        self._context: list[str] = []
        """Earlier lines that are read again, since a string or a comment may span lines."""
        with contextlib.suppress(ClassNotFound):
            self._lexer = get_lexer_by_name(language, stripnl=False) if language else None

    def rows(self, source: list[str]) -> list[Line]:
        if not self._lexer:
            return [[("", line)] for line in source]
        known, source = len(self._context), self._context + source
        rows: list[Line] = [[]]
        restart = 0
        for kind, text in self._lexer.get_tokens("\n".join(source) + "\n"):
            if not rows[-1] and text[:1].strip() and not {String, Comment} & {*kind.split()}:
                restart = len(rows) - 1
            style = next((_STYLES[each] for each in kind.split()[::-1] if each in _STYLES), "")
            for index, part in enumerate(text.split("\n")):
                rows += [[]] if index else []
                rows[-1] += [(style, part)] if part else []
        self._context = source[restart:] if len(source) - restart <= _CONTEXT_LINES else []
        return rows[known : len(source)]
