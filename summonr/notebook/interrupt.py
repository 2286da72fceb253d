"""Blocking work that a cancelled run does not leave behind."""

import asyncio
import ctypes
import threading
from collections.abc import Callable
from typing import Any

from summonr import runtime


class _Cancelled(BaseException):
    """Not an `Exception`, so that the work's own `except Exception` lets it through."""


async def interruptible(work: Callable[[], Any]) -> Any:
    """Call `work` where a user's tool would run, and raise in it if the run is cancelled.

    The stop button reaches only the main thread, and `cancel()` or a time budget reaches none.
    """
    lock = threading.Lock()
    threads: list[int] = []  # The one that is inside `work`.
    cancelled = False

    def guarded() -> Any:
        try:
            try:
                with lock:
                    threads.append(threading.get_ident())
                return None if cancelled else work()
            finally:
                with lock:
                    threads.clear()
        except _Cancelled:
            return None

    # Shielded, because a cancelled `call_user` waits for the very work that must be stopped.
    call = asyncio.ensure_future(runtime.call_user(guarded))
    try:
        return await asyncio.shield(call)
    except asyncio.CancelledError:
        with lock:
            cancelled = True
            for thread in threads:
                error = ctypes.py_object(_Cancelled)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), error)
        call.cancel()
        await asyncio.wait([call])
        raise
