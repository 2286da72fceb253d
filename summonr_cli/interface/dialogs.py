"""Questions that take the composer's place: a field, a row of buttons and a picker."""

import asyncio
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.mouse_events import MouseEvent, MouseEventType

from summonr.describe import plain
from summonr_cli.interface.text import (
    ACCENT,
    BAD,
    BOLD,
    CHOSEN,
    DIM,
    POINTER,
    Line,
    clip,
    columns,
    lines,
    menu_row,
    width_of,
    wrap,
)

T = TypeVar("T")
Click = Callable[[], object] | None
Row = list[tuple[Line, Click]]
"""One row of a dialog: its parts, each with what a click on it does."""

KEYS = (
    *("up", "down", "left", "right", "pageup", "pagedown", "tab", "s-tab", "enter", "c-j"),
    *("escape", "c-c", "c-d", "backspace", "c-u", "c-n", "c-p", "escape d"),
)
_CURSOR = ("[SetCursorPosition]", "")


class Dialog(Generic[T]):
    takes_text = False

    def __init__(self, title: str, hint: str) -> None:
        self.title, self.hint = title, hint
        self.text = ""
        self.problem = ""
        self.answer: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()

    def press(self, key: str, data: str = "") -> None:
        if key in ("escape", "c-c", "c-d"):
            self.finish(None)
        elif key in ("text", "paste") and self.takes_text:
            self.text += plain(data) if key == "text" else " ".join(plain(data).splitlines())
        elif key in ("backspace", "c-u"):
            self.text = self.text[:-1] if key == "backspace" else ""

    def finish(self, value: T | None) -> None:
        if not self.answer.done():
            self.answer.set_result(value)

    def body(self, width: int, height: int) -> list[Row]:
        return []

    def fragments(self, width: int, height: int) -> StyleAndTextTuples:
        top = prose(self.title, width, BOLD)
        bottom = [*prose(self.problem, width, BAD), *prose(self.hint, width, DIM)]
        pieces: StyleAndTextTuples = []
        for row in (*top, *self.body(width, height - len(top) - len(bottom)), *bottom):
            for line, click in row:
                handler = functools.partial(self._mouse, click)
                pieces += [(style, text, handler) for style, text in line]
            pieces.append(("", "\n"))
        return pieces[:-1]

    def _mouse(self, click: Click, event: MouseEvent) -> None:
        if event.event_type == MouseEventType.MOUSE_UP and click:
            click()
        elif event.event_type in (MouseEventType.SCROLL_UP, MouseEventType.SCROLL_DOWN):
            self.press("up" if event.event_type == MouseEventType.SCROLL_UP else "down")


def prose(text: str, width: int, style: str = "") -> list[Row]:
    return [[(row, None)] for line in lines(text, style) if text for row in wrap(line, width)]


def buttons(labels: Sequence[str], chosen: str, click: Callable[[str], object]) -> Row:
    row: Row = []
    for label in labels:
        button = [(CHOSEN if label == chosen else "", f"[ {label} ]")]
        row += [(button, functools.partial(click, label)), ([("", " ")], None)]
    return row


def _field(text: str, width: int, empty: str = "") -> Row:
    shown = wrap([("", text[-width:].replace(" ", "\xa0"))], width - 3)[-1]
    shown = [(style, part.replace("\xa0", " ")) for style, part in shown]
    return [([(ACCENT, POINTER), *shown, _CURSOR, (DIM, " " if text else empty or " ")], None)]


class Field(Dialog[str]):
    """One line of text. `check` returns what is wrong with an answer, if anything is."""

    takes_text = True

    def __init__(
        self,
        title: str,
        *,
        secret: bool = False,
        text: str = "",
        check: Callable[[str], str | None] = lambda _: None,
    ) -> None:
        super().__init__(title, "enter accepts · esc cancels")
        self._secret, self.text, self._check = secret, text, check

    def press(self, key: str, data: str = "") -> None:
        super().press(key, data)
        self.problem = (self._check(self.text) or "") if key == "enter" else ""
        if key == "enter" and not self.problem:
            self.finish(self.text)

    def body(self, width: int, height: int) -> list[Row]:
        return [_field("•" * len(self.text) if self._secret else self.text, width)]


