"""Splits one shell word into text, variables and substitutions.

tree-sitter finds where words are. It is not asked what is in them, because it loses backticks
in here-documents and in `${x:-...}`, and line breaks in strings.
"""

import codecs
import re
from collections.abc import Callable

from summonr.policy.shell.parse import Effort, parse
from summonr.policy.shell.syntax import Choice, Node, Opaque, Output, Part, Text, Variable, Word

_EXPANSIONS = r"""
      \$(?P<variable>[A-Za-z_]\w*|[0-9@*#?$!-])
    | (?P<braced>\$\{) | (?P<arithmetic>\$\(\() | (?P<substitution>\$\()
    | `(?P<backticks>(?:[^`\\]|\\.)*+)`?
"""
_QUOTED = re.compile(
    rf"""(?sx) (?P<text>[^\\$`"]+) | \\(?P<escaped>[\\$`"\n]) | {_EXPANSIONS} | (?P<other>.)"""
)
_UNQUOTED = re.compile(
    rf"""(?sx) (?P<text>[^\\$`"'{{<>]+) | \\(?P<escaped>.) | {_EXPANSIONS}
    | '(?P<single>[^']*+)'? | \$'(?P<ansi>(?:[^'\\]|\\.)*+)'? | (?P<double>\$?")
    | (?P<process>[<>]\()
    | \{{(?P<choice>[^{{}}\s,]*+,[^{{}}\s]*+|\w++\.\.[\w.]++)\}}
    | (?P<nested>\{{)(?=[^{{}}\s,]*+,|[^{{}}\s]*+\{{) | (?P<other>.)"""
)
_TILDE = re.compile(r"~([\w.+-]*+)(?=/|$)")
_TILDES = {"": "HOME", "+": "PWD", "-": "OLDPWD"}
_PARAMETER = re.compile(r"(\w+|[@*])(?:\[[@*]\])?(:?[-=?]|(?=\}))")
_BRACKETS = re.compile(r"(?s)\\.|[(){}]")


class Words:
    """Reads words out of `source`. `parsed_at` gives a substitution that is already parsed."""

    def __init__(
        self, source: str, effort: Effort, parsed_at: Callable[[int], tuple[Node, int] | None]
    ) -> None:
        self._source = source
        self._effort = effort
        self._parsed_at = parsed_at

    def word(self, start: int, end: int, *, document: bool = False) -> Word:
        """The word in that range. In a here-document, quotes are only text."""
        parts: list[Part] = []
        if not document and (tilde := _TILDE.match(self._source, start, end)):
            parts.append(Variable(_TILDES.get(tilde[1], tilde[0]), quoted=True))
            start = tilde.end()
        quoted = document
        while match := (_QUOTED if quoted else _UNQUOTED).match(self._source, start, end):
            if match.lastgroup == "double" or (match[0] == '"' and not document):
                quoted, start = not quoted, match.end()
            else:
                part, start = self._part(match, end, quoted)
                parts.append(part)
        return tuple(parts)

    def _part(self, match: re.Match[str], end: int, quoted: bool) -> tuple[Part, int]:
        kind = match.lastgroup or ""
        if kind in ("substitution", "process"):
            script, stop = self._parsed_at(match.start()) or self._parse_from(match.end(), end)
            output = Output(script, quoted)
            return output if kind == "substitution" else Opaque((output,)), stop
        if kind in ("braced", "arithmetic"):
            stop = self._closing(match.start() + 2, end)
            return self._parameter(match, stop, quoted), stop + 1
        if kind == "choice":
            return self._choice(*match.span(kind)), match.end()
        return self._token(kind, match[kind], quoted), match.end()

    def _token(self, kind: str, text: str, quoted: bool) -> Part:
        match kind:
            case "variable":
                return Variable(text, quoted)
            case "backticks":
                return Output(parse(re.sub(r"\\([`$\\])", r"\1", text), self._effort), quoted)
            case "ansi":
                return Text(unescape(text))
            case "nested":
                return Opaque()
        return Text("" if (kind, text) == ("escaped", "\n") else text)

    def _parameter(self, opening: re.Match[str], stop: int, quoted: bool) -> Part:
        known = _PARAMETER.match(self._source, opening.end(), stop + 1)
        if known and opening.lastgroup == "braced":
            return Variable(known[1], quoted, known[2], self.word(known.end(), stop))
        return Opaque(self.word(opening.end(), stop, document=True))

    def _choice(self, start: int, end: int) -> Choice:
        """A range such as `{1..9}` stands for its two ends."""
        text = self._source[start:end]
        separator = "," if "," in text else ".."
        options = []
        for option in text.split(separator):
            options.append(self.word(start, start + len(option)))
            start += len(option) + len(separator)
        return Choice(options)

    def _parse_from(self, start: int, end: int) -> tuple[Node, int]:
        stop = self._closing(start, end)
        return parse(self._source[start:stop], self._effort), stop + 1

    def _closing(self, start: int, end: int) -> int:
        """Where the bracket just before `start` closes."""
        opening = self._source[start - 1]
        steps, depth = {opening: 1, ")" if opening == "(" else "}": -1}, 1
        for bracket in _BRACKETS.finditer(self._source, start, end):
            self._effort.spend(len(bracket[0]))
            depth += steps.get(bracket[0], 0)
            if not depth:
                return bracket.start()
        return end


def unescape(text: str) -> str:
    r"""Decodes `\n` and `\x41`, as `$'...'` and `printf` do."""
    known = r"\\(?:[abfnrtv\\'\"]|x[0-9a-fA-F]{2}|[0-3]?[0-7]{1,2})"
    text = re.sub(known, lambda found: codecs.decode(found[0], "unicode_escape"), text)
    return text.replace("\0", "\n")  # No path holds a NUL: it separates them.
