"""One server in one folder: the way to its lists and its connection, with nothing heavy loaded."""

from __future__ import annotations

import contextlib
import importlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from summonr import runtime
from summonr.config import Config
from summonr.endpoint import provider_keys
from summonr.errors import ToolError
from summonr.extend.mcp.lists import Cache, Lists
from summonr.extend.mcp.sources import Definition
from summonr.extend.servers import Server

if TYPE_CHECKING:
    from summonr.extend.mcp.connection import Connection

T = TypeVar("T")
OpenUrl = Callable[[str], object]


class Failure(ToolError):
    """A server did not start or answer."""

    def __init__(self, server: str, reason: str) -> None:
        super().__init__(f"The MCP server {server} failed: {reason}")
        self.reason = reason


class Expired(Failure):
    """A remote server has forgotten the session, so it did not run the request."""


class Link:
    def __init__(
        self, definition: Definition, config: Config, root: Path, open_url: OpenUrl | None = None
    ) -> None:
        self.name, self.table = definition.name, definition.table
        self.config, self.root, self.open_url = config, root, open_url
        self.withheld = provider_keys(config)
        self.cache = Cache(definition, config, root)
        self.call_secs = self.table.timeout_secs or config.limit.mcp_call_secs
        self.start_secs = min(self.call_secs, config.limit.mcp_start_secs)
        idle_secs = self.table.idle_secs or config.limit.mcp_idle_secs
        self.server: Server[Connection] = Server(
            self.name,
            self._connect,
            config,
            idle_secs=None if self.table.keep_alive else idle_secs,
            usable=lambda connection: not connection.fault,
        )

    async def use(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        try:
            return await self.server.use(work)
        except Expired:
            return await self.server.use(work)

    async def relist(self) -> Lists:
        """Ask the server for its lists, and keep them, or else the reason that there are none."""
        began = time.monotonic()
        was_running = self.server.connection is not None
        try:
            return await self.use(lambda connection: connection.lists())
        except Failure as failure:
            # In proportion, so a hang spares many starts and a quick failure is soon tried again.
            pause = (time.monotonic() - began) * self.config.limit.mcp_retry_factor
            failed = Lists(error=self._masked(failure.reason), retry_at=time.time() + pause)
            await runtime.in_thread(self.cache.write, failed)
            return failed
        finally:
            if not was_running:
                self.server.stop()

    def _masked(self, text: str) -> str:
        from summonr.policy import Redactor

        return Redactor(self.root, self.config, self.table.secrets).redact(text)

    @contextlib.asynccontextmanager
    async def _connect(self) -> AsyncIterator[Connection]:
        # It takes half a second, which the runs that share this loop should not lose.
        module = await runtime.in_thread(importlib.import_module, f"{__package__}.connection")
        async with module.Connection(self).opened() as connection:
            yield connection
