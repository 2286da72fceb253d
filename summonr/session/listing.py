"""The table of stored sessions, from the first lines of each journal."""

from typing import IO

from msgspec import Struct

from summonr.config import Config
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


def find(config: Config, text: str = "", *, archived: bool = False) -> list[Listed]:
    """The sessions whose name or messages contain `text`, in any case, latest first."""
    names, needle = catalog.names(config), text.casefold()
    found: list[Listed] = []
    for id, updated in catalog.latest(config, archived=archived).items():
        name = names.get(id)
        matched = needle in (name or "").casefold()
        try:
            with Journal(config, id).reading() as file:
                workspace, title = read_header(file).workspace, _title(file)
                matched = matched or _mentions(file, needle)
                packed = file.name.endswith(".gz")
        except SessionError as error:
            workspace, title, packed = "", str(error), False
        if matched:
            found.append(Listed(id, id[:SHORT_ID], name, updated, packed, workspace, title))
    return found


def _title(file: IO[bytes]) -> str:
    for line in file:
        if b'"role"' in line[:64] and isinstance(said := decode(line), Said):
            return " ".join(said.message.text[: _TITLE_CHARS * 4].split())[:_TITLE_CHARS]
    return ""


def _mentions(file: IO[bytes], needle: str) -> bool:
    # Most lines are ruled out undecoded, by the longest word that JSON would not escape.
    plain = "".join(c if c.isascii() and c.isalnum() else " " for c in needle)
    word = max(plain.split(), key=len, default="").encode()
    file.seek(0)
    for line in file:
        if (word in line.lower() or not line.isascii()) and isinstance(said := decode(line), Said):
            texts = (said.message.text, *(call.arguments for call in said.message.calls))
            if any(needle in text.casefold() for text in texts):
                return True
    return False
