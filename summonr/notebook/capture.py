"""Collects what the model's code prints, displays and plots."""

import base64
import contextlib
import io
import sys
import threading
from collections.abc import Iterator
from typing import Any, Self

from summonr import notebook
from summonr.messages import Image
from summonr.tools.context import ToolContext
from summonr.tools.output import to_output


class Capture:
    """Takes the output of the thread that enters it, and leaves other threads' alone."""

    def __init__(self, context: ToolContext) -> None:
        self._limit = context.site.config.limit
        self._head = self._tail = ""
        self._written = 0
        self.images: tuple[Image, ...] = ()

    def __enter__(self) -> Self:
        self._exit = contextlib.ExitStack()
        for name in ("stdout", "stderr"):
            self._exit.enter_context(_Diverted(name, self))
        if notebook.in_kernel():
            publisher = notebook.shell().display_pub
            publisher.register_hook(self._displayed)
            self._exit.callback(publisher.unregister_hook, self._displayed)
        self._exit.callback(self._take_figures, set(_open_figures()))
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    @property
    def text(self) -> str:
        if self._written == len(self._head) + len(self._tail):
            return self._head + self._tail
        # Whole lines only, so that no secret is cut in two before it is redacted.
        head, tail = self._head.rpartition("\n")[0], self._tail.partition("\n")[2]
        cut = self._written - len(head) - len(tail)
        return f"{head}\n[{cut:,} characters cut; print a smaller part]\n{tail}"

    def write(self, text: str) -> int:
        half = self._limit.command_output_bytes // 2
        room = half - len(self._head)
        self._written += len(text)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-half:]
        return len(text)

    def show(self, value: Any) -> None:
        """The value of the last expression."""
        if hasattr(type(value), "savefig"):
            self._draw(value)
        elif hasattr(type(value), "_repr_png_") and (images := to_output(value).images):
            self._add(*images)
        elif value is not None:
            self.write(repr(value))

    def _add(self, *images: Image) -> None:
        distinct = tuple(dict.fromkeys((*self.images, *images)))
        self.images = distinct[: self._limit.notebook_images]
        if len(distinct) > len(self.images):
            self.write(f"\n[An image was left out: a call shows {len(self.images)}.]")

    def _displayed(self, message: dict[str, Any]) -> None:
        """`display` and `plt.show` end here."""
        data = message["content"].get("data", {})
        encoded = data.get("image/png") or data.get("image/jpeg") or ""
        if image := Image.sniff(base64.b64decode(encoded)):
            self._add(image)
        elif "text/plain" in data:
            self.write(f"{data['text/plain']}\n")

    def _take_figures(self, before: set[int]) -> None:
        for number in _open_figures():
            if number not in before:
                pyplot = sys.modules["matplotlib.pyplot"]
                pyplot.close(figure := pyplot.figure(number))  # Else the kernel draws it again.
                self._draw(figure)

    def _draw(self, figure: Any) -> None:
        figure.savefig(file := io.BytesIO(), format="png", bbox_inches="tight")
        self._add(Image(file.getvalue(), "image/png"))


def _open_figures() -> Iterator[int]:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        yield from pyplot.get_fignums()


class _Diverted:
    """Stands in for a stream of `sys`. Once left, it passes everything on, whoever still has it."""

    def __init__(self, name: str, capture: Capture) -> None:
        self._name, self._capture, self._stream = name, capture, getattr(sys, name)
        self._thread: int | None = threading.get_ident()

    def __enter__(self) -> None:
        setattr(sys, self._name, self)

    def __exit__(self, *_: object) -> None:
        self._thread = None
        # Calls on several threads may end in any order.
        while isinstance(top := getattr(sys, self._name), _Diverted) and top._thread is None:
            setattr(sys, self._name, top._stream)

    def write(self, text: str) -> int:
        mine = threading.get_ident() == self._thread
        return int((self._capture if mine else self._stream).write(text) or 0)

    def writelines(self, lines: list[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
