"""`logs/mcp.log`: what servers log, and what they write to their error output."""

import contextlib
import os
import time
from collections.abc import Callable

from summonr.config import Config
from summonr.describe import plain
from summonr.errors import ConfigError


class Log:
    """What one start of a server adds to the file, which is bounded."""

    def __init__(self, name: str, config: Config, redact: Callable[[str], str]) -> None:
        self._name, self._config, self._redact = name, config, redact
        self._room = config.limit.mcp_log_bytes
        self._unfinished = self._latest = b""

    @property
    def tail(self) -> str:
        """The end of the error output."""
        text = self._clean(self._latest.decode(errors="replace")).strip()
        return text[-self._config.limit.mcp_tail_bytes :]

    def take(self, data: bytes) -> None:
        """Take a piece of the error output. Only whole lines are written, to redact them whole."""
        kept = 8 * self._config.limit.mcp_tail_bytes
        self._latest = (self._latest + data)[-kept:]
        if self._room > 0:
            lines, _, rest = (self._unfinished + data).rpartition(b"\n")
            self._unfinished = rest[-kept:]
            self.write(lines.decode(errors="replace"))

    def flush(self) -> None:
        self.write(self._unfinished.decode(errors="replace"))

    def write(self, text: str) -> None:
        if not text or self._room <= 0:
            return
        head = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {self._clean(self._name)}: "
        lines = "".join(f"{head}{line}\n" for line in self._clean(text).splitlines())
        data = lines.encode(errors="replace")[: self._room].removesuffix(b"\n") + b"\n"
        self._room -= len(data)
        with contextlib.suppress(OSError, ConfigError):  # A log that fails stops nothing.
            path = self._config.folder("logs") / "mcp.log"
            with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(data)
                is_full = file.tell() > self._config.limit.mcp_log_bytes
            if is_full:
                path.replace(f"{path}.1")
                path.touch(0o600)

    def _clean(self, text: str) -> str:
        return plain(self._redact(text))
