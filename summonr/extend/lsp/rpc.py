"""JSON-RPC with a language server's process. All of it runs on the background loop."""

import asyncio
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from summonr.config import Config
from summonr.errors import ToolError
from summonr.workspace.process import Process

_LENGTH = re.compile(rb"content-length: *(\d{1,15})\b", re.I)
_HEADER_BYTES = 65536
_METHOD_NOT_FOUND = -32601


class Refused(ToolError):
    """The server is well, and answered a request with an error."""

    code = 0


class _Error(msgspec.Struct):
    code: int = 0
    message: str = ""


class _Message(msgspec.Struct):
    id: int | str | None = None
    method: str | None = None
    params: Any = None
    result: Any = None
    error: _Error | None = None


class Rpc:
    """`handlers` answer the server's own requests and notifications, by method."""

    def __init__(
        self,
        argv: Sequence[str],
        config: Config,
        cwd: Path,
        env: Mapping[str, str],
        handlers: Mapping[str, Callable[[Any], Any]],
    ) -> None:
        self.fault = ""
        """Why it is of no more use."""
        self._limit, self._handlers = config.limit, handlers
        self._ids = itertools.count(1)
        self._pending: dict[int | str | None, asyncio.Future[_Message | None]] = {}
        self._unread, self._tail = bytearray(), b""
        self._process = Process(
            argv, config, cwd=cwd, env=env, stdout=self._read, stderr=self._keep, interactive=True
        )
        self._watcher = asyncio.create_task(self._watch())

    def notify(self, method: str, params: object = None) -> None:
        self._send(method=method, **({} if params is None else {"params": params}))

    async def request(self, method: str, params: object) -> Any:
        self.check()
        id = next(self._ids)
        waiting = self._pending[id] = asyncio.get_running_loop().create_future()
        self._send(id=id, method=method, params=params)
        try:
            reply = await waiting
        except asyncio.CancelledError:
            self.notify("$/cancelRequest", {"id": id})
            raise
        finally:
            del self._pending[id]
        if reply is None:
            raise ToolError(self.fault)
        if reply.error:
            refusal = Refused(f"it refused {method}: {reply.error.message}")
            refusal.code = reply.error.code
            raise refusal
        return reply.result

    def check(self) -> None:
        if self.fault:
            raise ToolError(self.fault)

    async def aclose(self) -> None:
        """Ask it to exit. It is stopped a moment later, even if this wait is cancelled."""
        self._send(id=next(self._ids), method="shutdown")
        self.notify("exit")
        self._process.stop(after=self._limit.lsp_exit_secs)
        self._fail("it was stopped")
        self._watcher.cancel()
        await self._process.end()

    def _send(self, **message: object) -> None:
        body = msgspec.json.encode({"jsonrpc": "2.0", **message})
        self._process.send(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))

    def _keep(self, data: bytes) -> None:
        self._tail = (self._tail + data)[-self._limit.lsp_tail_bytes :]

    async def _watch(self) -> None:
        await self._process.exit()
        said = self._tail.decode(errors="replace").strip()
        if len(self._tail) == self._limit.lsp_tail_bytes:  # Half a secret would not be redacted.
            said = said.partition("\n")[2]
        self._fail(f"it exited with status {self._process.status}{': ' if said else ''}{said}")

    def _fail(self, fault: str) -> None:
        self.fault = self.fault or fault
        self._unread.clear()
        for waiting in self._pending.values():
            if not waiting.done():
                waiting.set_result(None)

    def _read(self, data: bytes) -> None:
        if self.fault:
            return
        self._unread += data
        try:
            while (body := self._next_body()) is not None:
                self._take(msgspec.json.decode(body, type=_Message))
        except (ValueError, RecursionError) as error:
            self._fail(f"its output breaks the protocol ({error})")
            self._process.stop()

    def _next_body(self) -> bytearray | None:
        unread = self._unread
        start = unread.find(b"\r\n\r\n", 0, _HEADER_BYTES) + 4
        if start < 4 and len(unread) < _HEADER_BYTES:
            return None
        if not (length := _LENGTH.search(unread, 0, start)):
            raise ValueError("no Content-Length")
        if (size := int(length[1])) > self._limit.lsp_message_bytes:
            raise ValueError(f"a message of {size:,} bytes is over limits.lsp_message_bytes")
        if len(unread) < start + size:
            return None
        body = unread[start : start + size]
        del unread[: start + size]
        return body

    def _take(self, message: _Message) -> None:
        if message.method is None:
            if (waiting := self._pending.get(message.id)) and not waiting.done():
                waiting.set_result(message)
        elif handler := self._handlers.get(message.method):
            result = handler(message.params)
            if message.id is not None:
                self._send(id=message.id, result=result)
        elif message.id is not None:
            self._send(id=message.id, error=_Error(_METHOD_NOT_FOUND, "Not supported"))
