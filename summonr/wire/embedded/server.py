"""One llama.cpp process for each model, shared by those who hold it, and ended by the last."""

import asyncio
import functools
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable

import msgspec

from summonr.endpoint import Endpoint
from summonr.errors import ConfigError
from summonr.events import Notice
from summonr.ports import Emit
from summonr.runtime import Future
from summonr.wire.embedded.orders import Kind, Orders

_LOG_BYTES = 600
_servers: dict[tuple[str, int], "Server"] = {}


class Process:
    """One start of the child. A thread reads its reports, and reaps it."""

    def __init__(self, model: str, window: int) -> None:
        self.key = os.urandom(24).hex()
        self.address: Future[str] = Future()
        self.address.set_running_or_notify_cancel()  # A waiter that gives up cannot cancel it.
        self.waiters: list[Emit] = []
        self.ended = False
        self._model = model
        self._downloading = True
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - The reading thread closes it.
        reader, writer = os.pipe()
        self.lifeline = open(writer, "wb", buffering=0)  # noqa: SIM115
        with open(reader, "rb") as stdin:
            self.lifeline.write(msgspec.json.encode(Orders(model, window, self.key)) + b"\n")
            self._child = subprocess.Popen(
                # -P and the path: it imports what this process can, and nothing from a project.
                [sys.executable, "-P", "-m", "summonr.wire.embedded.child"],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path))},
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=self._log,
                start_new_session=True,  # Ctrl-C ends a run, not the model.
            )
        threading.Thread(target=self._follow, name="summonr-embedded", daemon=True).start()

    def stop(self) -> None:
        self.ended = True
        self.lifeline.close()
        if not self._downloading:  # Else it first removes its partial file.
            self._child.kill()

    def _follow(self) -> None:
        failure = ""
        with self._log, self.lifeline, self._child as child:
            for line in child.stdout or ():
                kind, text = msgspec.json.decode(line, type=tuple[Kind, str])
                self._downloading = kind == "progress"
                if kind == "ready":
                    self.address.set_result(text)
                elif kind == "failed":
                    failure = text
                else:
                    for emit in self.waiters.copy():
                        emit(Notice(text))
            self.ended = True
            failure = failure or self._last_words()
        if not self.address.done():
            self.address.set_exception(ConfigError(failure))

    def _last_words(self) -> str:
        self._log.seek(0)
        said = " ".join(self._log.read(_LOG_BYTES).decode(errors="replace").split())
        return (
            f"llama.cpp could not load {self._model}: {said or 'it was killed'}. Check that the "
            "file is whole, and that it and the endpoint's context_window fit in memory."
        )


class Server:
    """A model that is loaded on first need, and again if its process dies."""

    def __init__(self, model: str, window: int) -> None:
        self._start = functools.partial(Process, model, window)
        self._holders: set[object] = set()
        self._lock = threading.RLock()  # A finalizer may release a hold on a thread that has it.
        self.process: Process | None = None

    @classmethod
    def of(cls, endpoint: Endpoint) -> "Server":
        key = endpoint.model, endpoint.context_window or 0
        return _servers.setdefault(key, cls(*key))

    def hold(self) -> Callable[[], None]:
        """Keep the process until the returned function is called. That never blocks."""
        with self._lock:
            self._holders.add(holder := object())
        return functools.partial(self._release, holder)

    async def ready(self, emit: Emit) -> Process:
        """The process, once it serves. Its progress goes to `emit`."""
        with self._lock:
            if self.process is None or self.process.ended:
                self.process = self._start()
            process = self.process
            process.waiters.append(emit)
        try:
            await asyncio.wrap_future(process.address)
        finally:
            with self._lock:
                process.waiters.remove(emit)
                if not (process.address.done() or process.waiters):  # Every run was cancelled.
                    process.stop()
        return process

    def _release(self, holder: object) -> None:
        with self._lock:
            self._holders.discard(holder)
            if self.process and not self._holders:
                self.process.stop()


def _disown() -> None:
    """A forked copy of this process must neither keep its models alive nor stop them."""
    for server in _servers.values():
        process, server.process = server.process, None
        if process:
            process.lifeline.close()
    _servers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
