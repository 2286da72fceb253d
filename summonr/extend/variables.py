"""`${NAME}` and `${NAME:-default}`, in a text or throughout a table."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

PROJECT_DIR = "CLAUDE_PROJECT_DIR"
"""Filled in only at the moment of use, since work can move to a worktree."""
_VARIABLE = r"\$\{([\w.-]+)(?::-([^}]*))?\}"


def mapped(value: Any, change: Callable[[str], str]) -> Any:
    """`value`, with `change` applied to each text in it."""
    if isinstance(value, dict):
        return {key: mapped(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [mapped(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def substituted(value: Any, look_up: Callable[[str, str | None], str | None]) -> Any:
    """`look_up` gets each variable's name and default. If it returns `None`, the variable stays."""

    def one(found: re.Match[str]) -> str:
        text = look_up(found[1], found[2])
        return found[0] if text is None else text

    return mapped(value, lambda text: re.sub(_VARIABLE, one, text) if "${" in text else text)


def filled(value: Any, known: Mapping[str, str]) -> Any:
    return substituted(value, lambda name, _: known.get(name))


def project_variable(root: Path) -> dict[str, str]:
    return {PROJECT_DIR: str(root)}