class Buttons(Dialog[str]):
    """`labels` by their keys. The last starts out chosen, so make it the safe one."""

    def __init__(self, title: str, labels: Mapping[str, str]) -> None:
        keys = " · ".join(f"{key} {label}" for key, label in labels.items())
        super().__init__(title, f"{keys} · esc cancels")
        self._keys, self._labels, self._at = labels, [*labels.values()], -1

    def press(self, key: str, data: str = "") -> None:
        super().press(key, data)
        if key in ("left", "right", "tab", "s-tab"):
            self._at = (self._at + (1 if key in ("right", "tab") else -1)) % len(self._labels)
        elif key == "enter":
            self.finish(self._labels[self._at])
        elif key == "text" and data.lower() in self._keys:
            self.finish(self._keys[data.lower()])

    def body(self, width: int, height: int) -> list[Row]:
        return [buttons(self._labels, self._labels[self._at], self.finish)]


class Picker(Dialog[T]):
    """A list that typing narrows. Each choice is a value and the texts of its columns."""

    takes_text = True

    def __init__(
        self,
        title: str,
        choices: Sequence[tuple[T, Sequence[str]]],
        most: int,
        *,
        start: Any = None,
        hint: str = "",
    ) -> None:
        hints = ("↑↓ move", "enter picks", hint, "esc closes")
        super().__init__(title, " · ".join(filter(None, hints)))
        self._most, self._top, self._at = most, 0, 0
        self._found: list[tuple[T, Line]] = []
        self.offer(choices, start)

    @property
    def current(self) -> T | None:
        return self._found[self._at][0] if self._found else None

    def offer(self, choices: Sequence[tuple[T, Sequence[str]]], start: Any = None) -> None:
        """Replace the list, staying on the same choice."""
        styles = ["", *[DIM] * (len(choices[0][1]) - 1)] if choices else []
        rows = columns((texts for _, texts in choices), *styles)
        self._all = [
            (value, row, " ".join(texts).casefold())
            for (value, texts), row in zip(choices, rows, strict=True)
        ]
        self._narrow(self.current if start is None else start)

    def press(self, key: str, data: str = "") -> None:
        before = self.text
        super().press(key, data)
        steps = {"up": -1, "c-p": -1, "down": 1, "c-n": 1}
        steps |= {"pageup": -self._most, "pagedown": self._most}
        if self.text != before:
            self._narrow(None)
        elif key in steps:
            self._at = max(min(self._at + steps[key], len(self._found) - 1), 0)
        elif key == "enter" and self._found:
            self.finish(self.current)

    def click(self, index: int) -> None:
        self._at = index
        self.press("enter")

    def detail(self, width: int) -> list[Row]:
        """What is shown under the list, about the current choice."""
        return []

    def body(self, width: int, height: int) -> list[Row]:
        detail = self.detail(width)
        room = max(min(self._most, height - len(detail) - 3), 1)
        self._top = max(min(self._top, self._at), self._at - room + 1)
        rows = [_field(self.text, width, "type to search")]
        for index, (_, line) in enumerate(self._found[self._top : self._top + room], self._top):
            line = clip(menu_row(line, chosen=index == self._at), width)
            line.append(("", " " * (width - width_of(line))))
            rows.append([(line, functools.partial(self.click, index))])
        if len(self._found) > room or not self._found:
            place = f"{self._at + 1} of {len(self._found)}" if self._found else "Nothing matches."
            rows += prose(f"  {place}", width, DIM)
        return rows + detail

    def _narrow(self, keep: Any) -> None:
        words = self.text.casefold().split()
        found = [each for each in self._all if all(word in each[2] for word in words)]
        found.sort(key=lambda each: not each[2].startswith(self.text.casefold()))
        self._found = [(value, row) for value, row, _ in found]
        self._at = next((at for at, (value, _) in enumerate(self._found) if value == keep), 0)
