"""Turns the signals that end a command into an orderly stop."""

import contextlib
import signal
from collections.abc import Callable, Iterator


def _interrupt() -> None:
    raise KeyboardInterrupt


@contextlib.contextmanager
def on_signal(stop: Callable[[], None] = _interrupt) -> Iterator[list[int]]:
    """Call `stop` on INT, TERM or HUP. Yields a list of the signals that have arrived."""
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        received.append(number)
        stop()

    wanted = [getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGHUP")]
    # One that the parent ignores, as `nohup` does, stays ignored.
    numbers = [n for n in wanted if n and signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
