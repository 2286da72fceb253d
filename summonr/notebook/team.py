"""A team's run as a notebook cell shows it: its lanes as they go, and then the result."""

import contextlib
import contextvars
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from summonr import notebook
from summonr.config import Limits
from summonr.notebook import displays
from summonr.notebook.output import Output

if TYPE_CHECKING:
    from summonr.team import TeamResult


@contextlib.contextmanager
def watching(runs: "Sequence[TeamResult]", limit: Limits) -> Iterator[None]:
    """Draw the run that joins `runs`. It changes in place, so it is looked at now and then."""
    output, ended = Output(limit, "The team's `resume()` goes on with it."), threading.Event()

    def draw() -> None:
        for run in runs:
            output.draw(displays.team(run))

    def watch() -> None:
        while not ended.wait(limit.lanes_refresh_secs):
            draw()

    watcher = threading.Thread(target=contextvars.copy_context().run, args=[watch])
    with output:
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()
            draw()
            notebook.drawn.extend(runs)
