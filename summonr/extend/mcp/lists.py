"""What a server offers, as kept in the home so that it need not run to be advertised."""

import contextlib
import hashlib
import os
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from summonr.config import Config
from summonr.config.files import replace_file
from summonr.errors import ConfigError
from summonr.extend.mcp.sources import Definition
from summonr.extend.variables import filled, project_variable

_VERSION = 1
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb")


class ListedTool(Struct, frozen=True):
    name: str
    description: str
    schema: dict[str, Any]
    read_only: bool


class ListedPrompt(Struct, frozen=True):
    name: str
    description: str
    arguments: dict[str, bool]
    """In order, each with whether it is required."""


class Lists(Struct, frozen=True):
    tools: tuple[ListedTool, ...] = ()
    prompts: tuple[ListedPrompt, ...] = ()
    resources: dict[str, str] = {}
    """A description for each URI."""
    handshake: bool = True
    """False for a server that speaks only a protocol version with no `initialize`."""
    error: str = ""
    retry_at: float = 0


class _Stored(Struct):
    version: int
    stamp: list[int]
    lists: Lists


class Cache:
    """One definition's file. Another definition, or an edit to its script, makes it miss."""

    def __init__(self, definition: Definition, config: Config, workspace: Path) -> None:
        table = definition.table
        launch = (table.command, table.args, table.env, table.cwd, table.url, table.headers)
        key = definition.name, definition.project and ascii(str(workspace)), launch, table.oauth
        digest = hashlib.sha256(msgspec.json.encode(key)).hexdigest()[:16]
        stem = re.sub(r"[^A-Za-z0-9_-]", "_", definition.name)[:40]
        self._config, self._file = config, config.home / "mcp" / f"{stem}-{digest}.json"
        words = filled([table.command, *table.args], project_variable(workspace))
        scripts = (word for word in words if word.endswith(_SCRIPTS))
        self._scripts = [os.path.join(workspace, table.cwd, script) for script in scripts]

    def read(self) -> Lists | None:
        try:
            stored = msgspec.json.decode(self._file.read_bytes(), type=_Stored)
        except (OSError, ValueError):
            return None
        is_fresh = stored.version == _VERSION and stored.stamp == self._stamp()
        return stored.lists if is_fresh else None

    def write(self, lists: Lists) -> None:
        with contextlib.suppress(OSError, ConfigError):  # The next start lists again.
            self._config.folder("mcp")
            replace_file(self._file, msgspec.json.encode(_Stored(_VERSION, self._stamp(), lists)))

    def delete(self) -> None:
        self._file.unlink(missing_ok=True)

    def _stamp(self) -> list[int]:
        return [os.stat(path).st_mtime_ns for path in self._scripts if os.path.isfile(path)]
