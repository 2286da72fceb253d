"""Telling a turn's changes from the user's, by file times."""

import math
import os
import sys
from pathlib import Path
from typing import NamedTuple

from summonr.workspace.checkpoints.disk import changed_at, slack, status_of


class Window(NamedTuple):
    start: float
    end: float
    declared: bool = False
    """The tool named every file that it wrote, so nothing else in this time is its work."""


class Authorship:
    def __init__(self, root: Path, began: float, windows: list[Window]) -> None:
        self.above = set(root.parents)
        self.began = began
        self.windows = windows
        self.commands = [window for window in windows if not window.declared]

    def by_command(self, path: Path, *, gone: bool = False) -> bool:
        """Whether a command, job or other tool of the turn can have made this change.

        `gone`: it was deleted, so whatever is there now tells nothing.
        """
        status = None if gone else status_of(path)
        if status and changed_at(status) > self.began:
            return _during(changed_at(status), self.commands)
        # Deleted, or moved along with a folder. A folder's time shows only its last change, so
        # any command that began before then may have done it.
        folders = filter(None, map(status_of, set(path.parents) - self.above))
        latest = math.inf if status else max(map(changed_at, folders), default=math.inf)
        return any(window.start - slack(latest) <= latest for window in self.commands)

    def by_user(self, when: float, *, declared: bool) -> bool:
        """Whether a change at `when` came during the turn, while nothing of its was writing."""
        return when > self.began and not _during(when, self.windows if declared else self.commands)


def autosaved(path: str) -> bool:
    """A notebook's editor saves it at any moment, also while one of its cells runs an agent."""
    return path.endswith(".ipynb") and (
        "ipykernel" in sys.modules or "JPY_PARENT_PID" in os.environ
    )


def _during(when: float, windows: list[Window]) -> bool:
    return any(window.start - slack(when) <= when <= window.end for window in windows)
