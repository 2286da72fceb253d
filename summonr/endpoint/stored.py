"""The small JSON files of the home. Each can be made again, so a bad one is as good as none."""

import contextlib
from typing import TypeVar

import msgspec

from summonr.config import Config
from summonr.config.files import replace_file
from summonr.errors import ConfigError

T = TypeVar("T")


def load(config: Config, name: str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode((config.home / name).read_bytes(), type=shape)
    except (OSError, ValueError):
        return shape()


def save(config: Config, name: str, value: object) -> None:
    with contextlib.suppress(OSError, ConfigError):
        replace_file(config.folder() / name, msgspec.json.encode(value))
