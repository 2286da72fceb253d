"""What `read` shows of a file, a folder or an image."""

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from summonr.errors import ToolError
from summonr.messages import Image
from summonr.tools.context import Site
from summonr.tools.paths import (
    BOM,
    SNIFF_BYTES,
    explained,
    fingerprint,
    opened,
    require_text,
    shown,
)
from summonr.tools.tool import ToolOutput
from summonr.workspace.capture import MARGIN, excerpt
from summonr.workspace.files import CHUNK, chunks


def read_path(site: Site, path: Path, offset: int, limit: int) -> ToolOutput:
    most = site.config.limit.read_lines
    count = min(limit, most) if limit > 0 else most
    with explained(site, "read", path):
        if path.is_dir():
            return ToolOutput(_folder(site, path, offset, count))
        with opened(site, path, site.config.limit.file_bytes) as file:
            start = file.read(SNIFF_BYTES)
            if Image.sniff(start):
                return _image(site, path, start + file.read(site.config.limit.image_bytes))
            require_text(site, path, start)
            return ToolOutput(_text(site, path, file, offset, count))


def _image(site: Site, path: Path, data: bytes) -> ToolOutput:
    image, most = Image.sniff(data), site.config.limit.image_bytes
    if not image or len(data) > most:
        raise ToolError(f"{shown(site, path)} is an image over {most:,} bytes. Scale a copy down.")
    return ToolOutput(f"{shown(site, path)} ({image.media_type})", images=(image,))


def _folder(site: Site, path: Path, offset: int, count: int) -> str:
    with os.scandir(path) as entries:
        names = sorted(entry.name + "/" * os.path.isdir(entry) for entry in entries)
    names = [name for name in names if site.policy.may_read(path / name, site.root)]
    first = _first(offset, len(names), "entries")
    return _page(site, names[first - 1 :], first, count, len(names)) or "[empty folder]"


def _text(site: Site, path: Path, file: BinaryIO, offset: int, count: int) -> str:
    seen = fingerprint(site, path)
    total, marks = _survey(file)
    first = _first(offset, total, "lines")
    position, before = next(mark for mark in reversed(marks) if mark[1] < max(first - 1, 1))
    file.seek(position)
    if skip := first - 1 - before:
        data = file.read(CHUNK)
        file.seek(position + len(data) - len(data.split(b"\n", skip)[-1]))
    elif file.read(len(BOM)) != BOM:
        file.seek(0)
    lines = (f"{number}\t{line}" for number, line in enumerate(_lines(site, file), first))
    page = _page(site, lines, first, count, total)
    site.seen[path] = seen
    return page or "[empty file]"


def _survey(file: BinaryIO) -> tuple[int, list[tuple[int, int]]]:
    """The count of lines, and each chunk's position with the count of the lines before it."""
    file.seek(0)
    marks, ends, last = [(0, 0)], 0, b"\n"
    for data in chunks(file):
        ends += data.count(b"\n")
        marks.append((marks[-1][0] + len(data), ends))
        last = data[-1:]
    return ends + (last != b"\n"), marks


def _first(offset: int, total: int, unit: str) -> int:
    if offset > max(total, 1):
        raise ToolError(f"offset {offset} is past the end: there are {total} {unit}.")
    return max(total + offset + 1 if offset < 0 else offset, 1)


def _lines(site: Site, file: BinaryIO) -> Iterator[str]:
    most = site.config.limit.line_bytes
    while line := file.readline(most + MARGIN):
        size, rest = len(line), line
        while not rest.endswith(b"\n") and (rest := file.readline(CHUNK)):
            size += len(rest)
        line = line.removesuffix(b"\n").removesuffix(b"\r")
        if len(line) <= most:
            yield line.decode(errors="replace")
        else:
            head = excerpt(line, 0, most, site.redactor.redact)
            yield f"{head}[... line cut: {size:,} bytes in all; search or `cut -c` shows the rest]"


def _page(site: Site, lines: Iterable[str], first: int, count: int, total: int) -> str:
    page: list[str] = []
    room = site.config.limit.read_bytes
    for line in itertools.islice(lines, count):
        room -= len(line.encode(errors="replace")) + 1
        if room < 0 and page:
            break
        page.append(line)
    if (following := first + len(page)) <= total:
        page.append(f"[{first}-{following - 1} of {total}; continue with offset={following}]")
    return "\n".join(page)
