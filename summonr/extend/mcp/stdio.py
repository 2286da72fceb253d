"""The transport to a local server. It runs as a `Process`, so nothing that it starts survives."""

import asyncio
import contextlib
import json
import os
import shutil
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage

from summonr.extend.mcp.link import Link
from summonr.extend.mcp.log import Log
from summonr.extend.mcp.table import Table
from summonr.extend.variables import project_variable
from summonr.messages import clean
from summonr.workspace.process import Process


class Stdio:
    """`fail` is told why the server is of no more use."""

    def __init__(self, link: Link, table: Table, log: Log, fail: Callable[[str], None]) -> None:
        self._link, self._table, self._log, self._fail = link, table, log, fail
        self._limit = link.config.limit
        self._chunks: asyncio.Queue[bytes] = asyncio.Queue()
        self._unread = 0
        self.process: Process | None = None

    @contextlib.asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        process = self.process = self._start()
        inbox, received = anyio.create_memory_object_stream[SessionMessage]()
        sent, outbox = anyio.create_memory_object_stream[SessionMessage]()
        pumps = [self._read(inbox), self._write(outbox, process), self._watch(process)]
        tasks = [asyncio.create_task(pump) for pump in pumps]
        try:
            with inbox, received, sent, outbox:
                yield received, sent
        finally:
            for task in tasks:
                task.cancel()
            process.send(b"")
            process.stop(after=self._limit.mcp_exit_secs)
            await process.end()

    def _start(self) -> Process:
        table, withheld = self._table, self._link.withheld
        cwd = self._link.root / os.path.expanduser(table.cwd)
        env = {name: value for name, value in os.environ.items() if name not in withheld}
        env |= {"PWD": str(cwd)} | project_variable(self._link.root) | table.env
        program = os.path.expanduser(table.command)
        if not os.path.dirname(program):  # Windows finds `npx.cmd` only by its full name.
            program = shutil.which(program, path=env.get("PATH")) or program
        return Process(
            [program, *table.args],
            self._link.config,
            cwd=cwd,
            env=env,
            stdout=self._take,
            stderr=self._log.take,
            interactive=True,
        )

    def _take(self, data: bytes) -> None:
        self._unread += len(data)
        if self._unread <= (most := self._limit.mcp_message_bytes):
            self._chunks.put_nowait(data)
        elif self.process and self._unread - len(data) <= most:
            self._fail(f"it flooded its output with over {most:,} bytes")
            self.process.stop()

    async def _watch(self, process: Process) -> None:
        await process.exit()
        self._chunks.put_nowait(b"")

    async def _read(self, inbox: MemoryObjectSendStream[SessionMessage]) -> None:
        with inbox, contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for line in self._lines():
                if message := self._parse(line):
                    await inbox.send(message)
                await asyncio.sleep(0)  # Lines that are no messages must not hold up the loop.
            assert self.process
            self._fail(f"it exited with status {self.process.status}")

    async def _lines(self) -> AsyncIterator[bytes]:
        pieces: list[bytes] = []
        while chunk := await self._chunks.get():
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                if self._unread > self._limit.mcp_message_bytes:
                    return
                line, pieces = b"".join([*pieces, end]), []
                self._unread -= len(line) + 1
                yield line
            pieces.append(rest)

    def _parse(self, line: bytes) -> SessionMessage | None:
        text = line.decode("utf-8-sig", "replace")
        for reading in _readings(text):
            with contextlib.suppress(ValueError):
                adapter = types.jsonrpc_message_adapter
                return SessionMessage(adapter.validate_json(reading, by_name=False))
        self._log.take(line + b"\n")  # Many servers print a banner.
        return None

    async def _write(
        self, outbox: MemoryObjectReceiveStream[SessionMessage], process: Process
    ) -> None:
        with contextlib.suppress(anyio.ClosedResourceError):
            async for item in outbox:
                text = item.message.model_dump_json(by_alias=True, exclude_unset=True)
                process.send(f"{text}\n".encode())


def _readings(text: str) -> Iterator[str]:
    """A line, then repairs of it. If a reply were dropped, its call would wait out its time."""
    yield text
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return
    yield clean(json.dumps(data, ensure_ascii=False))  # JavaScript can cut a character in half.
    if isinstance(data, dict) and "jsonrpc" in data and "method" not in data and "id" in data:
        error = {"code": types.PARSE_ERROR, "message": "its reply breaks the protocol"}
        yield json.dumps({"jsonrpc": "2.0", "id": data["id"], "error": error})
