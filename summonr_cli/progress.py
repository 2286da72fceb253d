"""A run's events as plain lines, for a log or a terminal."""

from __future__ import annotations

import sys
from typing import Any

from summonr import Agent, Result, events
from summonr.describe import outcome, plain, subject, summary
from summonr.endpoint.auth import key_source
from summonr_cli.output import is_terminal, note, say

_WIDTH = 160
_FAILED_CHECK_LINES = 20


class Progress:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        # A pipe gets the final reply and nothing else.
        self._live = is_terminal(sys.stdout)
        self._text: list[str] = []

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.TextDelta):
            self._text.append(event.text)
            if self._live:
                print(plain(event.text), end="", flush=True)
        elif isinstance(event, events.Finished):
            self._finish(event.result)
        elif isinstance(event, events.Started):
            note(self._header())
        elif line := line_for(event):
            self._end_text(keep=isinstance(event, events.ToolStarted))
            note(line)

    def _header(self) -> str:
        agent = self._agent
        endpoint, price = agent.endpoint, agent.endpoint.price
        parts = [
            f"{endpoint.name} ({agent.choice.rule})",
            endpoint.model,
            endpoint.effort and f"effort {endpoint.effort}",
            price and f"${price.input:g} in, ${price.output:g} out per million tokens",
            key_source(endpoint, agent.config),
        ]
        return " | ".join(str(part) for part in parts if part)

    def _end_text(self, *, keep: bool = False) -> None:
        text, self._text = "".join(self._text), []
        if self._live and text and not text.endswith("\n"):
            print()
        elif keep and not self._live and text.strip():
            note(text.strip())

    def _finish(self, result: Result[Any]) -> None:
        self._end_text()
        if not self._live and result.text:
            say(result.text)
        if result.checks and not (last := result.checks[-1]).ok:
            note("\n".join(last.output.splitlines()[-_FAILED_CHECK_LINES:]))
        for denied in result.denied:
            note(
                _clip(f"denied: {denied.tool} {subject(denied.arguments)}") + f" ({denied.reason})"
            )
        if not result.ok:
            note(f"{result.status}: {result.reason}")
        note(summary(result))


def line_for(event: events.Event) -> str | None:
    match event:
        case events.ToolStarted():
            return _clip(f"> {event.tool} {subject(event.arguments)}")
        case events.ToolFinished(ok=False):
            return _clip(f"  failed: {event.output}")
        case events.CheckStarted():
            return f"check: {event.command}"
        case events.CheckFinished(check=check):
            return f"  {outcome(check)}"
        case events.Judged():
            return _clip(f"judge: {event.verdict}. {event.reason}")
        case events.Ledger():
            return event.text
        case events.Retrying():
            return f"retrying in {event.wait_secs:.0f} s: {event.reason}"
        case events.Notice():
            return f"{'note' if event.level == 'info' else 'warning'}: {event.text}"
    return None


def _clip(text: str) -> str:
    line = text.rstrip().partition("\n")[0]
    return line if len(line) <= _WIDTH else line[: _WIDTH - 3] + "..."
