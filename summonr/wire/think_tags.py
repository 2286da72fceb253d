"""Reasoning that a server leaves in the text, as `<think>...</think>` at its start."""

from collections.abc import Callable

OPEN, CLOSE = "<think>", "</think>"


class ThinkTags:
    """Sorts a reply's text into reasoning and speech. Deltas may split a tag anywhere."""

    def __init__(self, think: Callable[[str], None], say: Callable[[str], None]) -> None:
        self._think, self._say = think, say
        self._held = ""
        self._blanks: list[str] = []
        self._thought: list[str] = []
        self.feed: Callable[[str], None] = self._before
        """Takes the next delta. Past the tags it is `say` itself, so that they cost nothing."""

    def end(self, *, has_more: bool) -> bool:
        """Give up what is held. True if a tag that never closed turns out to be plain text.

        `has_more` says that the reply was cut or has tool calls, which explains an open tag.
        """
        is_open, self.feed = self.feed == self._inside, self._say
        if is_open and not has_more:
            self._say("".join((OPEN, *self._thought, self._held)))
            return True
        if held := "".join((*self._blanks, self._held)):
            (self._think if is_open else self._say)(held)
        return False

    def _before(self, text: str) -> None:
        if text.isspace() and not self._held:  # A stuck model sends thousands of these.
            self._blanks.append(text)
            return
        text, self._held = "".join((*self._blanks, self._held, text)), ""
        self._blanks.clear()
        start = text.lstrip()
        if start.startswith(OPEN):
            self.feed = self._inside
            self._inside(start.removeprefix(OPEN))
        elif OPEN.startswith(start):
            self._held = text
        else:
            self.feed = self._say
            self._say(text)

    def _inside(self, text: str) -> None:
        thought, closed, rest = (self._held + text).partition(CLOSE)
        self._held = ""
        if not closed and (at := thought.rfind("<")) >= 0 and CLOSE.startswith(thought[at:]):
            thought, self._held = thought[:at], thought[at:]
        if thought:
            self._thought.append(thought)
            self._think(thought)
        if closed:
            self.feed = self._after
            self._after(rest)

    def _after(self, text: str) -> None:
        if text := text.lstrip("\r\n"):
            self.feed = self._say
            self._say(text)
