"""A run as a notebook cell shows it: one output that redraws, and ends as the result."""

from __future__ import annotations

import base64
import contextvars
import threading
from collections import deque
from typing import Any

from summonr import events, notebook
from summonr.config import Limits
from summonr.describe import counted
from summonr.errors import SummonrError
from summonr.messages import Usage
from summonr.notebook import displays
from summonr.notebook import markup as m
from summonr.notebook.output import STOPPED, Output
from summonr.result import Result


class Cell(Output):
    """Surrounds one run. Entering gives the function that takes its events."""

    def __init__(self, limit: Limits) -> None:
        super().__init__(limit, "The agent can run again.")
        self._progress = _Progress(limit)
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._ended = False

    def __enter__(self) -> Any:
        super().__enter__()
        return self._show

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        super().__exit__(kind, error, trace)
        if isinstance(error, SummonrError) and error.result:
            self._end(error.result)
        elif self.begun and not self._ended:
            self._end(None, "cancelled" if isinstance(error, STOPPED) else "error")

    def _show(self, event: events.Event) -> None:
        if isinstance(event, events.Finished):
            self._end(event.result)
            return
        with self._lock:
            self._progress.take(event)
            if not self.begun:
                self.draw(self._progress.view())
            elif not self._timer:  # A burst of events is one redraw.
                wait, context = self._limit.notebook_redraw_secs, contextvars.copy_context()
                self._timer = threading.Timer(wait, context.run, [self._redraw])
                self._timer.start()
            # An output of its own, so that no redraw sends it again.
            for image in event.images if isinstance(event, events.ToolFinished) else ():
                data = {image.media_type: base64.b64encode(image.data).decode()}
                notebook.shell().display_pub.publish(data | {"text/plain": "<image>"})

    def _redraw(self) -> None:
        with self._lock:
            self._timer = None
            if not self._ended:
                self.draw(self._progress.view())

    def _end(self, result: Result[Any] | None, status: str = "") -> None:
        with self._lock:
            self._ended = True
            if result:
                notebook.drawn.append(result)
                self.draw(displays.result(result, self._progress.history()))
            else:
                self.draw(self._progress.view(status))


class _Progress:
    """What has happened so far. It keeps only what it will show, so a redraw has a fixed cost."""

    def __init__(self, limit: Limits) -> None:
        self._limit = limit
        self._steps: deque[m.Html] = deque(maxlen=limit.notebook_steps)
        self._warnings: deque[m.Html] = deque(maxlen=limit.notebook_live_steps)
        self._running: dict[str, tuple[events.ToolStarted, str]] = {}
        self._text: list[str] = []
        self._model = self._ledger = ""
        self._doing = "working"
        self._usage, self._cost, self._calls = Usage(), 0.0, 0

    def take(self, event: events.Event) -> None:
        match event:
            case events.Started():
                self._model = event.model
            case events.TextDelta():
                self._doing = "writing"
                self._text.append(event.text)
            case events.ReasoningDelta():
                self._doing = "thinking"
            case events.RoundFinished():
                self._doing = "working"
                self._usage += event.usage
                self._cost += event.cost or 0
            case events.Retrying():
                self._text.clear()
                self._steps.append(m.line(m.faint(f"Retrying: {event.reason}")))
            case events.TurnStarted():
                self._keep_text()
            case events.ToolStarted():
                self._keep_text()
                self._running[event.id] = event, ""
            case events.ToolProgress() if event.id in self._running:
                call, output = self._running[event.id]
                tail = (output + event.text)[-self._limit.notebook_output_chars :]
                self._running[event.id] = call, tail
            case events.ToolFinished() if event.id in self._running:
                self._calls += 1
                self._steps.append(self._finished(self._running.pop(event.id)[0], event))
            case _:
                self._take_news(event)

    def _take_news(self, event: events.Event) -> None:
        match event:
            case events.CheckStarted():
                self._doing = "checking"
            case events.CheckFinished():
                self._doing = "working"
                self._steps += displays.checks([event.check], self._limit)
            case events.Judged():
                self._steps.append(m.line(m.badge(f"judge: {event.verdict}", m.GREY), event.reason))
            case events.Ledger():
                self._ledger = event.text
            case events.Notice(level="warning"):
                self._warnings.append(m.line(m.badge("warning", m.AMBER), event.text))
            case events.Notice() | events.Steered():
                self._steps.append(m.line(m.faint(event.text)))

    def view(self, status: str = "") -> m.Bundle:
        """The run while it lasts, or with a `status` when it ended without a result."""
        limit, tint = self._limit, m.AMBER if status else m.BLUE
        facts = [self._model, f"{self._usage.total:,} tokens"]
        facts += [f"${self._cost:.4f}"] if self._cost else []
        parts = [
            self.history() if status else self._recent(),
            m.markdown("".join(self._text), limit.notebook_text_chars),
        ]
        for call, output in self._running.values():
            parts.append(m.line("▸ ", displays.title(call.tool, call.arguments)))
            tail = output.splitlines()[-limit.notebook_live_steps :]
            parts.append(m.block("\n".join(tail), limit.notebook_output_chars))
        parts.append(m.line(m.badge(status or self._doing, tint), m.faint(" · ".join(facts))))
        return m.panel(tint, parts, " | ".join([status or self._doing, *facts]))

    def history(self) -> m.Html:
        """The steps, folded away, and the warnings, which stay in sight."""
        title = m.faint(counted(self._calls, "tool call") if self._calls else "Steps")
        return self._with_notes([m.fold([title], self._steps)] if self._steps else [])

    def _recent(self) -> m.Html:
        return self._with_notes(list(self._steps)[-self._limit.notebook_live_steps :])

    def _with_notes(self, steps: list[m.Html]) -> m.Html:
        ledger = m.block(self._ledger, self._limit.notebook_output_chars)
        return m.join([*self._warnings, ledger, *steps])

    def _keep_text(self) -> None:
        """Text that more work follows was not the reply, but a step on the way to it."""
        if text := "".join(self._text).strip():
            self._steps.append(m.markdown(text, self._limit.notebook_output_chars))
        self._text.clear()

    def _finished(self, call: events.ToolStarted, end: events.ToolFinished) -> m.Html:
        most = self._limit.notebook_output_chars
        source = str(call.arguments.get("code") or call.arguments.get("command") or "")
        output = m.diff(end.diff, most) or m.block(end.output, most)
        title = [displays.title(call.tool, call.arguments)]
        title += [] if end.ok else [m.join([" ", m.badge("failed", m.RED)])]
        return m.fold(title, [m.block(source, most), output])
