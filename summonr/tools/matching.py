"""Finding the text that an edit means, and rewriting no more of it than was asked.

Files are matched as bytes, so their encoding and line endings never pass through a conversion.
"""

import re
from collections.abc import Iterator

from summonr.tools.paths import BOM
from summonr.workspace.capture import shared

# Characters that a model types for one another.
_ALIKE = ["'\u2018\u2019", '"\u201c\u201d', "-\u2010\u2011\u2012\u2013\u2014\u2212", " \xa0\u202f"]
_UNDECODED = "\ufffd"
_PLAIN = {ord(char): group[0] for group in _ALIKE for char in group}
_PLAIN |= dict.fromkeys(range(0xDC80, 0xDD00), _UNDECODED)
_LOOSE = {c: "(?:" + "|".join(map(re.escape, group)) + ")" for group in _ALIKE for c in group}
_BREAK = rb"\r?\n"
_LINE_START = rb"(?:^|(?<=\A" + BOM + rb"))"
_BLANK = " \t"
_TAB_WIDTH = 4


def unix(text: str) -> str:
    return text.replace("\r\n", "\n")


def patterns(old: str, *, whole_lines: bool = False) -> Iterator[re.Pattern[bytes]]:
    """Ways to find `old`, strictest first: as it is, with look-alike characters, and as whole
    lines with other blanks around them. Each takes either line ending."""
    lines = old.split("\n")
    end = b"" if old.endswith("\n") else rb"(?=\r?$)"
    edges = (_LINE_START, end) if whole_lines else (b"", b"")
    for form in (_exact, _loose):
        yield re.compile(_BREAK.join(map(form, lines)).join(edges), re.M)
    if old.strip():
        padded = [rb"[ \t]*+" + _loose(line.strip(_BLANK)) + rb"[ \t]*+" for line in lines]
        if not end:
            padded[-1] = b""
        yield re.compile(_LINE_START + _BREAK.join(padded) + end, re.M)


def _exact(line: str) -> bytes:
    return re.escape(line.encode())


def _loose(line: str) -> bytes:
    pattern = "".join(_LOOSE.get(char) or re.escape(char) for char in line).encode()
    return pattern.replace(_UNDECODED.encode(), rb"(?:\xef\xbf\xbd|[\x80-\xff])")


def landmarks(old: str) -> list[bytes]:
    """The longest runs of `old` that every match holds: a quick test before a slow pattern."""
    runs = re.split(f"[{re.escape(''.join(_ALIKE))}{_UNDECODED}\t\n]", old)
    return [run.encode() for run in sorted(set(runs), key=lambda run: (-len(run), run))[:4]]


def rewrite(found: bytes, old: str, new: str, ending: bytes, *, indented: bool) -> bytes | None:
    """`found`, which matched `old`, with the change from `old` to `new`.

    Kept lines keep their bytes, and new ones copy a neighbour's ending; `ending` is that of the
    last line. With `indented`, new lines are moved to the file's indentation, and the result is
    `None` if the lines of `old` do not nest as the file's do.
    """
    if found == old.encode() and ending == b"\n":
        return new.encode()
    import difflib

    parts = re.split(r"(\r?\n)", found.decode(errors="surrogateescape"))
    real, endings = parts[::2], [*parts[1::2], ending.decode()]
    before, after = old.split("\n"), new.split("\n")
    indents = _indents(before, real) if indented else {}
    if indents is None:
        return None
    out: list[str] = []
    for tag, i, end, j, stop in difflib.SequenceMatcher(None, before, after).get_opcodes():
        for step, line in enumerate(after[j:stop]):
            near = i + step if i + step < end else max(end - 1, 0)
            if tag == "equal":
                line = real[near]
            elif i + step < end:
                line = _blend(real[near], before[near], _indent(line, indents))
            else:
                line = _indent(line, indents)
            out += [line, endings[near]]
    return "".join(out[:-1]).encode(errors="surrogateescape")


def _blend(real: str, old: str, new: str) -> str:
    """`new`, spelt as in `real` at the start and the end, where it does not differ from `old`."""
    real, old, body = real.strip(_BLANK), old.strip(_BLANK), new.strip(_BLANK)
    if real == old or not body or real.translate(_PLAIN) != old.translate(_PLAIN):
        return new
    start = shared(old, body)
    end = shared(old[start:][::-1], body[start:][::-1])
    return new.replace(body, real[:start] + body[start : len(body) - end] + real[len(real) - end :])


def _margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip(_BLANK))]


def _indents(given: list[str], real: list[str]) -> dict[str, str] | None:
    """The file's indentation for each one that the model wrote, shallowest first."""
    pairs = {(_margin(a), _margin(b)) for a, b in zip(given, real, strict=True) if a.strip()}
    if all(ours == theirs for ours, theirs in pairs):
        return {}
    ordered = sorted(pairs, key=lambda pair: _width(pair[0]))
    for side in zip(*ordered, strict=True):
        if [*map(_width, side)] != sorted({*map(_width, side)}):
            return None
    return dict(ordered)


def _width(margin: str) -> int:
    return len(margin.expandtabs(_TAB_WIDTH))


def _indent(line: str, indents: dict[str, str]) -> str:
    margin = _margin(line)
    if not indents or margin == line:
        return line
    return indents.get(margin, _extrapolate(margin, indents)) + line[len(margin) :]


def _extrapolate(margin: str, indents: dict[str, str]) -> str:
    """A depth that `old` did not have, at the scale of those that it did."""
    pairs = list(indents.items())
    (low, real_low), (high, real_high) = pairs[0], pairs[-1]
    tabs = "\t" in real_high
    if low != high:
        scale = (_width(real_high) - _width(real_low)) / (_width(high) - _width(low))
    else:
        scale = _width(real_high) / _width(high) if tabs and high and "\t" not in high else 1
    width = max(round(_width(real_high) + (_width(margin) - _width(high)) * scale), 0)
    return "\t" * (width // _TAB_WIDTH) + " " * (width % _TAB_WIDTH) if tabs else " " * width
