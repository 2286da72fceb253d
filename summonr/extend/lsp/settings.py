"""The keys of an `[lsp.NAME]` table."""

import os
import shlex
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from summonr.errors import ConfigError

Seconds = Annotated[float, Meta(gt=0)]
# The protocol's language names, where they are not the extension itself.
_LANGUAGES = {
    "python": "py pyi",
    "javascript": "js mjs cjs",
    "javascriptreact": "jsx",
    "typescript": "ts mts cts",
    "typescriptreact": "tsx",
    "rust": "rs",
    "ruby": "rb",
    "c": "h",
    "cpp": "cc cxx hh hpp",
    "csharp": "cs",
    "kotlin": "kt kts",
    "haskell": "hs",
    "elixir": "ex exs",
    "shellscript": "sh bash",
    "markdown": "md",
    "yaml": "yml",
}


class Settings(Struct, frozen=True):
    command: str | list[str] = ""
    extensions: list[str] | dict[str, str] = []
    args: list[str] = []
    env: dict[str, str] = {}
    options: Any = None
    settings: dict[str, Any] = {}
    after_edit: bool = True
    idle_secs: Seconds | None = None
    timeout_secs: Seconds | None = None
    enabled: bool = True
    user_config: dict[str, Any] = {}

    def check(self, where: str) -> None:
        try:
            complete = self.argv() and self.extensions
        except ValueError as error:
            raise ConfigError(f"{where}: cannot split the command: {error}.") from None
        if not complete:
            raise ConfigError(
                f'{where} needs a command and extensions, such as command = "ruff server" and '
                'extensions = [".py"].'
            )

    def argv(self) -> list[str]:
        words = shlex.split(self.command) if isinstance(self.command, str) else self.command
        return [os.path.expanduser(words[0]), *words[1:], *self.args] if words else []

    def language(self, path: Path) -> str | None:
        """The language of a file that this server handles."""
        for extension in self.extensions:
            bare = extension.lstrip("*.")
            if path.name.endswith(f".{bare}") or path.name == extension:
                if isinstance(self.extensions, dict):
                    return self.extensions[extension]
                return next((k for k, known in _LANGUAGES.items() if bare in known.split()), bare)
        return None
