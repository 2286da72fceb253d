"""Where the user types: several lines, history, pastes, an editor and a completion menu."""

import re
import time
from collections.abc import Callable, Mapping
from typing import Any

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import BufferControl, Dimension, Window
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor

from summonr import Config
from summonr.describe import counted, plain
from summonr_cli.interface.history import PromptHistory
from summonr_cli.interface.text import ACCENT, DIM, POINTER, Line, columns, menu_row

Suggestion = tuple[str, str]
"""A word to put in place of the one being typed, and what it is."""

_FOLDED = re.compile(r"\[paste \d+: [\d,]+ \w+\]")
_WORD = re.compile(r"\S*$")


class Composer:
    """`actions` has what the interface does on each of its keys. The rest edit the draft."""

    def __init__(
        self,
        config: Config,
        *,
        submit: Callable[[str], None],
        suggest: Callable[[str], list[Suggestion]],
        redact: Callable[[str], str],
        hint: Callable[[], str],
        actions: Mapping[str, Callable[[], object]],
    ) -> None:
        self._limit, self._submit, self._suggest = config.limit, submit, suggest
        self._pastes: dict[str, str] = {}
        self._menu: list[Suggestion] = []
        self._at = 0
        self.typed_at = float("-inf")
        self.buffer = Buffer(
            history=PromptHistory(config, lambda text: redact(self.unfold(text))),
            tempfile_suffix=".md",
            on_text_insert=self._typed,
            on_text_changed=self._changed,
            on_cursor_position_changed=self._changed,
        )
        self._is_empty = Condition(lambda: not self.buffer.text)
        placeholder = ConditionalProcessor(AfterInput(hint, DIM), self._is_empty)
        self.window = Window(
            BufferControl(self.buffer, [placeholder], key_bindings=self._keys(actions)),
            height=Dimension(max=self._limit.paste_lines),
            dont_extend_height=True,
            wrap_lines=~self._is_empty,
            get_line_prefix=lambda row, wraps: [(ACCENT, "  " if row or wraps else POINTER)],
        )

    def unfold(self, text: str) -> str:
        return _FOLDED.sub(lambda label: self._pastes.get(label[0], label[0]), text)

    def restore(self, text: str) -> None:
        """Put `text` back, before whatever has been typed since."""
        self.buffer.document = Document("\n".join(filter(None, (text, self.buffer.text))))

    def refresh_menu(self) -> None:
        self._menu = self._suggest(self._before_cursor())
        self._at = 0

    def menu(self, room: int) -> list[Line]:
        top = max(self._at - room + 1, 0)
        rows = columns(self._menu[top : top + room], "", DIM)
        return [menu_row(row, chosen=index == self._at) for index, row in enumerate(rows, top)]

    def _before_cursor(self) -> str:
        return self.buffer.document.text_before_cursor[-self._limit.paste_chars :]

    def _typed(self, _: object) -> None:
        self.typed_at = time.monotonic()
        self.refresh_menu()

    def _changed(self, _: object) -> None:
        if self._menu:  # Only typing opens it, so that the arrows keep moving through history.
            self.refresh_menu()

    def _complete(self) -> bool:
        """Take the chosen suggestion. Returns whether that leaves the draft ready to send."""
        word, typed = self._menu[self._at][0], _WORD.findall(self._before_cursor())[0]
        self.buffer.delete_before_cursor(len(typed))
        self.buffer.insert_text(word if word.endswith("/") else f"{word} ")
        return word == typed or word.startswith("/")

    def _enter(self, _: object) -> None:
        if self._menu and not self._complete():
            return
        if self._before_cursor().endswith("\\"):
            self.buffer.delete_before_cursor()
            self.buffer.insert_text("\n")
        elif text := self.buffer.text.strip():
            self.buffer.text = text
            self.buffer.reset(append_to_history=True)
            self._menu, self.typed_at = [], float("-inf")
            self._submit(text)

    def _paste(self, event: KeyPressEvent) -> None:
        text = plain(re.sub(r"\r\n?", "\n", event.data)).encode(errors="replace").decode()
        rows = len(text.splitlines())
        if rows > self._limit.paste_lines or len(text) > self._limit.paste_chars:
            size = counted(rows, "line") if rows > 1 else counted(len(text), "character")
            label = f"[paste {len(self._pastes) + 1}: {size}]"
            self._pastes[label], text = text, label
        self.buffer.insert_text(text)
        self._menu = []

    def _edit(self, _: object) -> None:
        self.buffer.text = self.unfold(self.buffer.text)
        self.buffer.open_in_editor()

    def _move(self, step: int) -> None:
        self._at = (self._at + step) % len(self._menu)

    def _keys(self, actions: Mapping[str, Callable[[], object]]) -> KeyBindings:
        keys, has_menu = KeyBindings(), Condition(lambda: bool(self._menu))

        def bind(name: str, action: Callable[[], object], when: Any = True) -> None:
            def handle(_: object) -> None:
                action()

            keys.add(*name.split(), filter=when)(handle)

        for name, action in actions.items():
            bind(name, action, self._is_empty if name == "c-d" else True)
        for name in ("escape enter", "c-j"):
            bind(name, lambda: self.buffer.insert_text("\n"))
        bind("tab", self._complete, has_menu)
        bind("up", lambda: self._move(-1), has_menu)
        bind("down", lambda: self._move(1), has_menu)
        bind("escape", lambda: self._menu.clear(), has_menu)
        keys.add("enter")(self._enter)
        keys.add("c-g")(self._edit)
        keys.add(Keys.BracketedPaste)(self._paste)
        return keys
