"""Markdown tables. The cells are wrapped here, since rich would add 2.5 MiB to the process."""

import itertools
import re
from collections.abc import Callable

from summonr_cli.interface.text import BOLD, DIM, Line, width_of, wrap

_GAP = "  "
_NARROWEST = 8


def table(source: list[str], width: int, inline: Callable[[str, str], Line]) -> list[Line]:
    """The rows of the table, or none if `source` is not one or is far too wide."""
    if len(source) < 2:
        return []
    head, rule, *body = map(_cells, source)
    is_table = all(re.fullmatch(":?-+:?", cell) for cell in rule)
    if not is_table or any(len(row) > len(rule) for row in (head, *body)):
        return []
    rows = [
        [inline(cell, BOLD * (row is head)) for cell in row + [""] * (len(rule) - len(row))]
        for row in (head, *body)
    ]
    needs = [max(2, *map(width_of, column)) for column in zip(*rows, strict=True)]
    if not (widths := _shared(needs, width - len(_GAP) * (len(needs) - 1))):
        return []
    top, *rest = (_drawn(row, widths, rule) for row in rows)
    return [*top, [(DIM, _GAP.join("─" * each for each in widths))], *itertools.chain(*rest)]


def _cells(row: str) -> list[str]:
    parts = re.split(r"(?<!\\)\|", re.sub(r"^\||(?<!\\)\|$", "", row))
    return [part.strip().replace("\\|", "|").replace("\t", " ") for part in parts]


def _shared(needs: list[int], room: int) -> list[int]:
    """A width for each column. The widest give way first."""
    for most in range(max(room, _NARROWEST), _NARROWEST - 1, -1):
        if sum(widths := [min(need, most) for need in needs]) <= room:
            return widths
    return []


def _drawn(row: list[Line], widths: list[int], rule: list[str]) -> list[Line]:
    wrapped = map(wrap, row, widths)
    lines: list[Line] = []
    for parts in itertools.zip_longest(*wrapped):
        line: Line = []
        for part, width, side in zip(parts, widths, rule, strict=True):
            pad = ("", " " * (width - width_of(part := part or [])))
            line += [("", _GAP), *([pad, *part] if re.fullmatch("-+:", side) else [*part, pad])]
        lines.append(line[1:])
    return lines
