"""A program and all that it starts, run as one thing that can always be ended."""

import asyncio
import contextlib
import contextvars
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from summonr import runtime
from summonr.config import Config
from summonr.errors import WorkspaceError
from summonr.workspace.family import Family

Sink = Callable[[bytes], None]

_READ_BYTES = 65536
_READS_A_PASS = 16
_FLOOD_BYTES = 1 << 20
_FLOOD_PAUSE_SECS = 0.0005
_POLL_SECS = 0.02
_SURVIVOR_POLL_SECS = 0.2
_GUARD_AFTER_SECS = 0.1  # Most commands are over by then, and never pay for a guard.


class Process:
    """Starts `argv` at once, with no terminal. The background loop watches it, so it outlives
    the caller's loop but never the interpreter.

    The sinks are called on that loop and must not block. With no `stderr` sink, both streams go
    to `stdout` in the order written.
    """

    def __init__(
        self,
        argv: Sequence[str],
        config: Config,
        *,
        cwd: Path,
        env: Mapping[str, str],
        stdout: Sink,
        stderr: Sink | None = None,
        stdin: bytes | None = None,
        interactive: bool = False,
    ) -> None:
        self.status: int | None = None
        """The program's exit status, 128+N for a signal, or `None` while it runs."""
        self._limit = config.limit
        self._loop = runtime.background_loop()
        self._family = Family()
        self._exited, self._ended = asyncio.Event(), asyncio.Event()
        self._reaped, self._drained = asyncio.Event(), asyncio.Event()
        self._pipes: dict[int, Sink] = {}
        self._received = 0
        self._stopping = False
        self._task: asyncio.Task[None]
        self._input: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        piped = interactive or stdin is not None
        self._popen = self._spawn(argv, cwd, env, [stdout, stderr] if stderr else [stdout], piped)
        self.pid = self._popen.pid
        # An empty context, or a long job would keep its run and its agent alive.
        self._loop.call_soon_threadsafe(self._begin, context=contextvars.Context())
        if piped:
            threading.Thread(target=self._feed, daemon=True).start()
        if stdin is not None:
            self.send(stdin)
            self.send(b"")

    @property
    def ended(self) -> bool:
        """Whether the program, and everything that it started, is gone."""
        return self._ended.is_set()

    def send(self, data: bytes) -> None:
        """Write to an `interactive` program's input, or close that with `b""`. It never blocks."""
        self._input.put(data)

    async def exit(self, timeout: float | None = None) -> bool:
        """Wait until the program has exited and its output is in. False if time ran out."""
        return await _wait(self._exited, timeout)

    async def end(self, timeout: float | None = None) -> bool:
        """Wait until what the program started is gone too. False if time ran out."""
        return await _wait(self._ended, timeout)

    def stop(self, after: float = 0) -> None:
        """TERM, then KILL, the whole family. It does not block, and any thread may call it."""
        if not self.ended:
            later = self._loop.call_later
            self._loop.call_soon_threadsafe(later, after, self._stop, context=contextvars.Context())

    async def aclose(self) -> None:
        """Stop, and wait for the end. The stop holds even if this wait is cancelled."""
        self.stop()
        await self.end()

    async def finish(self, timeout: float | None) -> bool:
        """Let the program run to its exit, and leave nothing behind. False if time ran out."""
        try:
            return await self.exit(timeout)
        finally:
            await self.aclose()

    def _spawn(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        sinks: list[Sink],
        piped: bool,
    ) -> "subprocess.Popen[bytes]":
        ends = []
        try:
            for sink in sinks:
                ours, theirs = os.pipe()
                self._pipes[ours] = sink
                ends.append(theirs)
            return self._family.start(argv, cwd, env, piped, ends[0], ends[-1])
        except (OSError, ValueError) as error:
            for pipe in self._pipes:
                os.close(pipe)
            raise WorkspaceError(f"Cannot start {argv[0]} in {cwd}: {error}.") from error
        finally:
            for end in ends:
                os.close(end)

    def _feed(self) -> None:
        assert self._popen.stdin
        with contextlib.suppress(OSError), self._popen.stdin as pipe:  # It need not read it all.
            while data := self._input.get():
                pipe.write(data)
                pipe.flush()

    def _begin(self) -> None:
        self._task = self._loop.create_task(self._live())

    def _stop(self) -> None:
        if not self._stopping:
            self._task.cancel()

    async def _live(self) -> None:
        guard = self._loop.call_later(_GUARD_AFTER_SECS, self._family.guard)
        try:
            self._watch()
            await self._run()
        except asyncio.CancelledError:  # By `stop`, or because the interpreter is exiting.
            self._stopping = True
            await self._terminate()
        finally:
            guard.cancel()
            self._family.release()
            for pipe in list(self._pipes):
                self._close(pipe)
            self.send(b"")
            self._ended.set()
            self._exited.set()

    async def _run(self) -> None:
        await self._reaped.wait()
        if await _wait(self._drained, self._limit.drain_secs) and self._family.seems_gone():
            return
        while self._family.alive():
            self._exited.set()
            await asyncio.sleep(_SURVIVOR_POLL_SECS)
        await _wait(self._drained, self._limit.drain_secs)

    async def _terminate(self) -> None:
        try:
            self._family.end(force=False)
            await self._gone()
        finally:
            self._family.end(force=True)
        await self._gone()
        await _wait(self._drained, self._limit.drain_secs)

    async def _gone(self) -> None:
        deadline = self._loop.time() + self._limit.kill_grace_secs
        await _wait(self._reaped, self._limit.kill_grace_secs)
        while self._family.alive() and self._loop.time() < deadline:
            await asyncio.sleep(_POLL_SECS)

    def _watch(self) -> None:
        for pipe in list(self._pipes):
            if sys.platform == "win32":  # Its loop cannot wait on an anonymous pipe.
                threading.Thread(target=self._pump, args=[pipe], daemon=True).start()
            else:
                os.set_blocking(pipe, False)
                self._listen(pipe)
        if sys.platform == "linux":
            with contextlib.suppress(OSError, AttributeError):  # It needs Linux 5.3.
                handle = os.pidfd_open(self.pid)
                self._loop.add_reader(handle, self._reap_handle, handle)
                return
        threading.Thread(target=self._reap_on_thread, daemon=True).start()

    def _read(self, pipe: int) -> None:
        # In a flood, a pass of the loop for each read would cost more than the reads.
        try:
            for _ in range(_READS_A_PASS):
                self._take(pipe, data := os.read(pipe, _READ_BYTES))
                self._received += len(data)
                if not data:
                    return
        except BlockingIOError:
            # So would waking for each of the program's writes, so a wide pipe is left to fill.
            if self._received > _FLOOD_BYTES and _widen(pipe):
                self._loop.remove_reader(pipe)
                self._loop.call_later(_FLOOD_PAUSE_SECS, self._listen, pipe)

    def _listen(self, pipe: int) -> None:
        if pipe in self._pipes:
            self._loop.add_reader(pipe, self._read, pipe)

    def _pump(self, pipe: int) -> None:
        while data := os.read(pipe, _READ_BYTES):
            self._loop.call_soon_threadsafe(self._take, pipe, data)
        os.close(pipe)
        self._loop.call_soon_threadsafe(self._take, pipe, b"")

    def _take(self, pipe: int, data: bytes) -> None:
        if sink := self._pipes.get(pipe):
            sink(data) if data else self._close(pipe)

    def _close(self, pipe: int) -> None:
        del self._pipes[pipe]
        if sys.platform != "win32":
            self._loop.remove_reader(pipe)
            os.close(pipe)
        if not self._pipes:
            self._drained.set()

    def _reap_handle(self, handle: int) -> None:
        self._loop.remove_reader(handle)
        os.close(handle)
        self._reap()

    def _reap_on_thread(self) -> None:
        self._popen.wait()
        self._loop.call_soon_threadsafe(self._reap)

    def _reap(self) -> None:
        code = self._popen.wait()
        self.status = code if code >= 0 else 128 - code
        self._reaped.set()


def _widen(pipe: int) -> bool:
    """Only Linux can, and only so many pipes for each user."""
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            return fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _FLOOD_BYTES) > 0
    return False


async def _wait(event: asyncio.Event, timeout: float | None) -> bool:
    """Wait, from any loop, for an event that belongs to the background loop."""
    if not event.is_set():
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await runtime.in_background(event.wait())
    return event.is_set()
