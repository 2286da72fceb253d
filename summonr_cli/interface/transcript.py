"""Turns a run's events into printed lines, and into the live lines of what is unfinished."""

import re
import time
from collections import deque
from typing import Any

from summonr import Result, Session, events
from summonr.config import Limits
from summonr.describe import counted
from summonr_cli.interface import cards
from summonr_cli.interface.markdown import MarkdownStream
from summonr_cli.interface.screen import Screen
from summonr_cli.interface.text import (
    ACCENT,
    BOLD,
    DIM,
    GOOD,
    POINTER,
    WARN,
    Line,
    lines,
    wrap,
)

_TAIL_CHARS = 2000
_RECALLED = 3


class Transcript:
    def __init__(self, screen: Screen, limit: Limits) -> None:
        self._screen, self._limit = screen, limit
        self._reply: MarkdownStream | None = None
        self._thoughts: list[str] = []
        self._thinking_since = 0.0
        self._calls: dict[str, events.ToolStarted] = {}
        self._progress = ""
        self._check = ""
        self._after_card = False
        self._folded: deque[cards.Card] = deque(maxlen=limit.folded_items)
        self.board: list[Line] = []
        """Rows that stay in the live area until the work ends."""
        self.whole_output = False
        """Cards keep all of their output, as they do for a command that the user typed."""

    @property
    def activity(self) -> str:
        if self._check:
            return f"Checking: {self._check}"
        return "Thinking" if self._thoughts else "Running" if self._calls else "Working"

    def prompt(self, text: str) -> None:
        self._block()
        for index, line in enumerate(lines(text, BOLD)):
            self._screen.print(
                wrap(line, self._screen.width, [(ACCENT, "  " if index else POINTER)])
            )

    def recall(self, session: Session) -> None:
        """Print the last prompts of a session, each with the reply that ended its turn."""
        exchanges: list[list[str]] = []
        for message in session.context:
            if message.role == "user":
                exchanges.append([message.text, ""])
            elif message.role == "assistant" and exchanges:
                exchanges[-1][1] = message.text
        self._note(f"Session {session.short_id} has {counted(len(session.turns), 'turn')}.")
        for prompt, reply in exchanges[-_RECALLED:]:
            self.prompt("\n".join(prompt[:_TAIL_CHARS].split("\n")[: self._limit.card_lines]))
            self.show(events.TextDelta(reply))
        self.end()

    def show(self, event: events.Event) -> None:
        match event:
            case events.TextDelta():
                if not self._reply:
                    self._block()
                    self._reply = MarkdownStream()
                self._reply.feed(event.text)
            case events.ReasoningDelta():
                if not self._thoughts:
                    self._end_reply()
                    self._thinking_since = time.monotonic()
                self._thoughts.append(event.text)
            case events.ToolProgress():
                self._progress = (self._progress + event.text)[-_TAIL_CHARS:]
            case _:
                self._settle()
                self._finished(event)
        self._screen.redraw()

    def end(self) -> None:
        """The run is over, however it ended."""
        self._settle()
        for call in self._calls.values():
            self._card([[cards.mark(False), *cards.title(call), (DIM, "  stopped")]])
        self._calls, self._progress, self._check, self.board = {}, "", "", []
        self._after_card = self.whole_output = False

    def unfold(self) -> None:
        """Print the latest card that was cut short, in full. Each call goes one further back."""
        self._block()
        if self._folded:
            self._screen.print(self._folded.pop().whole(self._screen.width))
        else:
            self._screen.say("Nothing more is folded.", DIM)

    def live(self) -> list[Line]:
        """Print what has been finished since the last frame, and return what has not."""
        width = self._screen.width
        most = max(min(self._limit.live_lines, self._screen.height // 3), 1)
        if self._reply:
            if finished := self._reply.take(width):
                self._screen.print(finished)
            return self._reply.unfinished(width, most)
        rows = self.board[: self._screen.height // 2]
        if self._thoughts:
            tail = " ".join("".join(self._thoughts[-200:])[-_TAIL_CHARS:].split())
            rows = wrap([(f"{DIM} italic", tail)], width)[-2:]
        rows += [[(ACCENT, "● "), *cards.title(call)] for call in self._calls.values()][:most]
        if self._progress:
            output = re.sub(r"(?m)^.*\r(?=[^\r\n])", "", self._progress)  # A bar redraws itself.
            rows += [[(DIM, cards.BAR), *row] for row in lines(output, DIM)[-most:]]
        return [[], *rows] if rows and not (self._after_card or self._screen.after_gap) else rows

    def _finished(self, event: events.Event) -> None:
        width = self._screen.width
        match event:
            case events.ToolStarted():
                self._calls[event.id] = event
            case events.ToolFinished() if call := self._calls.pop(event.id, None):
                self._progress = ""
                self._fold(cards.tool(call, event, self._limit))
            case events.CheckStarted():
                self._check = event.command
            case events.CheckFinished():
                self._check = ""
                self._fold(cards.check(event.check, self._limit))
            case events.Judged():
                lead = [(ACCENT, "◆ "), (BOLD, "judge ")]
                self._card(wrap([("", event.verdict), (DIM, f"  {event.reason}")], width, lead))
            case events.Ledger():
                self._block()
                self._screen.show(cards.ledger(event.text))
            case events.Steered():
                self.prompt(event.text)
            case events.Retrying():
                self._note(f"Asking again in {event.wait_secs:.0f} s: {event.reason}", WARN)
            case events.Notice():
                self._note(event.text, WARN if event.level == "warning" else DIM)
            case events.Finished():
                self.end()
                self._outcome(event.result)

    def _outcome(self, result: Result[Any]) -> None:
        if result.status == "cancelled":
            self._note("Interrupted.", WARN)
        elif not result.ok:
            self._note(f"{result.status.replace('_', ' ').capitalize()}: {result.reason}", WARN)
        elif result.checks:
            verdict = "Done, and verified." if result.verified else "Done, but not verified."
            self._note(verdict, GOOD if result.verified else WARN)
        else:
            self._screen.gap()
        if result.changed:
            where = f" on {result.branch}" if result.branch else ""
            changed = f"{counted(len(result.changed), 'file')} changed{where}"
            hint = f"{changed} · /diff shows it · /undo takes it back"
            self._screen.print(wrap([(DIM, hint)], self._screen.width))

    def _note(self, text: str, style: str = DIM) -> None:
        self._block()
        self._screen.say(text, style)

    def _fold(self, card: cards.Card) -> None:
        width = self._screen.width
        rows = card.whole(width) if self.whole_output else card.folded(width)
        if not self.whole_output and card.is_cut(width):
            self._folded.append(card)
        self._card(rows)

    def _card(self, rows: list[Line]) -> None:
        if not self._after_card:
            self._screen.gap()
        self._screen.print(rows)
        self._after_card = True

    def _block(self) -> None:
        self._settle()
        self._screen.gap()
        self._after_card = False

    def _settle(self) -> None:
        self._end_reply()
        if self._thoughts:
            text, self._thoughts = "".join(self._thoughts), []
            self._fold(cards.thought(text, time.monotonic() - self._thinking_since))

    def _end_reply(self) -> None:
        if self._reply:
            self._screen.print(self._reply.take(self._screen.width, end=True))
            self._reply = None
