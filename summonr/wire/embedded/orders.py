"""What passes between summonr and the child process."""

from typing import Literal

from msgspec import Struct

Kind = Literal["progress", "loading", "ready", "failed"]
"""A report is a line on the child's stdout: a JSON list of its kind and its text."""


class Orders(Struct):
    """The one line of the child's stdin. Unlike a command line, no other user can read it."""

    model: str
    window: int
    key: str
