"""Reads a Markdown plan into its numbered steps."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from summonr.config import Limits
from summonr.describe import plain
from summonr.errors import ConfigError

_ITEM = re.compile(r"( *)(\*\*)?\d{1,4}[.)](?(2)(?:\*\*)?)\s+(\S.*)")
_NUMBERED = re.compile(r"( *)(\d{1,4}) *[.)](?!\d)\s*\w")
_HEADING = re.compile(r" {0,3}(#{1,6})\s+(.*)")
_FENCE = re.compile(r"\s*(?:(?:\d+[.)]|[-*+])\s+)?(`{3,}(?=[^`]*$)|~{3,})(.*)")
_BULLET = re.compile(r"[-*+]\s")
_RULE = re.compile(r" {0,3}(={3,}|-{3,})\s*")
# Capital `Run`, or `run` where it opens a clause: "users can run `app`" names no check.
_RUN = re.compile(
    r"(?:(?<![Nn]ot )(?<!NOT )(?<!n't )(?<![Nn]ever )\b(?:Run|RUN)|(?:[.;:*+-] |\b[Tt]hen |^)run)"
    r"[:*_]* ?(`{1,2})([^`].*?)\1(?!`)"
)


class Step(Struct, frozen=True):
    text: str
    phase: str
    checks: tuple[str, ...]


class StepList(Struct, frozen=True):
    title: str
    steps: list[Step]
    context: str
    """All of the plan that is not a step."""


class _Line(Struct):
    text: str
    code: bool = False
    level: int = 0
    """Of a heading, whose words are then `name`."""
    name: str = ""


class TooLong(ConfigError):
    """A plan is over the size limit."""


def plan_file(plan: str | os.PathLike[str]) -> str:
    """The real path of the file that `plan` names; "" if it is the plan itself."""
    is_text = isinstance(plan, str) and not os.path.isfile(plan)
    return "" if is_text else os.path.realpath(os.path.expanduser(plan))


def plan_text(plan: str | os.PathLike[str], most: int | None = None) -> str:
    """A `Path`, or a `str` that names a file, is read. Any other `str` is the plan itself."""
    if isinstance(plan, str) and not os.path.isfile(plan):
        return plan.removeprefix("\ufeff")
    most = Limits().attachment_bytes if most is None else most
    try:
        with Path(plan).expanduser().open(encoding="utf-8-sig") as file:
            text = file.read(most + 1)
    except UnicodeDecodeError:
        raise ConfigError(f"{plan} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ConfigError(f"Cannot read the plan {plan}: {error.strerror}.") from None
    return within(text, most)


def within(text: str, most: int) -> str:
    if len(text) > most:
        raise TooLong(
            f"The plan is over {most:,} characters. Split it up, or raise "
            "`attachment_bytes` under [limits]."
        )
    return text


def parse(text: str) -> StepList:
    """The numbered items under a `Steps` heading, or in the whole text if it has none."""
    lines = list(_lines(text))
    start, end = _section(lines)
    items: list[tuple[str, list[_Line]]] = []
    context, phase, indent = lines[: max(start - 1, 0)], "", 0
    body: list[_Line] | None = None
    for line in lines[start:end]:
        item = None if line.code or line.level else _ITEM.match(line.text)
        if item and (body is None or len(item[1]) < indent + 2):
            indent, body = len(item[1]), [_Line(item[3])]
            items.append((phase, body))
        elif _is_mistyped(line, len(items) + 1, indent):
            raise ConfigError(
                f"The plan's line {line.text.strip()[:60]!r} looks like a step, but is none. "
                "Start it with a number, a full stop and a space, as in `1. Do this`."
            )
        elif body is not None and _continues(line, body[-1], indent):
            body.append(line)
        else:
            body = None
            if line.level and (start or line.level > 1):
                phase = line.name
            context.append(line)
    if not items:
        raise ConfigError(
            "The plan has no steps. Give an existing file, or text, with a numbered list "
            "(`1. Do this`) under a `## Steps` heading."
        )
    steps = [_step(phase, body) for phase, body in items]
    titles = (line.name for line in lines if line.level == 1 and not _is_steps(line))
    return StepList(next(titles, headline(steps[0])), steps, _join(context + lines[end:]))


def headline(step: Step) -> str:
    """A step's first paragraph, on one line."""
    return " ".join(re.split(r"\n\s*(?:\n|[-*+]\s|\d+[.)]\s|```|~~~)", step.text)[0].split())


def _lines(text: str) -> Iterator[_Line]:
    raw = re.split(r"\r\n|\r|\n", text)
    fence, comment = "", False
    for number, line in enumerate(raw):
        mark = _FENCE.match(line)
        if fence:
            closes = mark and mark[1].startswith(fence) and not mark[2].strip()
            fence = "" if closes else fence
            yield _Line(line, code=True)
        elif comment or line.lstrip().startswith("<!--"):
            comment = "-->" not in line
        elif mark:
            fence = mark[1]
            yield _Line(line, code=not _ITEM.match(line))
        else:
            line = line.replace("\xa0", " ").expandtabs(4).rstrip()
            yield _prose(line, "".join(raw[number + 1 : number + 2]))
    if fence or comment:
        kind = "code fence" if fence else "comment"
        raise ConfigError(f"The plan has a {kind} that never ends, which hides steps. Close it.")


def _prose(line: str, following: str) -> _Line:
    if heading := _HEADING.match(line):
        return _Line(line, level=len(heading[1]), name=heading[2].strip("#*_: "))
    is_words = line[:1].isalpha()
    if is_words and (rule := _RULE.fullmatch(following)):
        return _Line(line, level=1 if "=" in rule[1] else 2, name=line.strip(": "))
    return _Line(line)


def _is_steps(line: _Line) -> bool:
    return line.name.lower().lstrip("0123456789.) ") == "steps"


def _section(lines: list[_Line]) -> tuple[int, int]:
    """Where the steps begin and end."""
    for start, heading in enumerate(lines, 1):
        if _is_steps(heading):
            ends = (n for n in range(start, len(lines)) if 0 < lines[n].level <= heading.level)
            return start, next(ends, len(lines))
    return 0, len(lines)


def _is_mistyped(line: _Line, number: int, indent: int) -> bool:
    """As in `2.Do this`. To skip it would end the run as done with a step missing."""
    found = None if line.code or line.level else _NUMBERED.match(plain(line.text))
    return bool(found and len(found[1]) < indent + 2 and int(found[2]) <= number)


def _continues(line: _Line, last: _Line, indent: int) -> bool:
    """Whether `line` belongs to the item above it. A new paragraph at the margin does not."""
    if line.level or (not line.code and _RULE.fullmatch(line.text)):
        return False
    text = line.text[indent:]
    return line.code or text[:1] in ("", " ") or bool(last.text or _BULLET.match(text))


def _step(phase: str, body: list[_Line]) -> Step:
    prose = " ".join(line.text.strip() for line in body if line.text and not line.code)
    checks = (found[2].strip() for found in _RUN.finditer(prose))
    return Step(_join(body), phase, tuple(dict.fromkeys(filter(None, checks))))


def _join(lines: list[_Line]) -> str:
    return "\n".join(line.text for line in lines).strip()
