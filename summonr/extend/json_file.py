"""Reads the JSON files of Claude Code's formats."""

from pathlib import Path
from typing import Any

import msgspec

from summonr.config.validate import reading
from summonr.errors import ConfigError

Json = dict[str, Any]


def read_json(file: Path) -> Json:
    """The file's object. It is empty if the file is, or does not exist."""
    with reading(file):
        if file.exists() and not file.is_file():
            raise ConfigError(f"{file} is not a file. Put a JSON file there.")
        text = file.read_text("utf-8-sig") if file.exists() else ""
    try:
        return msgspec.json.decode(text, type=Json) if text.strip() else {}
    except (msgspec.DecodeError, RecursionError) as error:
        reason = _located(text) or error
        raise ConfigError(f"{file} is not a valid JSON object: {reason}. Fix it.") from None


def _located(text: str) -> Exception | None:
    """The standard library's complaint, which names the line."""
    import json

    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        return error
    return None
