"""Plain output. Text from models, tools and files never reaches a terminal as control codes."""

import re
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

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
    say_encoded(msgspec.json.encode(value, enc_hook=str).decode())


def say_encoded(json: str) -> None:
    """As UTF-8 in any locale, and with escapes for the control characters that JSON allows."""
    click.echo(re.sub("[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", json).encode())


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
        if header or is_terminal(sys.stdout):
            lines.insert(0, [key.upper().replace("_", " ") for key in rows[0]])
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        print("\n".join(table), flush=True)


def is_terminal(stream: TextIO | None) -> bool:
    """A standard stream is `None` when the caller has closed it."""
    return stream is not None and stream.isatty()


def when(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at))


def _cell(value: object) -> str:
    return "" if value is None else " ".join(plain(str(value)).split())
