"""The few shapes of the Language Server Protocol that summonr reads, and its idea of text."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from msgspec import Struct

from summonr.workspace.files import open_regular

CAPABILITIES = {
    "general": {"positionEncodings": ["utf-16"]},
    "workspace": {"configuration": True, "workspaceFolders": True},
    "textDocument": {
        "synchronization": {"didSave": True},
        "publishDiagnostics": {"versionSupport": True},
        "diagnostic": {},
        "definition": {},
        "references": {},
    },
}


class Position(Struct, frozen=True, order=True):
    """Both count from 0, and `character` counts UTF-16 units."""

    line: int
    character: int


class Range(Struct, frozen=True):
    start: Position


class Diagnostic(Struct, frozen=True):
    range: Range
    message: str
    severity: int | None = None
    code: int | str | None = None


class Published(Struct):
    uri: str
    diagnostics: list[Diagnostic]
    version: int | None = None


class Report(Struct):
    items: list[Diagnostic] = []


class Location(Struct, frozen=True):
    uri: str
    range: Range


class Initialized(Struct):
    capabilities: dict[str, Any] = {}


class _Item(Struct):
    section: str | None = None


class Configuration(Struct):
    items: list[_Item]


def path_of(uri: str) -> Path | None:
    """Servers spell one file's address in several ways, so compare paths, never addresses."""
    parts = urlsplit(uri)
    return Path(url2pathname(parts.path)) if parts.scheme == "file" else None


def read_text(path: Path, most: int) -> str | None:
    """`None` for anything but a regular file of at most `most` bytes."""
    try:
        with open_regular(path) as file:
            data = file.read(most + 1)
    except (OSError, ValueError):
        return None
    return data.decode("utf-8-sig", "replace") if len(data) <= most else None


def lines_of(text: str) -> list[str]:
    return re.split(r"\r\n|\r|\n", text)


def line_at(lines: list[str], position: Position) -> str:
    return lines[position.line] if 0 <= position.line < len(lines) else ""
