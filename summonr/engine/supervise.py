"""Sees one run through: its claim on the agent, its deadline, its cancellation and its result."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from summonr import runtime
from summonr.engine.run import Run
from summonr.engine.streams import Feed
from summonr.errors import SessionError, Stop, SummonrError
from summonr.result import Result, Status

_BUSY = (
    "This agent is already running. Wait for that run, close its stream, "
    "or use one Agent for each concurrent task."
)


class Claim:
    """The hold that one operation has on an agent."""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self.loop = asyncio.get_running_loop()
        self.released: runtime.Future[None] = runtime.Future()
        self.released.set_running_or_notify_cancel()  # A waiter that gives up cannot cancel it.
        self.cancelled = False
        self.task: asyncio.Task[None] | None = None

    def cancel(self) -> None:
        self.cancelled = True
        with contextlib.suppress(RuntimeError):  # The run has just ended, and its loop too.
            self.loop.call_soon_threadsafe(lambda: self.task and self.task.cancel())


class Turnstile:
    """Lets one operation at a time use an agent, from any thread or loop."""

    def __init__(self) -> None:
        self.claim: Claim | None = None
        self._lock = threading.Lock()

    @contextlib.asynccontextmanager
    async def enter(self, feed: Feed) -> AsyncIterator[Claim]:
        claim = Claim(feed)
        while (holder := self._take(claim)) is not claim:
            if not (holder.feed.abandoned or holder.cancelled):
                raise SessionError(_BUSY)
            await asyncio.wrap_future(holder.released)
        try:
            yield claim
        finally:
            self.claim = None
            claim.released.set_result(None)

    def refuse_if_busy(self) -> None:
        if self.claim:
            raise SessionError(_BUSY)

    def refuse_to_block(self) -> None:
        """A sync call cannot wait for a run that needs the very loop that the call would block."""
        if (claim := self.claim) and claim.loop is asyncio._get_running_loop():
            raise SessionError(f"{_BUSY} After leaving `astream` early, await its `aclose()`.")

    def _take(self, claim: Claim) -> Claim:
        with self._lock:
            self.claim = self.claim or claim
            return self.claim


async def supervise(run: Run, claim: Claim, work: Coroutine[Any, Any, None]) -> Result[Any]:
    """An expected stop becomes the result; an error is raised with the partial one."""

    async def pace() -> None:
        if run.feed.unread > run.site.config.limit.unread_events:
            await run.feed.drain()

    token = runtime.pace.set(pace)
    claim.task = asyncio.create_task(work)
    runtime.pace.reset(token)
    status: Status = "done"
    failure = None
    try:
        await _until_stopped(run, claim, claim.task)
    except Stop as stop:
        status, run.reason = stop.status, stop.reason
    except SummonrError as error:
        error.args = (run.site.redactor.redact(str(error)),)
        status, run.reason, failure = "error", str(error), error
    finally:
        await run.meter.aclose()
    result = await run.result(status)
    if failure:
        failure.result = result
        raise failure
    return result


async def _until_stopped(run: Run, claim: Claim, task: asyncio.Task[None]) -> None:
    secs = run.meter.budget.secs
    if claim.cancelled:
        task.cancel()
    try:
        async with asyncio.timeout(secs) as deadline:
            await task
    except TimeoutError:
        if not deadline.expired():
            raise
        run.halt()
        raise Stop("budget", f"The time budget of {secs:g} s ran out.") from None
    except asyncio.CancelledError:
        run.halt()
        caller = asyncio.current_task()
        if not claim.cancelled or (caller and caller.cancelling()):
            raise
        raise Stop("cancelled", "The run was cancelled.") from None
