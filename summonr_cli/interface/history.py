"""The prompts that the composer recalls, kept in the home without their secrets."""

import contextlib
from collections.abc import Callable, Iterator

import msgspec
from prompt_toolkit.history import History

from summonr import Config, SummonrError
from summonr.config import replace_file


class _Entry(msgspec.Struct):
    version: int
    text: str


class PromptHistory(History):
    """`stored` gives the form of a prompt that may be written. History is never worth an error."""

    def __init__(self, config: Config, stored: Callable[[str], str]) -> None:
        super().__init__()
        self._config, self._stored = config, stored
        self._file = config.home / "history.jsonl"

    def load_history_strings(self) -> Iterator[str]:
        most = self._config.limit.history_entries
        with contextlib.suppress(OSError, SummonrError):
            rows = self._file.read_bytes().splitlines(keepends=True)
            if len(rows) > 2 * most:
                replace_file(self._file, b"".join(rows[len(rows) - most :]))
            for row in rows[::-1][:most]:
                with contextlib.suppress(ValueError):
                    yield msgspec.json.decode(row, type=_Entry).text

    def store_string(self, string: str) -> None:
        with contextlib.suppress(OSError, SummonrError):
            if 0 < len(text := self._stored(string)) <= self._config.limit.history_chars:
                self._config.folder()
                self._file.touch(0o600)
                with self._file.open("ab") as file:
                    file.write(msgspec.json.encode(_Entry(1, text)) + b"\n")
