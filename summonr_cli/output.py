"""Plain output. Text from models, tools and files never reaches a terminal as control codes."""

import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

import click
import msgspec

from summonr.describe import plain as plain

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def say(text: str) -> None:
    """Print a result."""
    print(plain(text), flush=True)


def note(text: str) -> None:
    """Print progress or advice, apart from the results."""
    print(plain(text), file=sys.stderr, flush=True)


def say_json(value: object) -> None:
    print(msgspec.json.encode(value, enc_hook=str).decode(), flush=True)


def listing(
    rows: Sequence[Mapping[str, Any]], as_json: bool, empty: str = "", *, header: bool = False
) -> None:
    """Print rows as JSON, or in columns as wide as their values, with a header on a terminal."""
    if as_json:
        say_json(rows)
    elif not rows:
        note(empty)
    else:
        lines = [[_cell(value) for value in row.values()] for row in rows]
        if header or sys.stdout.isatty():
            lines.insert(0, [key.upper().replace("_", " ") for key in rows[0]])
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        print("\n".join(table), flush=True)


def when(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at))


def _cell(value: object) -> str:
    return "" if value is None else " ".join(plain(str(value)).split())
