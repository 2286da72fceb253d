"""The terminal. Finished lines are printed once; only the small area under them is redrawn."""

import asyncio
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from prompt_toolkit.application import Application
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.input import create_input
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import (
    ConditionalContainer,
    FormattedTextControl,
    HSplit,
    Layout,
    VerticalAlign,
    Window,
)
from prompt_toolkit.output import DummyOutput, create_output
from prompt_toolkit.renderer import print_formatted_text
from prompt_toolkit.styles import DynamicStyle
from prompt_toolkit.utils import is_dumb_terminal

from summonr import Config
from summonr_cli.interface.composer import Composer
from summonr_cli.interface.dialogs import KEYS, Dialog
from summonr_cli.interface.keyboard import Keyboard
from summonr_cli.interface.text import BAD, Line, cells, clip, lines, printable, wrap
from summonr_cli.interface.theme import palette

T = TypeVar("T")
View = Callable[[], list[Line]]
# A terminal that knows these shows a frame only when it is whole, so nothing flickers.
_BEGIN_FRAME, _END_FRAME = "\x1b[?2026h", "\x1b[?2026l"


class Screen:
    def __init__(self, config: Config, composer: Composer, above: View, below: View) -> None:
        self.style = palette(config.theme)
        self.dialog: Dialog[Any] | None = None
        self._composer, self._view_above = composer, above
        self._above: list[Line] = []
        self._unprinted: list[Line] = []
        self.after_gap = True
        self._one_dialog = asyncio.Lock()
        self._is_moved = False
        self._output = create_output()
        self._dialog_window = Window(
            FormattedTextControl(self._dialog_text, focusable=True, key_bindings=self._keys()),
            dont_extend_height=True,
            always_hide_cursor=Condition(lambda: not (self.dialog and self.dialog.takes_text)),
        )
        asking = Condition(lambda: self.dialog is not None)
        parts = [
            ConditionalContainer(self._pane(lambda: self._above), Condition(self._has_above)),
            ConditionalContainer(self._dialog_window, asking),
            ConditionalContainer(HSplit([composer.window, self._pane(below)]), ~asking),
        ]
        self.app: Application[None] = Application(
            Layout(HSplit(parts, align=VerticalAlign.TOP, window_too_small=Window())),
            style=DynamicStyle(lambda: self.style),
            include_default_pygments_style=False,
            mouse_support=asking,  # At other times the mouse scrolls and selects.
            erase_when_done=True,
            min_redraw_interval=config.limit.frame_secs,
            max_render_postpone_time=None,
            terminal_size_polling_interval=None,
            before_render=self._before_frame,
            after_render=self._after_frame,
            input=(keys := create_input()),
            output=self._app_output(),
        )
        keys.read_keys = Keyboard(keys.read_keys, config.limit).read_keys  # type: ignore[method-assign]
        self.app.ttimeoutlen = self.app.timeoutlen = config.limit.escape_secs
        self.app.renderer.cpr_not_supported_callback = None
        self.app.layout.focus(composer.window)
        self.redraw = self.app.invalidate

    @property
    def width(self) -> int:
        return max(self._output.get_size().columns - 1, 1)  # The last cell would wrap the row.

    @property
    def height(self) -> int:
        return self._output.get_size().rows

    def print(self, rows: Iterable[Line]) -> None:
        """Add rows to the scrollback. The terminal wraps those that are too long."""
        for row in rows:
            self._unprinted.append(printable(row))
            self.after_gap = not any(text.strip() for _, text in row)
        self.redraw()

    def gap(self) -> None:
        if not self.after_gap:
            self.print([[]])

    def say(self, text: str, style: str = "") -> None:
        """Print a paragraph."""
        self.gap()
        self.print(row for line in lines(text, style) for row in wrap(line, self.width))

    def show(self, rows: Iterable[Line]) -> None:
        """Print a table."""
        self.gap()
        width = self.width
        self.print(clip(row, width) for row in rows)

    def error(self, text: str) -> None:
        self.say(f"error: {text}", BAD)

    def bell(self) -> None:
        self._output.bell()

    async def ask(self, dialog: Dialog[T]) -> T | None:
        """Show `dialog` in the composer's place. `None` means that it was dismissed."""
        async with self._one_dialog:
            try:
                self._switch(dialog, self._dialog_window)
                return await dialog.answer
            finally:
                self._switch(None, self._composer.window)

    def flush(self) -> None:
        rows, self._unprinted = self._unprinted, []
        pieces = [piece for row in rows for piece in (*row, ("", "\n"))]
        print_formatted_text(self._output, [*pieces], self.style)

    def _switch(self, dialog: Dialog[Any] | None, window: Window) -> None:
        self.dialog, self._is_moved = dialog, True
        self.app.layout.focus(window)
        self.redraw()

    def _app_output(self) -> Any:
        return self._output

    def _before_frame(self, _: object) -> None:
        self._above = self._view_above()
        self._output.write_raw(_BEGIN_FRAME)
        if self._unprinted or self._is_moved:
            self._is_moved = False
            self.app.renderer.erase()
            self.flush()
            if self.dialog:  # A click can be placed only if the area's first row is known.
                self.app.renderer.request_absolute_cursor_position()

    def _after_frame(self, _: object) -> None:
        self._output.write_raw(_END_FRAME)
        self._output.flush()

    def _has_above(self) -> bool:
        return bool(self._above)

    def _pane(self, view: View) -> Window:
        def text() -> StyleAndTextTuples:
            width = self.width
            return [piece for row in view() for piece in (*clip(row, width), ("", "\n"))][:-1]  # type: ignore[return-value]

        return Window(FormattedTextControl(text), dont_extend_height=True)

    def _dialog_text(self) -> StyleAndTextTuples:
        room = self.height - len(self._above)
        return self.dialog.fragments(self.width, room) if self.dialog else []

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        def bind(name: str, *sequence: str) -> None:
            @keys.add(*sequence)
            def _(event: Any) -> None:
                if self.dialog and not self.dialog.answer.done():
                    self.dialog.press(name, event.data)

        for name in KEYS:
            bind(name, *name.split())
        bind("text", Keys.Any)
        bind("paste", Keys.BracketedPaste)
        return keys


class DumbScreen(Screen):
    """For a terminal that cannot move its cursor: no live area, and one row to type on."""

    _shown = ""
    _typed = ""

    def flush(self) -> None:
        rows, self._unprinted = self._unprinted, []
        sys.stdout.writelines("".join(text for _, text in row) + "\n" for row in rows)
        sys.stdout.flush()

    def _app_output(self) -> Any:
        return DummyOutput()

    def _before_frame(self, _: object) -> None:
        self._view_above()
        dialog = "".join(piece[1] for piece in self._dialog_text())
        if dialog != self._shown:
            self._shown = dialog
            self.print(lines(dialog))
        draft = self._composer.buffer.document.current_line_before_cursor
        typed = "" if dialog or self.app.is_done else f"> {draft[3 - self.width :]}"
        if self._unprinted or not typed.startswith(self._typed):
            sys.stdout.write(f"\r{' ' * cells(self._typed)}\r")
            self._typed = ""
            self.flush()
        print(typed.removeprefix(self._typed), end="", flush=True)
        self._typed = typed

    def _after_frame(self, _: object) -> None:
        pass


def open_screen(config: Config, composer: Composer, above: View, below: View) -> Screen:
    return (DumbScreen if is_dumb_terminal() else Screen)(config, composer, above, below)
