"""summonr in a Jupyter kernel. Only a kernel, or `Agent(variables=)`, imports this package."""

from __future__ import annotations

import functools
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from summonr.ports import Extension

# By name, so that no class is imported to be registered. Each has a function in `displays`.
_DISPLAYED = {
    "result": ("summonr.result", "Result"),
    "session": ("summonr.session.session", "Session"),
    "profile": ("summonr.session.profile", "Profile"),
    "undone": ("summonr.undo", "Undone"),
    "team": ("summonr.team.state", "TeamResult"),
}

drawn: list[object] = []
"""The results that the running cell has drawn. As its value, one is not drawn again."""


def shell() -> Any:
    """The running IPython shell, or `None`."""
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


def in_kernel() -> bool:
    return hasattr(shell(), "kernel")


def extensions(variables: dict[str, object]) -> list[Extension]:
    """What an agent gains from live objects and from a kernel."""
    from summonr.notebook.kernel import Kernel
    from summonr.notebook.python import Python

    return [Python(variables), Kernel()] if in_kernel() else [Python(variables)]


def add_displays() -> None:
    """Give summonr's objects their rich displays, if this is a kernel."""
    if in_kernel():
        formatter = shell().display_formatter.ipython_display_formatter
        for view, (module, name) in _DISPLAYED.items():
            formatter.for_type_by_name(module, name, functools.partial(_display, view))
        shell().events.register("post_run_cell", _forget)


def _display(view: str, value: object) -> None:
    from summonr.notebook import displays

    if not any(value is result for result in drawn):
        shell().display_pub.publish(getattr(displays, view)(value))


def _forget(_: object) -> None:
    drawn.clear()
