"""JSON Schema and validation for a type that the user wrote."""

import types
import typing
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec

from summonr.errors import ConfigError

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")
_SCALARS = (str, int, float, bool, list, dict, type(None), Any)
_CONTAINERS = (list, dict, typing.Union, types.UnionType)


class Shape(Generic[T]):
    """Plain JSON types go to msgspec. Only richer ones pay pydantic's 50 ms of import."""

    def __init__(self, hint: Any) -> None:
        if isinstance(hint, dict):
            raise ConfigError("Give a type, such as a pydantic model, in place of a JSON Schema.")
        self.hint = hint
        self._adapter: TypeAdapter[T] | None = None
        try:
            schema = msgspec.json.schema(hint) if _is_plain(hint) else self._adapt()
        except (TypeError, NameError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            raise ConfigError(f"{hint!r} has no JSON Schema: {cause}") from None
        self.schema: dict[str, Any] = schema

    def _adapt(self) -> dict[str, Any]:
        from pydantic import TypeAdapter

        self._adapter = TypeAdapter[T](self.hint)
        return self._adapter.json_schema()

    def convert(self, value: object) -> T:
        """`value` as the type, leniently (`"3"` is a fine `int`), or a `ValueError`."""
        if self._adapter is None:
            try:
                return typing.cast(T, msgspec.convert(value, self.hint, strict=False))
            except msgspec.ValidationError as error:
                raise ValueError(str(error)) from None
        from pydantic import ValidationError

        try:
            return self._adapter.validate_python(value)
        except ValidationError as error:
            faults = (": ".join([*map(str, e["loc"]), e["msg"]]) for e in error.errors())
            raise ValueError("; ".join(faults)) from None


def _is_plain(hint: Any) -> bool:
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        return all(type(value) in (str, int) for value in inner)
    if origin not in _CONTAINERS:
        return hint in _SCALARS
    # msgspec cannot tell two lists or two dicts apart in a union.
    kinds = [typing.get_origin(option) or option for option in inner]
    distinct = origin in (list, dict) or len(set(kinds)) == len(kinds)
    return distinct and all(map(_is_plain, inner))
