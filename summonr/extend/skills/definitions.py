"""Skills, commands and child agents: a name, a description and some text."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from summonr.config import Limits, expect
from summonr.errors import ConfigError
from summonr.ports import Extension


class Definition(Extension):
    """Pass one in `Agent(tools=[...])`. It wins over a file of the same name."""

    file: str | None = None
    front: Mapping[str, str] = {}
    """The file's front matter."""
    variables: Mapping[str, str] = {}
    """What a plugin's `${NAME}` placeholders stand for."""

    def __init__(self, name: str, description: str, body: str) -> None:
        self.name: str = expect("name", name, str)
        self.description: str = expect("description", description, str)
        self.body: str = expect("body", body, str)
        if name.split() != [name]:
            raise ConfigError(f"'{name}' cannot be a name. Use one word, such as 'release-notes'.")
        self.identity = f"{name}: {description}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a Markdown file with front matter, or a skill's folder."""
        from summonr.extend.skills.discovery import read_definition

        file = Path(path).expanduser().absolute()
        file = file / "SKILL.md" if file.is_dir() else file
        name = file.parent.name if file.stem.upper() == "SKILL" else file.stem
        made = read_definition(cls, name, str(file), Limits().skill_bytes)
        made.identity = f"{made.name}: {made.description}"
        return made


class Skill(Definition):
    """Instructions that the model loads when it needs them. Until then it sees the description."""


class Command(Definition):
    """A prompt that `/name arguments` sends, with `$ARGUMENTS`, `$0`, `$1`... filled in."""


class ChildAgent(Definition):
    """An agent that the model can hand a task to. `body` is added to its system prompt.

    Args:
        tools: The parent's tools that it keeps, by name. `None` keeps all.
        read_only: It can change nothing, so it runs beside other such agents.
    """

    def __init__(
        self,
        name: str,
        description: str,
        body: str,
        *,
        tools: Sequence[str] | None = None,
        read_only: bool = False,
    ) -> None:
        super().__init__(name, description, body)
        self.tools: list[str] | None = expect("tools", tools, list[str] | None)
        self.read_only: bool = expect("read_only", read_only, bool)
