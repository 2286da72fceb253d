"""A command as it would run, with its words expanded."""

import os
from collections.abc import Collection, Iterator

from msgspec import Struct

UNKNOWN = "\uf8ff"
"""Stands in a word for text that is not known until the script runs."""
_SHOWN = 80


class Command(Struct):
    words: list[str]
    folders: tuple[str, ...]
    """Each folder that it might run in."""
    stdin: str | None = None
    """What is piped or redirected in, if anything is."""
    delegated: bool = False
    """Whether it is started by a runner, such as `uv run`, whose allow entry covers it."""

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2]

    @property
    def arguments(self) -> list[str]:
        return self.words[1:]

    @property
    def operands(self) -> list[str]:
        """The arguments that are not options."""
        arguments = self.arguments
        end = arguments.index("--") if "--" in arguments else len(arguments)
        return [word for word in arguments[:end] if not word.startswith("-")] + arguments[end + 1 :]

    def located(self, word: str) -> Iterator[str]:
        """The absolute paths that a word might name."""
        return (os.path.join(folder, word) for folder in self.folders)

    def paths(self, words: list[str]) -> list[str]:
        return [path for word in words for path in self.located(word)]

    def __str__(self) -> str:
        text = " ".join(" ".join(self.words).replace(UNKNOWN, "?").split())
        return text if len(text) <= _SHOWN else f"{text[:_SHOWN]}..."


class Script(Struct):
    """All that a script would do."""

    commands: list[Command] = []
    reads: list[str] = []
    writes: list[str] = []
    """The files of its redirections."""
    garbled: bool = False
    """Part of it could not be parsed."""
    unseen: bool = False
    """It gives a shell text that is not known until it runs."""
    fork_bomb: bool = False


def after_options(arguments: list[str], valued: Collection[str]) -> list[str]:
    """The arguments from the first one that is neither an option nor an option's value."""
    index = 0
    while index < len(arguments) and (word := arguments[index]).startswith("-"):
        if word == "--":
            return arguments[index + 1 :]
        bundled = word[1:].isalpha() and f"-{word[-1]}" in valued and word[:2] not in valued
        index += 2 if word in valued or bundled else 1
    return arguments[index:]


def value_of(arguments: list[str], *options: str) -> str | None:
    """The value of the first of these options that is given."""
    for word, following in zip(arguments, [*arguments[1:], None], strict=False):
        for option in options:
            if word == option:
                return following
            if word.startswith(attached := f"{option}=" if option.startswith("--") else option):
                return word.removeprefix(attached)
    return None
