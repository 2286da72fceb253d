"""Checks what users write, in files and in arguments, against type hints."""

import contextlib
import dataclasses
import functools
import tomllib
import types
import typing
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any, TypeVar, cast

import msgspec

from summonr.errors import ConfigError

T = TypeVar("T")


@contextlib.contextmanager
def reading(path: str | Path) -> Iterator[None]:
    """Turns a failure to read a user's file as text into an error that names the file."""
    try:
        yield
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None


def read_toml(path: Path) -> dict[str, Any]:
    """The file's tables, or none if it does not exist."""
    with reading(path):
        try:
            return tomllib.loads(path.read_text("utf-8-sig"))
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except tomllib.TOMLDecodeError as error:
            raise ConfigError(f"{path} is not valid TOML: {error}. Fix that line.") from None


def suggest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """The sentence ` Did you mean 'x'?`, or nothing when no known word is near."""
    import difflib

    near = difflib.get_close_matches(word.lower(), list(known), n=1, cutoff=cutoff)
    return f" Did you mean '{near[0]}'?" if near else ""


def validate(data: object, shape: type[T], source: object, key: str = "") -> T:
    """`data`, found under `key` in the file `source`, as a `shape`. Unknown keys are errors."""
    try:
        _walk(data, shape, key)
        return cast(T, expect(key or "the file", data, shape))
    except ConfigError as error:
        raise ConfigError(f"{source}: {error}") from None


def expect(name: str, value: object, hint: Any) -> Any:
    """`value` as the type `hint`, with lists for tuples and strings for paths."""
    try:
        return msgspec.convert(value, hint, dec_hook=_custom)
    except msgspec.ValidationError as error:
        options = _options(hint)
        choices = [c for o in options if typing.get_origin(o) is typing.Literal for c in o.__args__]
        advice = f" Use one of: {', '.join(map(str, choices))}." if choices else ""
        raise ConfigError(f"Wrong value for {name}: {error}.{advice}") from None


def instance(name: str, value: Any, *kinds: Any) -> Any:
    """`value`, if it is `None` or one of `kinds`."""
    if value is not None and not isinstance(value, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise ConfigError(f"`{name}` must be {wanted}, not {type(value).__name__}.")
    return value


def coerce(record: Any) -> None:
    """For a dataclass's `__post_init__`: check and convert each field that was given."""
    kind: type = type(record)
    hints = _fields(kind)
    for field in dataclasses.fields(record):
        if field.name in hints and (value := getattr(record, field.name)) is not field.default:
            name = f"{kind.__name__}.{field.name}"
            object.__setattr__(record, field.name, expect(name, value, hints[field.name]))


def _custom(hint: type, value: object) -> object:
    if issubclass(hint, PurePath) and isinstance(value, str):
        return Path(value).expanduser()
    return value


@functools.cache
def _fields(record: type) -> dict[str, Any]:
    hints = typing.get_type_hints(record, include_extras=True)
    return {name: hint for name, hint in hints.items() if not name.startswith("_")}


def _options(hint: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    return typing.get_args(hint) if is_union else (hint,)


def _walk(value: object, hint: Any, key: str) -> None:
    """Visit every key, so that an error can name it in full."""
    for option in _options(hint):
        origin, inner = typing.get_origin(option), typing.get_args(option)
        if isinstance(value, list) and origin in (list, tuple):
            for index, item in enumerate(value):
                _walk(item, inner[0], f"{key}[{index}]")
            return
        is_record = dataclasses.is_dataclass(option) or hasattr(option, "__struct_fields__")
        if isinstance(value, dict) and (is_record or origin is dict):
            known = _fields(option) if is_record else dict.fromkeys(value, inner[1])
            for name, item in value.items():
                path = f"{key}.{name}" if key else name
                if name not in known:
                    raise ConfigError(f"unknown key '{path}'.{suggest(name, known, cutoff=0)}")
                _walk(item, known[name], path)
            return
    expect(key, value, hint)
