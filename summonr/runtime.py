"""The background loop, and the bridge that lets sync and async callers share one engine."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import contextvars
import functools
import inspect
import os
import queue
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from summonr.errors import ConfigError

T = TypeVar("T")
Future = concurrent.futures.Future

_EXIT_GRACE_SECS = 5
_POLL_SECS = 0.1

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None

# Set inside a sync call: hands a function to the thread that is blocked in that call.
to_caller: contextvars.ContextVar[Callable[["Errand"], None] | None] = contextvars.ContextVar(
    "to_caller", default=None
)
# Set inside a run that has a consumer of events: waits until that has caught up, if far behind.
pace: contextvars.ContextVar[Callable[[], Awaitable[None]] | None] = contextvars.ContextVar(
    "pace", default=None
)


async def breathe() -> None:
    """For a fast source of events to call now and then, so that they cannot pile up."""
    if wait := pace.get():
        await wait()


def background_loop() -> asyncio.AbstractEventLoop:
    """The loop that runs sync calls and whatever outlives a run. It starts on first use."""
    global _loop
    with _lock:
        if _loop is None:
            if sys.platform == "win32":  # Jupyter's selector policy cannot start processes.
                _loop = asyncio.ProactorEventLoop()
            else:
                _loop = asyncio.SelectorEventLoop()
            threading.Thread(target=_serve, args=[_loop], name="summonr", daemon=True).start()
        return _loop


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # A task that raises one of these stops its loop, before its caller can be told.
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


async def in_background(work: Coroutine[Any, Any, T]) -> T:
    """Await `work` on the background loop, from any loop. Cancelling this cancels `work`."""
    loop = background_loop()
    if asyncio.get_running_loop() is loop:
        return await work
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))


class _Workers(concurrent.futures.Executor):
    """Starts a thread only when none is idle, so a slow approval starves no other agent.

    `ThreadPoolExecutor` loses count of its idle threads in a burst, and grows to its maximum.
    """

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[Errand] = queue.SimpleQueue()
        self._idle: list[None] = []  # One item a thread; `append` and `pop` are atomic.

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        errand = Errand(functools.partial(function, *args, **kwargs))
        try:
            self._idle.pop()
        except IndexError:
            threading.Thread(target=self._serve, name="summonr-worker", daemon=True).start()
        self._queue.put(errand)
        return errand.future

    def _serve(self) -> None:
        while True:
            self._queue.get().run(caught=(BaseException,))
            self._idle.append(None)


_workers = _Workers()


async def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Run blocking work on a worker thread, with the caller's context variables."""
    context = contextvars.copy_context()
    context.run(to_caller.set, None)
    work = functools.partial(context.run, function, *args, **kwargs)
    return await asyncio.get_running_loop().run_in_executor(_workers, work)


async def to_the_end(work: Coroutine[Any, Any, T]) -> T:
    """Await work that must not be left half done. A cancellation takes effect after it."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        while not task.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([task])
        if not task.cancelled():
            task.exception()  # The cancellation is what the caller needs to hear.
        raise


async def call_user(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call the user's function, sync or async, where it expects to run.

    In a sync call that is the caller's own thread: sqlite objects and `input()` need it.
    """
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    if send := to_caller.get():
        send(errand := Errand(functools.partial(function, *args, **kwargs)))
        try:
            value = await asyncio.wrap_future(errand.future)
        except asyncio.CancelledError:
            # The caller cannot return before it does, and what it writes belongs to the turn.
            if not errand.future.cancel():
                await to_the_end(in_thread(errand.unfinished.acquire))
            raise
    else:
        value = await in_thread(function, *args, **kwargs)
    return await value if inspect.isawaitable(value) else value


class Errand:
    """A function for another thread to run, and the future for its outcome."""

    def __init__(self, function: Callable[[], Any] = lambda: None) -> None:
        self.function = function
        self.future: Future[Any] = Future()
        self.unfinished = threading.Lock()  # Cheaper than an event, and waited for at most once.
        self.unfinished.acquire()

    def run(self, caught: tuple[type[BaseException], ...] = (Exception, SystemExit)) -> None:
        """Exceptions go to the future. Ctrl-C stays on this thread, unless it is `caught`."""
        if not self.future.set_running_or_notify_cancel():
            return
        try:
            self.future.set_result(self.function())
        except StopIteration as error:  # No asyncio future can hold one.
            self.future.set_exception(RuntimeError(repr(error)))
        except caught as error:
            self.future.set_exception(error)
        finally:
            self.unfinished.release()  # Ctrl-C too, which leaves the future as it is.


class Bridge:
    """One coroutine on the background loop, and the thread that waits for it."""

    def __init__(self) -> None:
        if _on_background_loop():
            raise ConfigError(
                "A sync call from an async tool or callback would wait for itself. "
                "Await its async form, such as arun."
            )
        self.inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._loop = background_loop()
        self._ended = threading.Event()
        self.task: asyncio.Task[Any]

    def start(self, work: Coroutine[Any, Any, Any]) -> None:
        context = contextvars.copy_context()
        context.run(to_caller.set, self.inbox.put)
        self._loop.call_soon_threadsafe(self._begin, work, context=context)

    def _begin(self, work: Coroutine[Any, Any, Any]) -> None:
        self.task = self._loop.create_task(work)
        self.task.add_done_callback(self._end)

    def _end(self, task: asyncio.Task[Any]) -> None:
        if not task.cancelled():
            task.exception()  # A caller that has left does not want it logged.
        self._ended.set()
        self.inbox.put(None)

    def take(self) -> Any:
        """Run errands until anything else arrives. `None` says that the work has ended."""
        while True:
            try:
                item = self.inbox.get(timeout=_POLL_SECS)
            except queue.Empty:
                item = Errand()
            if type(item) is not Errand:
                return item
            # `asyncio.run` turns the first Ctrl-C into a cancellation of its task.
            if (task := _current_task()) and task.cancelling():
                raise asyncio.CancelledError
            item.run()

    def stop(self) -> None:
        """Cancel the work if it still runs, and wait for its clean-up."""
        if self._ended.is_set() or sys.is_finalizing():
            return
        self._loop.call_soon_threadsafe(lambda: self.task.cancel())
        if not _on_background_loop():  # The garbage collector may close a stream on any thread.
            self._ended.wait()


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on the background loop and wait, even inside a running event loop."""
    try:
        bridge = Bridge()
    except ConfigError:
        work.close()
        raise
    bridge.start(work)
    try:
        bridge.take()
    finally:
        bridge.stop()
    result: T = bridge.task.result()
    return result


def _current_task() -> asyncio.Task[Any] | None:
    return asyncio.current_task() if asyncio._get_running_loop() else None


def _on_background_loop() -> bool:
    return _loop is not None and asyncio._get_running_loop() is _loop


async def _cancel_all() -> None:
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks, timeout=_EXIT_GRACE_SECS)


@atexit.register
def _shut_down() -> None:
    if _loop is not None:
        asyncio.run_coroutine_threadsafe(_cancel_all(), _loop).result()


def _forget_threads() -> None:
    global _lock, _loop, _workers
    _lock, _loop, _workers = threading.Lock(), None, _Workers()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
