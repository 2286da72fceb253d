"""One output of a cell, which is drawn again and again while a run lasts."""

import asyncio
import os

from summonr import notebook
from summonr.config import Limits
from summonr.describe import plain
from summonr.errors import SummonrError
from summonr.notebook.markup import Bundle

STOPPED = (KeyboardInterrupt, asyncio.CancelledError)


class Output:
    """Inside `with`, the stop button works, and an error that is no bug shows as one line.

    `advice` says how to go on after the stop button.
    """

    def __init__(self, limit: Limits, advice: str) -> None:
        self._limit, self._advice, self._id = limit, advice, os.urandom(8).hex()
        self._tick: asyncio.TimerHandle | None = None
        self.begun = False

    def __enter__(self) -> object:
        self._keep_awake()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._tick:
            self._tick.cancel()
        if isinstance(error, STOPPED):
            _without_traceback(error, f"The run was cancelled. {self._advice}")
        elif isinstance(error, SummonrError):
            _without_traceback(error, f"{type(error).__name__}: {error}")

    def draw(self, bundle: Bundle) -> None:
        publish = notebook.shell().display_pub.publish
        publish(bundle, transient={"display_id": self._id}, update=self.begun)
        self.begun = True

    def _keep_awake(self) -> None:
        """In a cell that awaits, the kernel acts on the stop button only when its loop wakes."""
        if loop := asyncio._get_running_loop():
            self._tick = loop.call_later(self._limit.notebook_redraw_secs, self._keep_awake)


def _without_traceback(error: BaseException, message: str) -> None:
    """The error still stops the cell, but IPython shows only `message`."""
    vars(error)["_render_traceback_"] = lambda: [plain(message)]
