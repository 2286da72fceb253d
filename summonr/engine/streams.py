"""Carries a run's events to whoever iterates over them, on a thread or in a task."""

import asyncio
import inspect
import threading
import weakref
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Generator
from typing import Any, Self

from summonr import runtime
from summonr.events import Event

OnEvent = Callable[[Event], object]


class Feed:
    """The engine's end of a stream. This one has no consumer, and drops every event."""

    abandoned = False
    """The consumer has left, and the run is winding down."""
    unread = 0

    def emit(self, event: Event) -> None:
        pass

    async def drain(self) -> None:
        """Wait until the consumer has seen every event, and so had its chance to stop the run."""


Work = Callable[[Feed], Coroutine[Any, Any, object]]


class _ThreadFeed(Feed):
    def __init__(self, put: Callable[[object], None]) -> None:
        self._put = put

    def emit(self, event: Event) -> None:
        self.unread += 1
        self._put(event)

    async def drain(self) -> None:
        if self.unread:
            self.unread = 0
            self._put(marker := runtime.Errand())
            await asyncio.wrap_future(marker.future)


class _TaskFeed(Feed):
    def __init__(self) -> None:
        self.queue: deque[Event | asyncio.Future[None]] = deque()
        self._waiter: asyncio.Future[None] | None = None
        self.task: asyncio.Task[object] | None = None

    def start(self, work: Work) -> asyncio.Task[object]:
        # A detached task, because a task group around a `yield` raises on `break`.
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self.task = self._loop.create_task(work(self))
        self.task.add_done_callback(self._wake)
        return self.task

    def emit(self, event: Event) -> None:
        self.unread += 1
        self.queue.append(event)
        if threading.get_ident() != self._thread:
            self._soon(self._wake)
        elif self._waiter:
            self._wake()

    async def drain(self) -> None:
        if self.unread:
            self.unread = 0
            self.queue.append(marker := self._loop.create_future())
            self._wake()
            await marker

    def wait(self) -> Awaitable[None]:
        self._waiter = self._loop.create_future()
        return self._waiter

    def abandon(self) -> None:
        if self.task and not self.abandoned:
            self.abandoned = True
            self._soon(self.task.cancel)

    def _wake(self, _: object = None) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter and not waiter.done():
            waiter.set_result(None)

    def _soon(self, callback: Callable[[], object]) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(callback)


class Stream:
    """A run's events. The run starts with the first one asked for; leaving early cancels it."""

    def __init__(self, work: Work, on_event: OnEvent | None) -> None:
        self._events = _iterate(work, on_event)

    def __iter__(self) -> Generator[Event, None, None]:
        yield from self._events  # A `break` drops this generator, which closes the inner one.

    def __next__(self) -> Event:
        return next(self._events)

    def close(self) -> None:
        self._events.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _iterate(work: Work, on_event: OnEvent | None) -> Generator[Event, None, None]:
    bridge = runtime.Bridge()
    bridge.start(work(_ThreadFeed(bridge.inbox.put)))
    try:
        while (event := bridge.take()) is not None:
            if on_event and inspect.isawaitable(pending := on_event(event)):
                runtime.run_sync(_awaited(pending))
            yield event
    finally:
        bridge.stop()
    bridge.task.result()


async def _awaited(pending: Awaitable[object]) -> None:
    await pending


class AsyncStream:
    """The same as `Stream`, for `async for`."""

    def __init__(self, work: Work, on_event: OnEvent | None) -> None:
        self._feed = _TaskFeed()
        self._events = _aiterate(self._feed, work, on_event)
        # Python closes a dropped async generator some time later; the next run needs to know now.
        weakref.finalize(self._events, self._feed.abandon).atexit = False

    def __aiter__(self) -> AsyncIterator[Event]:
        return _Cursor(self._events, self._feed)

    def __anext__(self) -> Awaitable[Event]:
        return self._events.__anext__()

    async def aclose(self) -> None:
        await self._events.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class _Cursor:
    """Lives as long as one `async for`, so that a `break` cancels a stream that is still held."""

    def __init__(self, events: AsyncIterator[Event], feed: _TaskFeed) -> None:
        self._next, self._feed = events.__anext__, feed

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Awaitable[Event]:
        return self._next()

    def __del__(self) -> None:
        self._feed.abandon()


async def _aiterate(
    feed: _TaskFeed, work: Work, on_event: OnEvent | None
) -> AsyncGenerator[Event, None]:
    task, queue = feed.start(work), feed.queue
    try:
        while not feed.abandoned and (queue or not task.done()):
            if not queue:
                await feed.wait()
            elif isinstance(item := queue.popleft(), Event):
                if on_event and (pending := on_event(item)) and inspect.isawaitable(pending):
                    await pending
                yield item
            elif not item.done():
                item.set_result(None)
    finally:
        if not task.done():
            feed.abandon()
            await asyncio.wait([task])
        error = None if task.cancelled() else task.exception()
    if error:
        raise error
