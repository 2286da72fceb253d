"""A request in flight: its clock, its progress, and the way back to the user for a form."""

import asyncio
import contextvars
from collections.abc import Awaitable
from typing import Any, TypeVar

from summonr.ports import Question
from summonr.tools.context import ToolContext

T = TypeVar("T")


class Request:
    """Made on the run's loop, used on the background loop."""

    def __init__(self, context: ToolContext | None = None) -> None:
        self._context = context
        self._loop, self._variables = asyncio.get_running_loop(), contextvars.copy_context()
        self._forms: set[asyncio.Future[Any]] = set()
        self._clock: asyncio.Timeout | None = None
        self._secs = self._deadline = 0.0

    async def timed(self, reply: Awaitable[T], secs: float, most_secs: float) -> T:
        """Raises `TimeoutError` after `secs` of silence, or after `most_secs` in all."""
        self._secs, self._deadline = secs, _now() + most_secs
        try:
            async with asyncio.timeout(secs) as self._clock:
                return await reply
        finally:
            self._clock = None
            for form in self._forms:
                form.cancel()

    async def progress(self, progress: float, total: float | None, message: str | None) -> None:
        self._wind()
        if self._context and self._clock:
            count = f"{progress:g}/{total:g}" if total else f"{progress:g}"
            self._context.progress(f"{count} {message}\n" if message else f"{count}\n")

    async def ask(self, question: Question) -> Any:
        """The clock stands still while the user answers."""
        if self._context is None:
            return None
        began, form = _now(), asyncio.wrap_future(self._on_run_loop(self._context.ask(question)))
        self._forms.add(form)
        self._wind()
        try:
            await asyncio.wait([form])
            return None if form.cancelled() else form.result()
        finally:
            form.cancel()
            self._forms.discard(form)
            self._deadline += _now() - began
            self._wind()

    def _on_run_loop(self, work: Any) -> Any:
        return self._variables.copy().run(asyncio.run_coroutine_threadsafe, work, self._loop)

    def _wind(self) -> None:
        if self._clock and not self._clock.expired():
            when = None if self._forms else min(_now() + self._secs, self._deadline)
            self._clock.reschedule(when)


def _now() -> float:
    return asyncio.get_running_loop().time()
