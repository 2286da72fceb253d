"""Carries a password from the user to `sudo`, past the model and the command's output."""

import asyncio
import contextlib
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

_CLIENT = """\
import socket, sys
line = socket.socket(socket.AF_UNIX)
line.connect(sys.argv[1])
password = line.makefile("rb").read()
sys.stdout.buffer.write(password)
sys.exit(not password)
"""
# sudo uses SUDO_ASKPASS only when given -A, which it refuses beside -S.
_SUDO = """\
for word; do
  case $word in
    --stdin) exec {sudo} "$@" ;;
    --*) ;;
    -*S*) exec {sudo} "$@" ;;
    -*) ;;
    *) break ;;
  esac
done
exec {sudo} -A "$@"
"""


@contextlib.asynccontextmanager
async def askpass(
    path: str, ask: Callable[[], Awaitable[str | None]]
) -> AsyncIterator[dict[str, str]]:
    """Variables under which the `sudo` on `path` gets its password from `ask`, inside the block."""
    sudo = shutil.which("sudo", path=path)
    if sudo is None or sys.platform == "win32":
        yield {}
        return
    answers: list[asyncio.Task[None]] = []

    def accept(_: asyncio.StreamReader, line: asyncio.StreamWriter) -> None:
        answers.append(asyncio.create_task(_answer(line, ask)))

    with tempfile.TemporaryDirectory(prefix="summonr-") as name:
        folder = Path(name)
        client = [sys.executable, "-ISc", _CLIENT, str(folder / "socket")]
        _write_script(folder / "askpass", f"exec {shlex.join(client)}\n")
        _write_script(folder / "sudo", _SUDO.format(sudo=shlex.quote(sudo)))
        server = await asyncio.start_unix_server(accept, folder / "socket")
        try:
            yield {"SUDO_ASKPASS": str(folder / "askpass"), "PATH": f"{folder}{os.pathsep}{path}"}
        finally:
            server.close()
            for answer in answers:
                answer.cancel()


async def _answer(line: asyncio.StreamWriter, ask: Callable[[], Awaitable[str | None]]) -> None:
    with contextlib.closing(line):
        if password := await ask():
            line.write(f"{password}\n".encode())


def _write_script(path: Path, body: str) -> None:
    path.write_text(f"#!/bin/sh\n{body}")
    path.chmod(0o700)
