"""Changes to `config.toml` that keep the user's comments and layout."""

from __future__ import annotations

import contextlib
import stat
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from summonr.config.config import Config
from summonr.config.files import locked, replace_file
from summonr.config.validate import read_toml
from summonr.errors import ConfigError

if TYPE_CHECKING:
    from tomlkit import TOMLDocument


@contextlib.contextmanager
def edit_config(config: Config) -> Iterator[TOMLDocument]:
    """The file as a tomlkit document, saved when the block ends without an error.

    `config` itself does not change: load it again to see the result.
    """
    import tomlkit

    config.folder()
    file = config.file
    with locked(file, config.limit.lock_wait_secs):
        read_toml(file)  # Reports a broken file in the words that loading it does.
        old = file.read_bytes() if file.exists() else b""
        text = file.read_text("utf-8-sig") if old else ""
        document = tomlkit.parse(text)
        yield document
        if document.as_string() != text:
            mode = stat.S_IMODE(file.stat().st_mode) if old else 0o600
            newline = "\r\n" if b"\r\n" in old else "\n"
            replace_file(file, _render(document, text, file).replace("\n", newline).encode(), mode)


def _render(document: TOMLDocument, old: str, file: Path) -> str:
    """The new text, read back first: tomlkit can put a new table amid another's dotted keys."""
    new = document.as_string()
    for text in (_keep_comments(old, new), new):  # What looks like a comment may be in a string.
        with contextlib.suppress(tomllib.TOMLDecodeError):
            if _filled(tomllib.loads(text)) == _filled(document.unwrap()):
                return text
    before = tomllib.loads(old)
    table = next((key for key, value in document.unwrap().items() if value != before.get(key)), "")
    raise ConfigError(
        f"Cannot change {file} without disturbing its dotted keys, so it was left as it is. Move "
        f"the lines that start with `{table}.` to its end, under a [{table}] header and without "
        "that prefix. Then try again."
    )


def _filled(value: object) -> object:
    """`value` without its empty tables, which have no header when they only held others."""
    if not isinstance(value, dict):
        return value
    return {key: kept for key, item in value.items() if (kept := _filled(item)) != {}}


def _keep_comments(old: str, new: str) -> str:
    """tomlkit deletes a table with the comments under it, which may head the next table."""
    import difflib

    before, after = old.split("\n"), new.split("\n")
    changes = difflib.SequenceMatcher(lambda line: not line, before, after, autojunk=False)
    lines = []
    for kind, start, end, new_start, new_end in changes.get_opcodes():
        lines += after[new_start:new_end]
        if kind != "equal":
            lines += [line for line in before[start:end] if line.lstrip().startswith("#")]
    return "\n".join(lines)
