"""The rows of `presets.toml`. Parsing them all would slow every start, so each waits its turn."""

import functools
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from summonr.config import validate
from summonr.endpoint.http import host_of

Region = Literal["intl", "cn"]
Access = Literal["plan", "api"]
FILE = Path(__file__).with_name("presets.toml")
_ROW_START = "\n[[preset]]\n"


class Preset(Struct, frozen=True):
    """One route to a provider."""

    name: str
    label: str
    provider: str
    table: dict[str, Any]
    """The keys that an `[endpoint.NAME]` table has too."""
    region: Region = "intl"
    access: Access = "api"
    signin_model: str | None = None
    off: str | None = None


def presets(mentioning: str = "") -> Iterator[Preset]:
    """The rows in order, but for those that lack the text `mentioning`."""
    return (_parse(row) for row in _rows() if mentioning in row)


def route(name: str) -> Preset | None:
    return next((row for row in presets(f'name = "{name}"') if row.name == name), None)


def routes(provider: str) -> list[Preset]:
    """The routes of a provider that has several."""
    return [row for row in presets(f'provider = "{provider}"') if row.provider == provider]


def built_in(name: str) -> bool:
    """Whether `name` is a built-in provider or route."""
    return bool(route(name) or routes(name))


def serving(url: str) -> Preset | None:
    """The route at `url`, or failing that, one on the same host."""
    host = host_of(url)
    rows = [row for row in presets(f'base_url = "{host}') if host_of(row.table["base_url"]) == host]
    return max(rows, key=lambda row: url.startswith(row.table["base_url"]), default=None)


@functools.cache
def env_keys() -> frozenset[str]:
    lists = (row.partition("\nenv_keys = ")[2].partition("\n")[0] for row in _rows())
    return frozenset(name for names in lists for name in names.split('"')[1::2])


@functools.cache
def _rows() -> list[str]:
    return FILE.read_text("utf-8").split(_ROW_START)[1:]


@functools.cache
def _parse(row: str) -> Preset:
    table = tomllib.loads(_ROW_START + row)["preset"][0]
    own = {key: table.pop(key) for key in Preset.__struct_fields__ if key in table}
    table["plan"] = own.get("access") == "plan"
    name = own["name"]
    return validate({"provider": name, "table": table} | own, Preset, FILE, name)
