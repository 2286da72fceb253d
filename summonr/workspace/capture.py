"""Keeping and cutting long output without laying half a secret bare."""

import os
import re
import threading
from collections import deque
from collections.abc import Callable

Redact = Callable[[str], str]
IsRisky = Callable[[str], bool]
"""Whether more output could turn the end of a text into a secret."""

MARGIN = 8192
"""Bytes looked at beyond a cut, to recognise a secret that lies across it."""
_SMALL_PIECE = 1024
_HALF_WRITTEN = r"(\ufffd|\x1b(\[[0-?]*)?)\Z"


def excerpt(data: bytes, start: int, end: int, redact: Redact) -> str:
    """`data[start:end]` as redacted text. A secret or character that an edge splits goes whole."""

    def text(first: int, last: int) -> str:
        return redact(data[max(first, 0) : last].decode(errors="replace"))

    # Redact with a margin on each side, then take off as much of each as reads the same alone.
    whole = text(start - MARGIN, end + MARGIN)
    first = shared(whole, text(start - MARGIN, start)) if start else 0
    after = text(end, end + MARGIN) if end < len(data) else ""
    return whole[first : len(whole) - shared(whole[: -len(after) - 1 : -1], after[::-1])]


def shared(a: str, b: str) -> int:
    """How many characters two texts start with in common."""
    if a.startswith(b):
        return len(b)
    return len(os.path.commonprefix([a, b]))  # noqa: RUF071  (characters are what is meant)


class Capture:
    """The head and tail of a stream, `keep` bytes in all. One thread adds while another reads."""

    def __init__(self, keep: int) -> None:
        self._keep = keep
        self._room = keep // 2 + 2 * MARGIN
        self._head = bytearray()
        self._tail: deque[bytes] = deque()  # As they came, so what is dropped was never copied.
        self._tail_bytes = 0
        self._before = b""  # The end of what was taken, where a secret may have begun.
        self._lock = threading.Lock()
        self.total = 0

    @property
    def last(self) -> str:
        """The end of what has come."""
        with self._lock:
            return self._kept()[-MARGIN:].decode(errors="ignore")

    def add(self, data: bytes) -> None:
        with self._lock:
            self.total += len(data)
            if len(self._head) < self._room:
                self._head += data
                return
            self._tail_bytes += len(data)
            if self._tail and len(self._tail[-1]) < _SMALL_PIECE:
                data = self._tail.pop() + data
            self._tail.append(data)
            while self._tail_bytes - len(self._tail[0]) >= self._room:
                self._tail_bytes -= len(self._tail.popleft())

    def text(self, redact: Redact, *, unfinished: bool = False) -> str:
        """What has come. While it is `unfinished` its last line, which may end in half a secret,
        is left out."""
        with self._lock:
            data, total = self._kept(), self.total
        end = _settled(data) if unfinished else len(data)
        return self._ends(self._before, data, total, end, redact)

    def take(
        self, redact: Redact, *, unfinished: bool = False, is_risky: IsRisky | None = None
    ) -> tuple[str, bool]:
        """`text`, which is then forgotten, and whether it was cut. With `is_risky`, an unfinished
        line is left out only if it could end in half a secret, character or escape sequence."""
        with self._lock:
            data, total = self._kept(), self.total
            end = _settled(data) if unfinished else len(data)
            if is_risky and end < len(data):
                last = (self._before + data)[-MARGIN:].decode(errors="replace")
                end = end if re.search(_HALF_WRITTEN, last) or is_risky(last) else len(data)
            self._head, self._tail, self._tail_bytes = bytearray(data[end:]), deque(), 0
            self.total = len(self._head)
            before, self._before = self._before, (self._before + data[:end])[-MARGIN:]
        return self._ends(before, data, total, end, redact), total - len(data[end:]) > self._keep

    def _kept(self) -> bytes:
        return b"".join([self._head, *self._tail])

    def _ends(self, before: bytes, data: bytes, total: int, end: int, redact: Redact) -> str:
        total -= len(data) - end
        data, start, end = before + data, len(before), len(before) + end
        if total <= self._keep:
            return excerpt(data, start, end, redact)
        half = self._keep // 2
        # Cut at a line's end where that loses little.
        head = data.rfind(b"\n", start + half // 2, start + half) + 1 or start + half
        tail = data.find(b"\n", end - half, end - half // 2) + 1 or end - half
        first = excerpt(data, start, head, redact).removesuffix("\n")
        note = f"[... {total - (head - start) - (end - tail):,} bytes cut ...]"
        return f"{first}\n{note}\n{excerpt(data, tail, end, redact)}"


def _settled(data: bytes) -> int:
    """Where the last whole line ends; a carriage return counts, for progress bars."""
    end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
    return max(end, len(data) - MARGIN)
