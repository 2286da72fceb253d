"""Changes to `config.toml` that keep the user's comments and layout."""

from __future__ import annotations

import contextlib
import stat
from collections.abc import Iterator
from typing import TYPE_CHECKING

from summonr.config.config import Config
from summonr.config.files import locked, replace_file
from summonr.config.validate import read_toml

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
        text = old.decode("utf-8-sig").replace("\r\n", "\n")
        document = tomlkit.parse(text)
        yield document
        if (new := document.as_string()) != text:
            mode = stat.S_IMODE(file.stat().st_mode) if old else 0o600
            newline = "\r\n" if b"\r\n" in old else "\n"
            replace_file(file, new.replace("\n", newline).encode(), mode)
