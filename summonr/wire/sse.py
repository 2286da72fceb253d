"""Server-sent events, split as bytes: as text, U+2028 and U+0085 would end a line too."""

_LINE_ENDS = (b"\n", b"\r")
_DATA = (b"data:", b"\xef\xbb\xbfdata:")  # A stream may open with a byte order mark.


class Splitter:
    """Turns the pieces of a stream into each event's data, in time linear in their size."""

    def __init__(self) -> None:
        self.stray = bytearray()
        """Lines that belong to no event, as when a server answers with a page or bare JSON."""
        self._partial: list[bytes] = []
        self._data: list[bytes] = []
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        rest = lines.pop() if lines and not chunk.endswith(_LINE_ENDS) else None
        if self._partial and lines:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial.clear()
        if rest is not None:
            self._partial.append(rest)
        events, data = [], self._data
        for line in lines:
            if not line:
                if data:
                    events.append(b"\n".join(data))
                    data.clear()
            elif line.startswith(_DATA):
                data.append(line.partition(b":")[2])
            elif not line.startswith((b"event:", b":", b"id:", b"retry:")):
                self.stray += line
        return events
