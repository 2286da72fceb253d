"""The life of an MCP or language server: started on first use, stopped when idle or crowded out."""

from __future__ import annotations

import asyncio
import contextvars
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Generic, TypeVar

from summonr import runtime
from summonr.config import Config
from summonr.errors import ToolError

T = TypeVar("T")
R = TypeVar("R")

_live: set[_Life[Any]] = set()  # Touched on the background loop only.


class Server(Generic[T]):
    """Keeps the connection that `connect` opens, on the background loop, while it is of use.

    `connect` is entered and left by one task, which is cancelled to stop the server, so it must
    end its process in a `finally`. It must not refer to an agent, which it would keep alive.
    An `idle_secs` of `None` keeps the server running, even beyond `servers_max`. That limit
    counts the servers that share a `Config`.
    """

    def __init__(
        self,
        name: str,
        connect: Callable[[], AbstractAsyncContextManager[T]],
        config: Config,
        *,
        idle_secs: float | None,
        usable: Callable[[T], bool] = lambda connection: True,
    ) -> None:
        self.name, self.connect, self.config = name, connect, config
        self.idle_secs = idle_secs
        self.usable = usable
        """False for a connection whose server has died, which the next use then replaces."""
        self._life: _Life[T] | None = None

    @property
    def connection(self) -> T | None:
        """The open connection, if there is one. This starts nothing."""
        life = self._life
        return life.connection if life and life.sound else None

    async def use(self, work: Callable[[T], Awaitable[R]]) -> R:
        """Run `work` on the background loop, from any loop, starting the server if need be."""
        return await runtime.in_background(self._use(work))

    def stop(self) -> None:
        """It does not block, and any thread may call it. A later use starts the server again."""
        if life := self._life:
            life.stopping = True
            life.task.get_loop().call_soon_threadsafe(life.stop, context=contextvars.Context())

    async def aclose(self) -> None:
        """Stop, and wait until the server is gone."""
        if life := self._life:
            self.stop()
            await runtime.in_background(asyncio.wait([life.task]))

    async def _use(self, work: Callable[[T], Awaitable[R]]) -> R:
        life = self._life
        if life is None or not life.sound:
            if life:
                life.stop()
            life = self._life = _Life(self)
        life.users += 1
        try:
            _make_room(self.config)
            return await work(await life.opened())
        finally:
            life.release()
            _make_room(self.config)


class _Life(Generic[T]):
    """One start of a server, to its stop."""

    def __init__(self, server: Server[T]) -> None:
        self.server = server
        self.connection: T | None = None
        self.users, self.used_at = 0, time.monotonic()
        self.stopping = False
        self._error: Exception | None = None
        self._settled = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        _live.add(self)
        # An empty context, or the server would keep the run that started it, and its agent, alive.
        self.task = asyncio.create_task(self._live(), context=contextvars.Context())
        self.task.add_done_callback(self._ended, context=contextvars.Context())

    @property
    def sound(self) -> bool:
        if self.stopping or self.task.get_loop() is not runtime.background_loop():  # After a fork.
            return False
        return self.connection is None or self.server.usable(self.connection)

    async def opened(self) -> T:
        await self._settled.wait()
        if self.connection is None:
            raise self._error or ToolError(f"The server {self.server.name} was stopped.")
        return self.connection

    def release(self) -> None:
        self.users, self.used_at = self.users - 1, time.monotonic()
        if self._timer:
            self._timer.cancel()
        if self.users or self.stopping:
            return
        if self.connection is None:  # Nobody is left to wait for the start.
            self.stop()
        elif (secs := self.server.idle_secs) is not None:
            later = self.task.get_loop().call_later
            self._timer = later(secs, self._stop_if_idle, context=contextvars.Context())

    def stop(self) -> None:
        self.stopping = True
        if self in _live:  # A second cancellation would cut the clean-up short.
            _live.discard(self)
            self.task.cancel()

    def _stop_if_idle(self) -> None:
        if not self.users:
            self.stop()

    async def _live(self) -> None:
        try:
            async with self.server.connect() as self.connection:
                self._settled.set()
                await asyncio.Future()
        except Exception as error:
            self._error = error

    def _ended(self, task: asyncio.Task[None]) -> None:
        self.stopping, self.connection = True, None
        _live.discard(self)
        if self._timer:
            self._timer.cancel()
        if self.server._life is self:  # Its error's traceback comes to hold the callers' frames.
            self.server._life = None
        self._settled.set()


def _make_room(config: Config) -> None:
    """Beyond `servers_max`, stop the idle servers that were used longest ago."""
    lives = [life for life in _live if life.server.config is config and not life.stopping]
    idle = [life for life in lives if not life.users and life.server.idle_secs is not None]
    excess = max(len(lives) - config.limit.servers_max, 0)
    for life in sorted(idle, key=lambda life: life.used_at)[:excess]:
        life.stop()
