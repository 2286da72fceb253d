"""How a tool call, a check, a diff and a ledger look."""

from summonr import Check, events
from summonr.config import Limits
from summonr_cli.interface.text import (
    ACCENT,
    ADDED,
    BAD,
    BOLD,
    CODE,
    DIM,
    GOOD,
    REMOVED,
    Line,
    clip,
    count,
    lines,
)
from summonr_cli.progress import subject

_LEDGER = {"[x]": DIM, "[/]": f"{ACCENT} {BOLD}", "[!]": BAD, "[ ]": ""}
_FILE_HEADS = ("diff ", "index ", "--- ", "+++ ", "new file", "deleted file")


def title(call: events.ToolStarted) -> Line:
    first, *rest = subject(call.arguments).strip().split("\n")
    name = "$" if call.tool == "run_command" and "command" in call.arguments else call.tool
    about = "" if call.tool == "apply_patch" else f" {first}{' …' * bool(rest)}"
    return [(BOLD, name), ("", about)]


def mark(ok: bool) -> tuple[str, str]:
    return (GOOD, "✓ ") if ok else (BAD, "✗ ")


def tool(
    call: events.ToolStarted, end: events.ToolFinished, width: int, limit: Limits, whole: bool
) -> list[Line]:
    head, body = [mark(end.ok), *title(call)], lines(end.output, DIM if end.ok else "")
    if end.diff:
        body = diff(end.diff, names=call.tool not in ("edit", "write"))
        added, removed = (sum(row[0][0] == kind for row in body) for kind in (ADDED, REMOVED))
        head += [(GOOD, f"  +{added}"), (BAD, f" -{removed}")]
        body = _shorten(body, limit.card_diff_lines, tail=False)
    elif end.ok and call.tool in ("read", "search", "skill"):
        size = count(len(end.images), "image") if end.images else count(len(body), "line")
        head, body = [*head, (DIM, f"  {size}")], []
    elif not whole:
        body = _shorten(body, limit.card_lines, tail=call.tool == "run_command")
    return _card(head, body, width, cut=end.ok and not (whole or end.diff))


def check(done: Check, width: int, limit: Limits) -> list[Line]:
    outcome = "passed" if done.ok else f"exit {done.status}"
    head = [mark(done.ok), (BOLD, "check "), ("", done.command)]
    head = [*clip(head, width - 22), (DIM, f"  {outcome} in {done.secs:.1f} s")]
    body = [] if done.ok or not done.output.strip() else lines(done.output, DIM)
    return _card(head, _shorten(body, limit.live_lines, tail=True), width, cut=True)


def diff(text: str, *, names: bool = True) -> list[Line]:
    """A unified diff, with each file's name in place of its header."""
    rows: list[Line] = []
    source, in_head = text.rstrip("\n").split("\n"), True
    for line, following in zip(source, [*source[1:], ""], strict=True):
        starts_file = line.startswith("--- ") and following.startswith("+++ ")
        if line.startswith("diff ") or (starts_file and not in_head) or (starts_file and not rows):
            path = line.rpartition(" b/")[2] if line[0] == "d" else _path(line, following)
            rows.append([(BOLD, path)])
            in_head = True
        in_head = in_head and not line.startswith("@@")
        if not (in_head and line.startswith(_FILE_HEADS)):
            rows.append(
                [({"+": ADDED, "-": REMOVED, "@": f"{CODE} {DIM}"}.get(line[:1], ""), line)]
            )
    return [row for row in rows if names or row[0][0] != BOLD]


def _path(old: str, new: str) -> str:
    return old[4:].removeprefix("a/") if new == "+++ /dev/null" else new[4:].removeprefix("b/")


def ledger(text: str) -> list[Line]:
    return [[(_LEDGER.get(line.lstrip()[:3], BOLD), line)] for line in text.split("\n")]


def _shorten(rows: list[Line], most: int, *, tail: bool) -> list[Line]:
    if len(rows) <= most + 1:
        return rows
    more = [(DIM, f"… {count(len(rows) - most, 'more line')} (ctrl+o shows them)")]
    return [more, *rows[len(rows) - most :]] if tail else [*rows[:most], more]


def _card(head: Line, body: list[Line], width: int, *, cut: bool) -> list[Line]:
    rows = [[(DIM, "  │ "), *row] for row in body]
    # A line of minified code would fill the screen.
    return [clip(head, width), *(clip(row, width if cut else width * 4) for row in rows)]
