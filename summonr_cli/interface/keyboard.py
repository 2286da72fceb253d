"""Tells a paste from typing, on terminals that do not bracket pastes."""

import time
from collections.abc import Callable

from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

from summonr.config import Limits

_BLANKS = (Keys.Enter, Keys.ControlJ, Keys.Tab)


class Keyboard:
    """Reads keys. Text that arrives at once with a line break inside it becomes one paste."""

    def __init__(self, read: Callable[[], list[KeyPress]], limit: Limits) -> None:
        self._read, self._limit = read, limit
        self._burst_at = float("-inf")

    def read_keys(self) -> list[KeyPress]:
        keys: list[KeyPress] = []
        pasted: list[str] = []
        while more := self._read():
            keys += more
            if all(map(_is_text, keys)):
                text = "".join(key.data for key in keys)
                if pasted or self._is_paste(text):
                    pasted.append(text)
                    keys, self._burst_at = [], time.monotonic()
        return [KeyPress(Keys.BracketedPaste, "".join(pasted)), *keys] if pasted else keys

    def _is_paste(self, text: str) -> bool:
        goes_on = len(text) > 1 and time.monotonic() - self._burst_at < self._limit.burst_secs
        has_break = any(mark in text.rstrip("\r\n") for mark in "\r\n")
        return goes_on or has_break or len(text) > self._limit.paste_chars


def _is_text(press: KeyPress) -> bool:
    return not isinstance(press.key, Keys) or press.key in _BLANKS
