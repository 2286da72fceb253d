"""The real command in a pseudo-terminal, with the screen that a user would see."""

import os
import time
import warnings

import pexpect
import pyte

from tests.support import SUMMONR

ESC, ENTER, TAB, UP, DOWN, RIGHT = "\x1b", "\r", "\t", "\x1b[A", "\x1b[B", "\x1b[C"
CLEAR = "\x03"
POINTER = "\u203a"
READY = "Ask anything"


class Screen(pyte.Screen):
    """Keeps the rows that scroll off its top."""

    def __init__(self, columns, rows):
        super().__init__(columns, rows)
        self.scrollback = []

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.scrollback.append(self.row(0))
        super().index()

    def row(self, y):
        return "".join(self.buffer[y][x].data for x in range(self.columns)).rstrip()


class Terminal:
    def __init__(self, *args, size=(24, 80), program=SUMMONR, **env):
        self.screen = Screen(size[1], size[0])
        self.raw = ""
        self._stream = pyte.Stream(self.screen)
        with warnings.catch_warnings(action="ignore"):  # Of a fork while a server's thread runs.
            self.child = pexpect.spawn(
                program,
                [*args],
                dimensions=size,
                env={**os.environ, "TERM": "xterm-256color", "LANG": "C.UTF-8", **env},
                encoding="utf-8",
            )
        self.child.delaybeforesend = self.child.delayafterread = None
        self.child.ptyproc.delayafterclose = 0
        self.screen.write_process_input = self.child.send

    @property
    def rows(self):
        return [self.screen.row(y) for y in range(self.screen.lines)]

    @property
    def visible(self):
        return "\n".join(self.rows)

    @property
    def text(self):
        return "\n".join([*self.screen.scrollback, *self.rows])

    def until(self, condition):
        """Read until a whole frame meets the condition."""
        deadline = time.monotonic() + 60
        while self.raw.rfind("?2026h") > self.raw.rfind("?2026l") or not condition():
            assert time.monotonic() < deadline, f"It never came. The screen:\n{self.text[-4000:]}"
            assert self._read() or condition(), f"The command ended:\n{self.text[-4000:]}"

    def see(self, *texts):
        self.until(lambda: all(text in self.visible for text in texts))

    def press(self, keys, *texts):
        self.child.send(keys)
        self.see(*texts)

    def enter(self, text, *texts):
        """Send `text`, and wait for `texts`."""
        self.press(text + ENTER, *texts)

    def do(self, text, *texts):
        """Send `text`, wait until it has been dealt with, and return what it printed."""
        echo = f"{POINTER} {text}\n"
        before = self.text.count(echo)

        def printed():
            return self.text.rpartition(echo)[2] if self.text.count(echo) > before else ""

        self.child.send(text + ENTER)
        self.until(lambda: all(t in printed() for t in (*texts, READY)) and self._is_idle())
        return printed()

    def refused(self, text, message):
        """Send `text`, see it fail and come back as the draft, and clear that."""
        self.enter(text, message)
        self.until(lambda: self.draft == text)
        self.press(CLEAR, READY)

    @property
    def draft(self):
        return self.rows[self.screen.cursor.y][2:]

    def find(self, text):
        """The row and the column of the last `text` on the screen."""
        return [(y, row.index(text)) for y, row in enumerate(self.rows) if text in row][-1]

    def cell(self, text):
        y, x = self.find(text)
        return self.screen.buffer[y][x]

    def click(self, text, *texts):
        y, x = self.find(text)
        self.press(f"\x1b[<0;{x + 1};{y + 1}M\x1b[<0;{x + 1};{y + 1}m", *texts)

    def resize(self, rows, columns):
        self.screen.resize(rows, columns)
        self.child.setwinsize(rows, columns)

    def ended(self):
        """Read to the end, and return the exit status."""
        while self._read():
            pass
        self.child.wait()
        return self.child.exitstatus

    def _is_idle(self):
        return "esc interrupts" not in self.visible

    def _read(self):
        try:
            self._stream.feed(data := self.child.read_nonblocking(1 << 16, 0.05))
            self.raw += data
        except pexpect.TIMEOUT:
            pass
        except pexpect.EOF:
            return False
        return True
