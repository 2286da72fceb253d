"""Reads skills, commands and child agents from their folders."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from summonr.config.validate import reading
from summonr.errors import ConfigError
from summonr.extend.skills import front_matter
from summonr.extend.skills.definitions import ChildAgent, Definition, Skill

if TYPE_CHECKING:
    from summonr.extend.loading import Source

D = TypeVar("D", bound=Definition)


def discover(
    kind: type[D], sources: Iterable[Source], most_bytes: int, warn: Callable[[str], None]
) -> Iterator[D]:
    """Every definition that can be read. Each of the others is named through `warn`."""
    for source in sources:
        try:
            _require_inside(source.path, source.within)
            files = sorted(_skill_files(source.path) if kind is Skill else _markdown_files(source))
        except (OSError, ConfigError) as error:
            warn(f"Skipped {source.path}: {error}")
            continue
        for name, file in files:
            try:
                _require_inside(file, source.within)
                made = read_definition(kind, name, file, most_bytes)
            except ConfigError as error:
                warn(f"Skipped: {error}")
                continue
            if plugin := source.plugin:
                made.name, made.variables = f"{plugin.name}:{made.name}", plugin.env
            yield made


def read_definition(kind: type[D], name: str, file: str, most_bytes: int) -> D:
    try:
        with reading(file):
            text = _text(file, most_bytes)
        front, body = front_matter.split(text)
    except ValueError as error:
        raise ConfigError(f"Cannot use {file}: {error}. Fix the file.") from None
    description = front.get("description") or body.partition("\n")[0].strip("# ")
    if not (description or body):
        raise ConfigError(f"{file} is empty. Write its instructions.")
    if kind is ChildAgent:
        name = front.get("name") or name
    description = f"{description} {front.get('when-to-use', '')}".strip()
    made = kind("-".join(name.split()), description, body or description)
    made.file, made.front, made.identity = file, front, ""
    if isinstance(made, ChildAgent) and front.get("tools"):
        made.tools = front_matter.names(front["tools"])
    return made


def _text(file: str, most_bytes: int) -> str:
    status = os.stat(file)
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it is not a regular file")
    if status.st_size > most_bytes:
        raise ValueError(f"it is over the limit of {most_bytes:,} bytes")
    file.encode()  # Its name goes to the model too.
    with open(file, encoding="utf-8-sig") as stream:
        text = stream.read()
    if "\0" in text:
        raise ValueError("it is not UTF-8 text")
    return text


def _require_inside(path: str, folder: Path | None) -> None:
    """A cloned repository could link a skill to a private key."""
    if not _is_inside(path, folder):
        raise ConfigError(f"{path} links outside the project. Copy it in, or keep it in your home.")


def _is_inside(path: str, folder: Path | None) -> bool:
    return not folder or os.path.realpath(path).startswith(os.path.join(folder, ""))


def _skill_files(folder: str) -> Iterator[tuple[str, str]]:
    """A plugin may name one skill's folder in place of a folder of them."""
    if file := _skill_file(folder):
        yield os.path.basename(folder), file
    for name in os.listdir(folder):
        if not name.startswith(".") and (file := _skill_file(f"{folder}/{name}")):
            yield name, file


def _skill_file(folder: str) -> str | None:
    files = (f"{folder}/{name}" for name in ("SKILL.md", "skill.md", "Skill.md"))
    return next(filter(os.path.lexists, files), None)


def _markdown_files(source: Source) -> Iterator[tuple[str, str]]:
    """`git/sync.md` is named `git:sync`. A linked folder is read too, but none twice."""
    if os.path.isfile(top := source.path):
        yield Path(top).stem, top
    seen = set()
    for folder, inner, files in os.walk(top, followlinks=True):
        status = os.stat(folder)
        if (key := (status.st_dev, status.st_ino)) in seen or not _is_inside(folder, source.within):
            inner.clear()
            continue
        seen.add(key)
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        for name in files:
            if name.lower().endswith(".md") and not name.startswith("."):
                file = os.path.join(folder, name)
                yield file[len(top) + 1 : -len(".md")].replace(os.sep, ":"), file
