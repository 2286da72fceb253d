"""The table of stored sessions, from the first lines of each journal.

An index remembers those lines. Only a listing writes it, and any entry can be worked out again.
"""

import contextlib
import zlib
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct

from summonr.config import Config, replace_file
from summonr.errors import SessionError
from summonr.session import catalog
from summonr.session.journal import SHORT_ID, Journal, decode, read_header
from summonr.session.records import Said

_TITLE_CHARS = 72


class Listed(Struct, frozen=True):
    id: str
    short_id: str
    name: str | None
    updated: float
    """When it was last written to, as `time.time()` counts."""
    archived: bool
    workspace: str
    title: str
    """The start of the first prompt, or why the journal cannot be read."""


class _Head(Struct, frozen=True, array_like=True):
    """What a journal began with when it had this time of change."""

    updated: float
    workspace: str
    title: str


def find(config: Config, text: str = "", *, archived: bool = False) -> list[Listed]:
    """The sessions whose name or messages contain `text`, in any case, latest first."""
    names, needle = catalog.names(config), text.casefold()
    live = catalog.stored(config)
    sessions = (catalog.stored(config, archived=True) if archived else {}) | live
    found = [
        Listed(id, id[:SHORT_ID], names.get(id), at.updated, id not in live, at.workspace, at.title)
        for id, at in _heads(config, sessions, _index(config, archived)).items()
        if needle in names.get(id, "").casefold() or _mentions(Journal(config, id), needle)
    ]
    return sorted(found, key=lambda session: session.updated, reverse=True)


def drop_index(config: Config) -> None:
    """It holds the start of each first prompt, which must not outlive a deleted session."""
    for archived in (False, True):
        _index(config, archived).unlink(missing_ok=True)


def _index(config: Config, archived: bool) -> Path:
    return config.home / ("all-sessions.index" if archived else "sessions.index")


def _heads(config: Config, sessions: dict[str, float], index: Path) -> dict[str, _Head]:
    """Opens only the journals that have changed since `index` was written."""
    known: dict[str, _Head] = {}
    with contextlib.suppress(OSError, zlib.error, msgspec.DecodeError):
        known = msgspec.json.decode(zlib.decompress(index.read_bytes()), type=dict[str, _Head])
    heads, unreadable = {}, {}
    for id, updated in sessions.items():
        head = known.get(id)
        # A first prompt may follow the header within one tick of the file's clock.
        if head and head.title and head.updated == updated:
            heads[id] = head
            continue
        try:
            with Journal(config, id).reading() as file:
                heads[id] = _Head(updated, read_header(file).workspace, _title(file))
        except SessionError as error:
            unreadable[id] = _Head(updated, "", str(error))
    if heads != known:
        with contextlib.suppress(OSError):  # Compressed for the checksum, which shows any damage.
            replace_file(index, zlib.compress(msgspec.json.encode(heads), level=1))
    return heads | unreadable


def _title(file: IO[bytes]) -> str:
    for line in file:
        if b'"role"' in line[:64] and isinstance(said := decode(line), Said):
            # A goal's check output and piped input follow the first paragraph.
            opening = said.message.text[: _TITLE_CHARS * 4].strip().partition("\n\n")[0]
            return " ".join(opening.split())[:_TITLE_CHARS]
    return ""


def _mentions(journal: Journal, needle: str) -> bool:
    # Most lines are ruled out undecoded, by the longest word that JSON would not escape.
    plain = "".join(c if c.isascii() and c.isalnum() else " " for c in needle)
    word = max(plain.split(), key=len, default="").encode()
    with contextlib.suppress(SessionError), journal.reading() as file:
        likely = (line for line in file if word in line.lower() or not line.isascii())
        for said in map(decode, likely):
            if isinstance(said, Said):
                texts = (said.message.text, *(call.arguments for call in said.message.calls))
                if any(needle in text.casefold() for text in texts):
                    return True
    return False
