"""The numbers in `limits.toml`, with the user's overrides."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta

from summonr.config.validate import expect, read_toml, suggest
from summonr.errors import ConfigError


@functools.cache
def _built_in() -> dict[str, Any]:
    return read_toml(Path(__file__).parents[1] / "limits.toml")


class Limits:
    """Each key of `limits.toml` as an attribute. Times and shares may be fractions."""

    cache_ttl: Literal["5m", "1h"]
    # Zero would divide by zero, or never advance.
    bytes_per_token: Annotated[int, Meta(gt=0)]
    classify_diff_chars: Annotated[int, Meta(gt=0)]
    spinner_secs: Annotated[float, Meta(gt=0)]

    def __init__(self, overrides: Mapping[str, Any] | None = None) -> None:
        checked = {key: _checked(key, value) for key, value in (overrides or {}).items()}
        self.__dict__ = _built_in() | checked if checked else _built_in()

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> int: ...


def _checked(key: str, value: object) -> Any:
    if key not in _built_in():
        raise ConfigError(f"unknown key 'limits.{key}'.{suggest(key, _built_in(), cutoff=0)}")
    number: Any = float if key.endswith(("_secs", "_share")) else int
    hint = Limits.__annotations__.get(key) or Annotated[number, Meta(ge=0)]
    return expect(f"limits.{key}", value, hint)
