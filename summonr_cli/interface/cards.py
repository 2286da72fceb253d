"""How a tool call, a check, a diff and a ledger look."""

from typing import NamedTuple

from summonr import Check, events
from summonr.config import Limits
from summonr.describe import counted, diff_lines, outcome, subject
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
    lines,
    width_of,
    wrap,
)

BAR = "  │ "
_LEDGER = {"[x]": DIM, "[/]": f"{ACCENT} {BOLD}", "[!]": BAD, "[ ]": ""}
_DIFF_STYLES = {"+": ADDED, "-": REMOVED, "@": f"{CODE} {DIM}", "file": BOLD, "note": DIM}
_ROWS_A_LINE = 3  # A line of minified code would fill the screen.


class Card(NamedTuple):
    head: Line
    body: list[Line]
    most: int
    """How many lines of the body are shown until it is unfolded."""
    is_log: bool = False
    """The body is a program's output, whose end matters most."""

    def is_cut(self, width: int) -> bool:
        is_long = len(self.body) > self.most + 1 if self.most else bool(self.body)
        return is_long or any(width_of(line) > self._room(width) for line in self.body)

    def folded(self, width: int) -> list[Line]:
        head, body, hidden = self.head, self.body, len(self.body) - self.most
        more = [(DIM, f"… {counted(hidden, 'more line')} (ctrl+o shows them)")]
        if body and not self.most:
            head, body = [*head, (DIM, " (ctrl+o shows it)")], []
        elif hidden > 1:
            body = [more, *body[hidden:]] if self.is_log else [*body[: self.most], more]
        body = [clip(line, self._room(width)) for line in body]
        return Card(clip(head, width * _ROWS_A_LINE), body, 0).whole(width)

    def whole(self, width: int) -> list[Line]:
        body = (row for line in self.body for row in wrap(line, width, [(DIM, BAR)], BAR))
        return [*wrap(self.head, width), *body]

    def _room(self, width: int) -> int:
        """A program's output is laid out in rows, which wrapping would jumble."""
        return width - len(BAR) if self.is_log else width * _ROWS_A_LINE


def title(call: events.ToolStarted) -> Line:
    first, *rest = subject(call.arguments).strip().split("\n")
    name = "$" if call.tool == "run_command" and "command" in call.arguments else call.tool
    about = "" if call.tool == "apply_patch" else f" {first}{' …' * bool(rest)}"
    return [(BOLD, name), ("", about)]


def mark(ok: bool) -> tuple[str, str]:
    return (GOOD, "✓ ") if ok else (BAD, "✗ ")


def tool(call: events.ToolStarted, end: events.ToolFinished, limit: Limits) -> Card:
    head, body = [mark(end.ok), *title(call)], lines(end.output, DIM if end.ok else "")
    if end.diff:
        body = diff(end.diff, names=call.tool not in ("edit", "write"))
        added, removed = (sum(row[0][0] == kind for row in body) for kind in (ADDED, REMOVED))
        head += [(GOOD, f"  +{added}"), (BAD, f" -{removed}")]
        return Card(head, body, limit.card_diff_lines)
    if end.ok and call.tool in ("read", "search", "skill"):
        size = counted(len(end.images), "image") if end.images else counted(len(body), "line")
        return Card([*head, (DIM, f"  {size}")], [], 0)
    return Card(head, body, limit.card_lines, is_log=call.tool == "run_command" and len(body) > 1)


def check(done: Check, limit: Limits) -> Card:
    head = [mark(done.ok), (BOLD, "check "), ("", done.command), (DIM, f"  {outcome(done)}")]
    body = [] if done.ok or not done.output.strip() else lines(done.output, DIM)
    return Card(head, body, limit.live_lines, is_log=True)


def thought(text: str, secs: float) -> Card:
    return Card([(DIM, f"∴ Thought for {max(secs, 1):.0f} s")], lines(text, DIM), 0)


def diff(text: str, *, names: bool = True) -> list[Line]:
    shown = ((kind, line) for kind, line in diff_lines(text) if names or kind != "file")
    return [[(_DIFF_STYLES.get(kind, ""), line)] for kind, line in shown]


def ledger(text: str) -> list[Line]:
    return [[(_LEDGER.get(line.lstrip()[:3], BOLD), line)] for line in text.split("\n")]
