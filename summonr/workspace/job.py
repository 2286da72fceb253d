"""A shell command that has been started, with what it has printed."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from summonr.config import Config
from summonr.workspace.capture import Capture, IsRisky, Redact
from summonr.workspace.process import Process

_LIVE_BYTES = 4096


class Job:
    """`id` is 0 until the shell keeps it as a background job."""

    def __init__(
        self,
        command: str,
        argv: Sequence[str],
        config: Config,
        *,
        cwd: Path,
        env: Mapping[str, str],
        stdin: bytes | None,
        keep_bytes: int,
    ) -> None:
        self.id = 0
        self.command = command
        self.started = time.monotonic()
        self.unread = Capture(keep_bytes)
        self.log = Capture(config.limit.command_log_bytes)
        self._live = Capture(_LIVE_BYTES)
        self._pause = config.limit.progress_secs
        self.process = Process(argv, config, cwd=cwd, env=env, stdin=stdin, stdout=self._add)

    @property
    def secs(self) -> float:
        return time.monotonic() - self.started

    async def wait(self) -> None:
        """Wait until the command, and all that it started, has ended."""
        await self.process.end()

    @contextlib.contextmanager
    def showing(
        self, show: Callable[[str], None], redact: Redact, is_risky: IsRisky
    ) -> Iterator[None]:
        """Inside the block, new output goes to `show` now and then, on the caller's loop."""
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def tick() -> None:
            nonlocal timer
            timer = loop.call_later(self._pause, tick)
            if text := self._live.take(redact, unfinished=True, is_risky=is_risky)[0]:
                show(text)

        timer = loop.call_later(self._pause, tick)
        try:
            yield
        finally:
            timer.cancel()

    def _add(self, data: bytes) -> None:
        self.unread.add(data)
        self.log.add(data)
        self._live.add(data)
